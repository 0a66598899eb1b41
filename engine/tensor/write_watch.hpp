#pragma once

#include <atomic>
#include <memory>

#include "symgraph/engine/tensor.hpp"

namespace symgraph {

/// Tells whether a tensor has been written since a moment. Unlike a version, it is not fooled by writes to other slices
/// of the same memory. It does not keep the tensor alive.
class WriteWatch {
 public:
  /// The bytes of a slice.
  struct Range {
    Range(size_t from, size_t to) : begin(from), end(to) {}

    size_t begin;
    size_t end;
    std::atomic<bool> is_written = false;
  };

  explicit WriteWatch(const Tensor& tensor);

  /// Takes the tensor that it was made for.
  bool saw_write(const Tensor& tensor) const {
    return range_ ? range_->is_written.load() : tensor.version() != version_;
  }

 private:
  uint64_t version_;
  std::shared_ptr<Range> range_;
};

}  // namespace symgraph

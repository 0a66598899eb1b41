#pragma once

#include <array>

#include "symgraph/engine/tensor.hpp"

namespace symgraph {

/// The memory of one output, whose size may change from call to call. Touching new pages costs several times as much as
/// writing a result, so a block is used again once no tensor refers to it. It is at most twice the size of its tensor.
class OutputMemory {
 public:
  /// The elements are left as they were.
  Tensor take(const TensorType& type, Device device);

 private:
  struct Block {
    std::shared_ptr<void> memory;
    size_t bytes = 0;

    bool is_free() const { return memory.use_count() == 1; }
  };

  /// The last one that was taken comes first. A caller may hold it until it has the next.
  std::array<Block, 2> blocks_;
};

}  // namespace symgraph

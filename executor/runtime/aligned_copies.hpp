#pragma once

#include <span>

#include "symgraph/executor/compiler/plan.hpp"

namespace symgraph {

/// A GPU's kernels load whole vectors, which a slice of a user's tensor need not be aligned for. A phase then runs on
/// an aligned copy of that tensor.
class AlignedCopies {
 public:
  explicit AlignedCopies(Device device) : device_(device) {}

  /// Copies each misaligned tensor that the phase uses, and puts the copy's address in its place.
  void copy_in(const Plan& plan, const Sequence& sequence, std::span<std::byte*> addresses);
  /// Copies back those that the phase has written.
  void copy_out() const;

  bool empty() const { return copies_.empty(); }

 private:
  struct Copy {
    std::byte* original;
    size_t bytes;
    size_t offset;
    bool written;
  };

  Device device_;
  std::vector<Copy> copies_;
  /// It only grows, so that a replayed step finds its copies at the same addresses.
  Tensor memory_;
};

}  // namespace symgraph

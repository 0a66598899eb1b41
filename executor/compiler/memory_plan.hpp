#pragma once

#include <vector>

#include "symgraph/engine/ir/program.hpp"

namespace symgraph {

/// Offsets in one arena.
struct MemoryPlan {
  /// For each buffer that is not external.
  std::vector<size_t> buffers;
  /// For each step.
  std::vector<size_t> scratch;
  size_t bytes = 0;
};

/// With `reuse`, memory is free again after its last reader, and a formula writes over an operand that dies with it.
/// Every step must have its kernel.
MemoryPlan plan_memory(const Program& program, bool reuse);

}  // namespace symgraph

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

/// Buffer assignment: gives each buffer an offset in one arena.
///
///     a = f(x); b = g(a); c = h(b)    ->    a at 0, b at 4096, c at 0 again
///
/// With `reuse`, memory is free after its last reader, and a formula writes over an operand that dies with it. The
/// arena is then about as large as the values that are alive at once. Every step must have its kernel.
MemoryPlan plan_memory(const Program& program, bool reuse);

}  // namespace symgraph

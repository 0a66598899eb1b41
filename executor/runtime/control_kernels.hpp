#pragma once

// The kernels of loops and branches. They run on the host, and start the launches of their routines on the device.

#include <optional>
#include <vector>

#include "symgraph/engine/device.hpp"
#include "symgraph/executor/runtime/routine.hpp"
#include "symgraph/graph/core/traits.hpp"

namespace symgraph {

/// The distance between the random keys of two turns. A node adds its number, which is smaller.
inline constexpr int64_t turn_key_step = int64_t{1} << 32;

/// A turn moves no data: it reads its items and writes its stacks where they lie, and each state alternates between
/// two buffers.
///
/// Reads: the body's inputs, the first turn's key and the limit, if there is one.
/// Writes: the states, the stacks, a spare for each state, and cells for the key, the condition and the turns taken.
struct CompiledLoop {
  LoopSpec spec;
  Device device;
  size_t inputs = 0;
  /// In bytes, for each sequence and each stack.
  std::vector<int64_t> item_strides;
  std::vector<int64_t> stack_strides;
  Routine body;
  std::optional<Routine> condition;
  /// Copies the states, for when the last turn left them in the spares or there was none.
  Routine copy;
  /// Gives the next turn's key, if one is needed.
  Routine advance;
};
Kernel loop_kernel(CompiledLoop loop);

/// Reads: the operands, the key and the predicate. Writes: the outputs.
Kernel branch_kernel(Routine first, Routine second, size_t operands, Device device);

}  // namespace symgraph

#include "symgraph/engine/gpu/plans.hpp"
#include "symgraph/engine/tensor/memory.hpp"

namespace symgraph::grid {

bool is_aligned(const Program& program, const View& view) {
  if (view.buffer == View::positions) return false;
  const Buffer& buffer = program.buffers[view.buffer];
  // The executor leaves a tensor of one element, such as an optimiser's rate, wherever it lies.
  const bool is_loose = buffer.slot >= 0 && buffer.bytes == size_of(view.dtype);
  return !is_loose && view.offset * size_of(view.dtype) % gpu_alignment == 0;
}

View aligned(Program& program, const View& view, const AxisOrder& order) {
  View dense = program.dense(view, order, view.dtype);
  return is_aligned(program, dense) ? dense : program.map(dense, view.dtype);
}

}  // namespace symgraph::grid

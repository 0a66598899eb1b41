#include "symgraph/executor/runtime/output_memory.hpp"

#include "symgraph/engine/tensor/adopted_memory.hpp"
#include "symgraph/engine/tensor/memory.hpp"

namespace symgraph {

Tensor OutputMemory::take(const TensorType& type, Device device) {
  if (!blocks_[0].is_free()) std::swap(blocks_[0], blocks_[1]);
  Block& block = blocks_[0];
  const size_t bytes = type.bytes();
  if (!block.is_free() || block.bytes < bytes || block.bytes > 2 * bytes) {
    const bool creeps = block.bytes < bytes && bytes < block.bytes + block.bytes / 4;
    const size_t room = creeps ? 2 * bytes : bytes;
    block = {};  // The old one goes first, so that both never have to fit.
    block = {memory_of(device).allocate(room), room};
  }
  return AdoptedMemory{.memory = block.memory, .device = device, .has_values = false}.as(type);
}

}  // namespace symgraph

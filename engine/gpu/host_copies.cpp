#include "symgraph/engine/gpu/host_copies.hpp"

#include "symgraph/engine/tensor/memory.hpp"

namespace symgraph {

Kernel with_host_copies(Kernel kernel, const std::vector<View>& reads, const std::vector<View>& writes, Device device) {
  std::vector<size_t> sizes;
  for (const std::vector<View>* views : {&reads, &writes}) {
    for (const View& view : *views) sizes.push_back(TensorType{view.shape, view.dtype}.bytes());
  }
  std::string name = kernel.name + ", on the host with copies";
  const auto run = [kernel = std::move(kernel), sizes, first_write = reads.size(), device](const Call& call) {
    std::vector<std::shared_ptr<void>> held{memory_of(cpu()).allocate(kernel.scratch_bytes)};
    std::vector<void*> operands;
    for (size_t i = 0; i < sizes.size(); ++i) {
      operands.push_back(held.emplace_back(memory_of(cpu()).allocate(sizes[i])).get());
      // Results too, since an earlier step may have filled them in part.
      memory_of(device).copy(operands[i], call.operands[i], sizes[i]);
    }
    kernel.run({operands.data(), held[0].get(), call.stream, call.node});
    for (size_t i = first_write; i < sizes.size(); ++i) memory_of(device).copy(call.operands[i], operands[i], sizes[i]);
  };
  return {.name = std::move(name), .run = run, .waits = true};
}

}  // namespace symgraph

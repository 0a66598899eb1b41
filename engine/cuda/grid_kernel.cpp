#include "symgraph/engine/cuda/grid_kernel.hpp"

#include <unordered_map>
#include <utility>

#include "symgraph/engine/cuda/cuda_stream.hpp"
#include "symgraph/engine/cuda/nvrtc.hpp"
#include "symgraph/engine/system/fail.hpp"

namespace symgraph::cuda {
namespace {

/// Compiles and loads a grid's program once for the life of the process.
cudaKernel_t load(const Context& context, const grid::Grid& grid) {
  struct Loaded {
    std::mutex loading;
    cudaKernel_t kernel = nullptr;
  };
  static std::mutex mutex;
  static std::unordered_map<std::string, Loaded> cache;

  std::unique_lock lock(mutex);
  Loaded& loaded = cache[fmt::format("{} {} {}", context.architecture, grid.capacity(), grid.source)];
  lock.unlock();
  const std::scoped_lock loading(loaded.loading);
  if (loaded.kernel != nullptr) return loaded.kernel;

  const std::string cubin = cubin_of(grid.program(), context.architecture);
  const Context::Scope scope(context.index);
  cudaLibrary_t library = nullptr;
  check(cudaLibraryLoadData(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0), "load a kernel");
  check(cudaLibraryGetKernel(&loaded.kernel, library, "run"), "find a kernel");
  return loaded.kernel;
}

/// What the copies of a kernel share.
struct Prepared {
  std::vector<grid::Grid> grids;
  std::vector<cudaKernel_t> kernels;
  std::mutex loading;
};

}  // namespace

Kernel grid_kernel(Context& context, std::string name, grid::Grids grids, std::string refusal) {
  for (const grid::Grid& grid : grids.list) require(grid.blocks() <= INT32_MAX, "it is too large for one GPU launch");
  const auto prepared = std::make_shared<Prepared>();
  prepared->grids = std::move(grids.list);
  const auto finish = [&context, prepared] {
    const std::scoped_lock lock(prepared->loading);
    for (grid::Grid& grid : std::span(prepared->grids).subspan(prepared->kernels.size())) {
      prepared->kernels.push_back(load(context, grid));
      std::string().swap(grid.source);
    }
  };
  const bool may_refuse = !refusal.empty();
  auto run = [prepared, refusal = std::move(refusal)](const Call& call) {
    CudaStream& stream = CudaStream::of(call);
    for (size_t i = 0; const grid::Grid& grid : prepared->grids) {
      std::vector<uint64_t> words = grid.parameter(
          call, refusal.empty() ? grid::Refusal() : stream.refusal(fmt::format("{}: {}", call.node, refusal)));
      void* parameter = words.data();
      check(cudaLaunchKernel(prepared->kernels[i++], dim3(grid.blocks()), dim3(grid::block_threads), &parameter, 0,
                             stream.target()),
            "launch a kernel");
    }
  };
  return {.name = std::move(name),
          .run = std::move(run),
          .scratch_bytes = grids.scratch_bytes,
          .finish = finish,
          .may_refuse = may_refuse};
}

}  // namespace symgraph::cuda

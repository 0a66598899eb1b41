#include "symgraph/engine/cuda/nvrtc.hpp"

#include <fmt/ranges.h>
#include <nvrtc.h>

#include <array>
#include <memory>

#include "symgraph/engine/gpu/kernel_cache.hpp"
#include "symgraph/engine/system/fail.hpp"

namespace symgraph::cuda {
namespace {

void check(nvrtcResult status) { require(status == NVRTC_SUCCESS, "NVRTC failed: {}", nvrtcGetErrorString(status)); }

std::string fetch(nvrtcProgram program, nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                  nvrtcResult (*get)(nvrtcProgram, char*)) {
  size_t size = 0;
  check(get_size(program, &size));
  std::string bytes(size, '\0');
  check(get(program, bytes.data()));
  return bytes;
}

std::string compile(const std::string& text, std::span<const char* const> options) {
  nvrtcProgram program = nullptr;
  check(nvrtcCreateProgram(&program, text.c_str(), "kernel.cu", 0, nullptr, nullptr));
  const std::unique_ptr<nvrtcProgram, decltype(&nvrtcDestroyProgram)> owner(&program, &nvrtcDestroyProgram);
  if (const nvrtcResult status = nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
      status != NVRTC_SUCCESS) {
    fail("NVRTC could not compile a kernel with {}: {}\n{}", options[0], nvrtcGetErrorString(status),
         fetch(program, nvrtcGetProgramLogSize, nvrtcGetProgramLog).c_str());
  }
  return fetch(program, nvrtcGetCUBINSize, nvrtcGetCUBIN);
}

}  // namespace

std::string cubin_of(const std::string& program, int architecture) {
  static const grid::KernelCache cache(grid::KernelCache::default_folder());
  const std::string target = fmt::format("--gpu-architecture=sm_{}", architecture);
  // As on the CPU, only `multiply_add` fuses. NVRTC's own cache saves only a part of the work that ours does.
  const std::array options{target.c_str(), "--std=c++20", "--device-as-default-execution-space", "--fmad=false",
                           "--no-cache"};
  int major = 0;
  int minor = 0;
  check(nvrtcVersion(&major, &minor));
  const std::string key = fmt::format("NVRTC {}.{} {}\n{}", major, minor, fmt::join(options, " "), program);
  if (std::optional<std::string> cubin = cache.find(key)) return std::move(*cubin);
  std::string cubin = compile(program, options);
  cache.store(key, cubin);
  return cubin;
}

}  // namespace symgraph::cuda

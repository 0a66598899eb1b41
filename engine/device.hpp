#pragma once

#include <cstdint>
#include <string>

#include "symgraph/engine/api.hpp"

namespace SYMGRAPH_API symgraph {

/// Where tensors live and graphs run.
struct Device {
  enum class Kind : uint8_t { cpu, gpu };

  Kind kind = Kind::cpu;
  int index = 0;

  bool operator==(const Device&) const = default;
};

/// The host.
constexpr Device cpu() { return {}; }
/// A GPU, as CUDA numbers them.
constexpr Device gpu(int index = 0) { return {Device::Kind::gpu, index}; }

/// The GPUs that can be used: 0 if there is none, no driver, or no CUDA in this build.
int gpu_count();

/// Waits for all work on a device, other libraries' too. Call it where memory passes between them and symgraph.
void synchronize(Device device);

/// `cpu` or `gpu(0)`
inline std::string to_string(Device device) {
  return device.kind == Device::Kind::cpu ? "cpu" : "gpu(" + std::to_string(device.index) + ")";
}

}  // namespace SYMGRAPH_API symgraph

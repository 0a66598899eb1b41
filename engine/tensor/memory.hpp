#pragma once

#include <cstddef>
#include <memory>

#include "symgraph/engine/device.hpp"

namespace symgraph {

/// What every allocation and every buffer in an arena is aligned to: enough for any vector load, and for cuDNN.
inline constexpr size_t memory_alignment = 256;

/// What GPU kernels assume of the tensors that they are given, unless these have only one element.
inline constexpr size_t gpu_alignment = 16;

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }
constexpr size_t round_up(size_t value, size_t multiple) { return (value + multiple - 1) / multiple * multiple; }

/// The memory of one device.
class Memory {
 public:
  virtual ~Memory() = default;

  /// Zeroed memory; never null. Throws an Error that gives the size if there is too little.
  virtual std::shared_ptr<void> allocate(size_t bytes) = 0;

  /// Copies within the device, or between it and the host, after all the work that was started on the device.
  virtual void copy(void* to, const void* from, size_t bytes) = 0;

  /// Waits until nothing on the device uses memory any more, in any library's stream.
  virtual void wait_until_idle() {}
};

Memory& memory_of(Device device);

/// Counts host memory that is allocated in another way as taken, while the result lives. Throws as `allocate` does.
std::shared_ptr<void> reserve_host_memory(size_t bytes);

}  // namespace symgraph

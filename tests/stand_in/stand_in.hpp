#pragma once

// The host stand-in for the CUDA runtime, NVRTC, cuBLASLt, CUB and cuDNN, as its tests see it. It has two devices.
// Whatever NVIDIA's documentation leaves undefined ends the process with a message.

#include <atomic>
#include <cstdint>

namespace stand_in {

/// What has happened since the process began.
struct Counts {
  /// Kernels and library calls that have been executed, as opposed to queued.
  std::atomic<int64_t> launches;
  std::atomic<int64_t> replays;
  std::atomic<int64_t> compilations;
  std::atomic<int64_t> cudnn_plans;
  std::atomic<int64_t> cudnn_runs;
  /// Those not yet freed.
  std::atomic<int64_t> allocations;
  /// A bit for each device that has a context.
  std::atomic<int64_t> contexts;
};

/// What a test can make go wrong.
struct Faults {
  /// How many allocations succeed before one fails, those for cuDNN's plans included. None fails if it is negative.
  std::atomic<int64_t> allocations_left = -1;
  std::atomic<bool> cudnn_declines = false;
};

extern Counts counts;
extern Faults faults;

}  // namespace stand_in

/// How much work is queued. Python's tests call it too.
extern "C" int stand_in_queued();

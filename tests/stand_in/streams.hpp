#pragma once

#include <cuda_runtime_api.h>

#include <functional>

#include "tests/stand_in/memory.hpp"

namespace stand_in {

inline constexpr int devices = 2;

using Work = std::function<void(Access&)>;

/// This thread's device. As in CUDA, a thread that has none gets GPU 0, and so creates its context.
int current_device();

/// Puts work on a stream, where it stays until something waits for it, or into the graph that the stream is capturing.
cudaError_t enqueue(cudaStream_t stream, Work work);
/// The same for a kernel, which is counted when it runs.
cudaError_t launch(cudaStream_t stream, Work kernel);

bool is_capturing(cudaStream_t stream);

}  // namespace stand_in

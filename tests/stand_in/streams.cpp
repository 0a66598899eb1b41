// Streams, events and graphs. Work runs as late as CUDA allows: when the host waits for it.

#include "tests/stand_in/streams.hpp"

#include <chrono>
#include <deque>
#include <memory>
#include <mutex>
#include <utility>

#include "tests/stand_in/stand_in.hpp"

struct CUgraph_st {
  std::vector<stand_in::Work> nodes;
  bool is_spoiled = false;
};

struct CUgraphExec_st {
  std::shared_ptr<const std::vector<stand_in::Work>> nodes;
};

struct CUstream_st {
  int device = 0;
  std::deque<stand_in::Work> queue;
  uint64_t finished = 0;
  std::unique_ptr<CUgraph_st> capture;

  uint64_t submitted() const { return finished + queue.size(); }

  void run_until(uint64_t position) {
    for (; finished < position; ++finished) {
      stand_in::Access access(device);
      queue.front()(access);
      queue.pop_front();
    }
  }

  /// Waiting for a stream that is capturing is an error, which also spoils its graph.
  cudaError_t wait() {
    if (capture) {
      capture->is_spoiled = true;
      return cudaErrorStreamCaptureUnsupported;
    }
    run_until(submitted());
    return cudaSuccess;
  }
};

struct CUevent_st {
  using Time = std::chrono::steady_clock::time_point;

  bool is_timed = true;
  cudaStream_t stream = nullptr;
  uint64_t position = 0;
  std::shared_ptr<Time> time = std::make_shared<Time>();
};

namespace stand_in {
namespace {

/// Guards every stream, and so lets one piece of work run at a time.
std::mutex mutex;

std::deque<CUstream_st>& streams() {
  static auto* const all = new std::deque<CUstream_st>;
  return *all;
}

cudaError_t push(cudaStream_t stream, Work work) {
  expect(stream != nullptr, "the default stream is not modelled");
  if (stream->device != current_device()) return cudaErrorInvalidResourceHandle;
  if (!stream->capture) {
    stream->queue.push_back(std::move(work));
    return cudaSuccess;
  }
  stream->capture->nodes.push_back(std::move(work));
  return stream->capture->is_spoiled ? cudaErrorStreamCaptureInvalidated : cudaSuccess;
}

}  // namespace

cudaError_t enqueue(cudaStream_t stream, Work work) {
  const std::scoped_lock lock(mutex);
  return push(stream, std::move(work));
}

cudaError_t launch(cudaStream_t stream, Work kernel) {
  return enqueue(stream, [kernel = std::move(kernel)](Access& access) {
    ++counts.launches;
    kernel(access);
  });
}

bool is_capturing(cudaStream_t stream) {
  const std::scoped_lock lock(mutex);
  return stream->capture != nullptr;
}

}  // namespace stand_in

using namespace stand_in;

int stand_in_queued() {
  const std::scoped_lock lock(mutex);
  size_t queued = 0;
  for (const CUstream_st& stream : streams()) queued += stream.queue.size();
  return static_cast<int>(queued);
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const std::scoped_lock lock(mutex);
  *stream = &streams().emplace_back(CUstream_st{current_device()});
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  const std::scoped_lock lock(mutex);
  current_device();
  return stream->wait();
}

cudaError_t cudaDeviceSynchronize() {
  const std::scoped_lock lock(mutex);
  for (CUstream_st& stream : streams()) {
    if (stream.device != current_device()) continue;
    if (const cudaError_t status = stream.wait(); status != cudaSuccess) return status;
  }
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  current_device();
  *event = new CUevent_st{(flags & cudaEventDisableTiming) == 0};
  return cudaSuccess;
}

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  delete event;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::scoped_lock lock(mutex);
  expect(!stream->capture, "events in graphs are not modelled");
  event->stream = stream;
  event->position = stream->submitted() + 1;
  return push(stream, [time = event->time](Access&) { *time = std::chrono::steady_clock::now(); });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  const std::scoped_lock lock(mutex);
  if (event->stream != nullptr) event->stream->run_until(event->position);
  return cudaSuccess;
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  const std::scoped_lock lock(mutex);
  for (const CUevent_st* event : {start, end}) {
    if (event->stream == nullptr || !event->is_timed) return cudaErrorInvalidResourceHandle;
    if (event->stream->finished < event->position) return cudaErrorNotReady;
  }
  *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  const std::scoped_lock lock(mutex);
  expect(mode == cudaStreamCaptureModeRelaxed, "only relaxed capture is modelled");
  if (stream == nullptr) return cudaErrorStreamCaptureUnsupported;
  if (stream->capture) return cudaErrorIllegalState;
  stream->capture = std::make_unique<CUgraph_st>();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::scoped_lock lock(mutex);
  std::unique_ptr<CUgraph_st> captured = std::move(stream->capture);
  *graph = nullptr;
  if (!captured) return cudaErrorIllegalState;
  if (captured->is_spoiled) return cudaErrorStreamCaptureInvalidated;
  *graph = captured.release();
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  if (!may_allocate()) return cudaErrorMemoryAllocation;
  *executable = new CUgraphExec_st{std::make_shared<std::vector<Work>>(graph->nodes)};
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  delete executable;
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  if (is_capturing(stream)) return cudaErrorStreamCaptureUnsupported;
  return enqueue(stream, [nodes = executable->nodes, device = stream->device](Access&) {
    ++counts.replays;
    for (const Work& node : *nodes) {
      Access access(device);
      node(access);
    }
  });
}

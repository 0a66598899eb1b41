#include "symgraph/engine/cuda/cuda_stream.hpp"

#include <algorithm>
#include <exception>
#include <utility>

#include "symgraph/engine/error.hpp"

namespace symgraph::cuda {

void CudaStream::submit(const std::function<void()>& launches) {
  const Context::Lock lock(*context_);
  launches();
}

void CudaStream::submit_repeatable(const std::vector<uintptr_t>& key, const std::function<void()>& launches) {
  constexpr size_t most_recordings = 64;
  const Context::Lock lock(*context_);
  if (recordings_.size() >= most_recordings && !recordings_.contains(key)) recordings_.clear();
  const auto [entry, is_new] = recordings_.try_emplace(key);
  if (is_new) {
    launches();
    return;
  }
  Recording& recording = entry->second;
  if (!recording.graph) recording = record(launches);
  check(cudaGraphLaunch(recording.graph.get(), context_->stream), "replay a step");
  is_in_doubt_ |= recording.may_refuse;
}

CudaStream::Recording CudaStream::record(const std::function<void()>& launches) {
  check(cudaStreamBeginCapture(context_->capture_stream, cudaStreamCaptureModeRelaxed), "start recording a step");
  target_ = context_->capture_stream;
  std::exception_ptr failure;
  try {
    launches();
  } catch (...) {
    failure = std::current_exception();  // The stream is useless until the capture has ended.
  }
  target_ = context_->stream;
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(context_->capture_stream, &captured);
  const std::unique_ptr<CUgraph_st, decltype(&cudaGraphDestroy)> graph(captured, &cudaGraphDestroy);
  if (failure) std::rethrow_exception(failure);
  check(status, "record a step");
  return {make_owned(cudaGraphInstantiateWithFlags, cudaGraphExecDestroy, "prepare a recorded step", graph.get(), 0ULL),
          is_in_doubt_};
}

grid::Refusal CudaStream::refusal(const std::string& message) {
  if (!refused_) refused_ = context_->allocate(sizeof(int));
  is_in_doubt_ = true;
  auto found = std::ranges::find(messages_, message);
  if (found == messages_.end()) found = messages_.insert(found, message);
  return {refused_.get(), static_cast<int>(found - messages_.begin()) + 1};
}

void CudaStream::synchronize() {
  if (!std::exchange(is_in_doubt_, false)) {
    context_->synchronize();
    return;
  }
  int number = 0;
  context_->copy(&number, refused_.get(), sizeof(number));
  if (number == 0) return;
  constexpr int none = 0;
  context_->copy(refused_.get(), &none, sizeof(none));
  throw Error(messages_.at(number - 1));
}

}  // namespace symgraph::cuda

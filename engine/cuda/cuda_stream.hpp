#pragma once

#include <map>

#include "symgraph/engine/cuda/context.hpp"
#include "symgraph/engine/gpu/grid.hpp"

namespace symgraph::cuda {

/// An executor's use of its GPU's stream. Repeatable work runs as it is the first time, which lets the libraries load
/// their kernels; the second time it is captured as a CUDA Graph, and from then on replayed.
class CudaStream final : public Stream {
 public:
  explicit CudaStream(Context& context) : context_(&context), target_(context.stream) {}

  static CudaStream& of(const Call& call) { return static_cast<CudaStream&>(call.stream); }

  void submit(const std::function<void()>& launches) override;
  void submit_repeatable(const std::vector<uintptr_t>& key, const std::function<void()>& launches) override;
  void synchronize() override;

  /// What kernels are to be launched on.
  cudaStream_t target() const { return target_; }

  /// What a kernel that is about to be launched stores to have `synchronize` throw this message.
  grid::Refusal refusal(const std::string& message);

 private:
  struct Recording {
    /// Null for work that has run only once.
    std::shared_ptr<CUgraphExec_st> graph;
    bool may_refuse = false;
  };

  Recording record(const std::function<void()>& launches);

  Context* context_;
  cudaStream_t target_;
  std::map<std::vector<uintptr_t>, Recording> recordings_;
  /// An int on the device: 0, or the number of the first refusal, which is one more than its place in `messages_`.
  std::shared_ptr<void> refused_;
  std::vector<std::string> messages_;
  /// Whether a kernel that may refuse has been launched since `refused_` was read.
  bool is_in_doubt_ = false;
};

}  // namespace symgraph::cuda

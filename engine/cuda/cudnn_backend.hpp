#pragma once

#include "symgraph/engine/cuda/cudnn_graph.hpp"

namespace symgraph::cuda {

/// The layers that cuDNN runs. Planning them takes no device, so the tests can ask the real library without one.
class CudnnBackend : public Backend {
 public:
  explicit CudnnBackend(bool tf32) : tf32_(tf32) {}

  std::optional<View> convolution(Program& program, const ConvolutionSpec& spec, const View& data, const View& weight,
                                  const std::optional<View>& bias) const override;
  std::optional<View> convolution_data_gradient(Program& program, const ConvolutionSpec& spec, const View& gradient,
                                                const View& weight) const override;
  std::optional<View> convolution_weight_gradient(Program& program, const ConvolutionSpec& spec, const View& gradient,
                                                  const View& data) const override;
  std::optional<View> pool(Program& program, const PoolingSpec& spec, const View& data) const override;
  std::optional<AttentionResult> attention(Program& program, const AttentionCall& call) const override;
  std::vector<View> attention_gradient(Program& program, const AttentionCall& call, const AttentionResult& result,
                                       const View& gradient, bool of_bias) const override;

 protected:
  /// See `CudnnPlans::find_or_build`.
  virtual std::shared_ptr<const CudnnPlan> plan_for(const CudnnOperation& operation) const = 0;

  bool tf32_;

 private:
  std::optional<Step> step_of(CudnnOperation operation, std::vector<View> reads, std::vector<View> writes,
                              std::string_view name, double flops) const;
  std::vector<View> launch(Program& program, const CudnnOperation& operation, std::vector<View> reads,
                           const std::vector<TensorType>& results, std::string_view name, double flops = 0) const;
  std::optional<Step> convolution_with(const Epilogue& epilogue, Program& program, const ConvolutionSpec& spec,
                                       std::vector<View> reads) const;
};

}  // namespace symgraph::cuda

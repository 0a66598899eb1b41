#pragma once

#include <cudnn.h>

#include <map>
#include <memory>
#include <vector>

#include "symgraph/engine/ir/backend.hpp"

namespace symgraph::cuda {

/// One operation of cuDNN's graph API. Every tensor is dense in its `order`, with at least four axes.
/// This is all that the back end sees of cudnn-frontend, whose headers take long to compile.
struct CudnnOperation {
  enum class Kind : uint8_t {
    /// data, weight, [residual], [bias] -> output
    convolution,
    /// gradient, weight -> data
    convolution_data_gradient,
    /// gradient, data -> weight
    convolution_weight_gradient,
    /// data -> output
    pooling,
    /// query, key, value -> output, log-sum-exp
    attention,
    /// query, key, value, output, gradient, log-sum-exp -> the gradients of the first three
    attention_gradient
  };

  Kind kind = Kind::convolution;
  std::vector<TensorType> reads;
  std::vector<TensorType> writes;
  Window window;
  PoolingSpec::Kind pooling = PoolingSpec::Kind::max;
  bool tf32 = false;
  /// Whether a convolution ends with a relu, after adding its further reads.
  bool relu = false;
  float scale = 1;
  /// Whether the queries are the last of the keys, and see no later one.
  bool causal = false;

  AxisOrder order(int rank) const {
    return kind == Kind::attention || kind == Kind::attention_gradient ? row_major(rank) : channels_last(rank);
  }
};

/// The engine that cuDNN's heuristics chose for an operation.
class CudnnPlan {
 public:
  virtual ~CudnnPlan() = default;

  virtual size_t workspace_bytes() const = 0;
  /// The operands are the reads, then the writes. The caller holds the lock of the handle's device.
  virtual void run(cudaStream_t stream, void* const* operands, void* workspace) const = 0;
};

/// The plans of one GPU, each built once.
class CudnnPlans {
 public:
  /// Null if cuDNN has no engine for it. Any other failure, such as a lack of memory, throws and is not remembered.
  /// The caller holds the lock of the handle's device.
  std::shared_ptr<const CudnnPlan> find_or_build(const CudnnOperation& operation);

  cudnnHandle_t handle = nullptr;
  /// Without a handle, the JSON in which cuDNN describes the GPU to plan for. Such plans cannot run.
  std::string device_properties;

 private:
  std::map<std::string, std::shared_ptr<const CudnnPlan>> plans_;
};

}  // namespace symgraph::cuda

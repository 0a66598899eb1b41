#pragma once

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// Lists hold one entry per spatial axis. Left empty, stride and dilate are 1 and pad is 0.
struct Convolution {
  std::vector<int64_t> kernel{};
  int64_t num_filter = 0;
  std::vector<int64_t> stride{};
  std::vector<int64_t> dilate{};
  std::vector<int64_t> pad{};
  int64_t num_group = 1;
  bool no_bias = false;
};
/// Cross-correlation over the 1 to 3 trailing axes of (batch, channels, ...). Inputs: data, weight, bias.
Symbol convolution(const Inputs& inputs, const Convolution& attributes, Name name = {});

enum class PoolType : uint8_t { max, avg, sum, lp };
/// How the output extent is rounded: down, up, or to ceil(input / stride).
enum class PoolingConvention : uint8_t { valid, full, same };

struct Pooling {
  std::vector<int64_t> kernel{};
  PoolType pool_type = PoolType::max;
  /// Left empty, the kernel's size.
  std::vector<int64_t> stride{};
  std::vector<int64_t> pad{};
  bool global_pool = false;
  PoolingConvention pooling_convention = PoolingConvention::valid;
  bool count_include_pad = true;
  /// The power of `lp` pooling.
  std::optional<int64_t> p_value{};
};
/// Pools windows of the 1 to 3 trailing axes of (batch, channels, ...).
Symbol pooling(const Symbol& data, const Pooling& attributes, Name name = {});

struct BatchNorm {
  double eps = 1e-5;
  /// The weight of the old value in the moving statistics.
  double momentum = 0.9;
  bool fix_gamma = false;
  bool use_global_stats = false;
  int64_t axis = 1;
  bool output_mean_var = false;
};
/// Normalises each channel. Inputs: data, gamma, beta, and the auxiliary states moving_mean and moving_var.
Symbol batch_norm(const Inputs& inputs, const BatchNorm& attributes = {}, Name name = {});

/// (data - mean) / sqrt(var + eps) * gamma + beta, for given statistics that broadcast over any axes of the data.
Symbol broadcast_batch_norm(const Symbol& data, const Symbol& gamma, const Symbol& beta, const Symbol& mean,
                            const Symbol& var, double eps = 1e-5, Name name = {});

struct LayerNorm {
  int64_t axis = -1;
  double eps = 1e-5;
  bool output_mean_var = false;
};
/// Normalises along one axis. Inputs: data, gamma, beta.
Symbol layer_norm(const Inputs& inputs, const LayerNorm& attributes = {}, Name name = {});

struct RmsNorm {
  int64_t axis = -1;
  double eps = 1e-6;
};
/// data / sqrt(mean(data^2) + eps) * gamma along one axis. Inputs: data, gamma.
Symbol rms_norm(const Inputs& inputs, const RmsNorm& attributes = {}, Name name = {});

enum class ActivationType : uint8_t { relu, sigmoid, tanh, softrelu, softsign };
/// MXNet's Activation layer. `relu` and its like give the same values, under other operator names.
Symbol activation(const Symbol& data, ActivationType type, Name name = {});

enum class LeakyType : uint8_t { leaky, prelu, elu, selu, gelu, rrelu };
struct LeakyReLU {
  LeakyType act_type = LeakyType::leaky;
  /// The slope of `leaky`, and the alpha of `elu`.
  double slope = 0.25;
  /// The range of the slopes of `rrelu`.
  double lower_bound = 0.125;
  double upper_bound = 0.334;
};
/// Inputs: data, and for `prelu` gamma.
Symbol leaky_relu(const Inputs& inputs, const LeakyReLU& attributes = {}, Name name = {});
/// x times the normal distribution function of x.
/// In JSON: LeakyReLU.
Symbol gelu(const Symbol& data, Name name = {});
namespace qualified {
/// Its approximation by tanh, which GPT-2 uses.
Symbol gelu_tanh(const Symbol& data, Name name = {});
/// data * sigmoid(data)
Symbol silu(const Symbol& data, Name name = {});
}  // namespace qualified

enum class DropoutMode : uint8_t { training, always };
struct Dropout {
  /// The chance of dropping an element.
  double p = 0.5;
  DropoutMode mode = DropoutMode::training;
  /// The axes along which the mask is shared.
  std::vector<int64_t> axes{};
};
/// In training, zeroes elements at random and scales the others by 1 / (1 - p).
Symbol dropout(const Symbol& data, const Dropout& attributes = {}, Name name = {});

struct FakeQuant {
  int64_t num_bits = 8;
  /// Leave out the lowest level.
  bool narrow_range = false;
};
/// Rounds to evenly spaced levels from min to max, which hold one element or one for each entry of the last axis.
Symbol fake_quant(const Symbol& data, const Symbol& min, const Symbol& max, const FakeQuant& attributes = {},
                  Name name = {});

struct Softmax {
  int64_t axis = -1;
  std::optional<double> temperature{};
  /// The result's dtype, if it is not the input's.
  std::optional<DType> dtype{};
};
/// exp(data), scaled to sum to 1 along an axis.
Symbol softmax(const Symbol& data, const Softmax& attributes = {}, Name name = {});
/// Its logarithm, without overflow.
Symbol log_softmax(const Symbol& data, const Softmax& attributes = {}, Name name = {});
namespace qualified {
/// softmax of the entries where a bool mask, which broadcasts, is true. The others give 0.
Symbol masked_softmax(const Symbol& data, const Symbol& mask, int64_t axis = -1, Name name = {});
}  // namespace qualified

/// softmax(-data)
Symbol softmin(const Symbol& data, const Softmax& attributes = {}, Name name = {});
/// softmax of the first `length` entries of the axis; the others are 0. `length` is shaped like the other axes.
/// In JSON: softmax.
Symbol softmax_with_length(const Symbol& data, const Symbol& length, const Softmax& attributes = {}, Name name = {});

}  // namespace SYMGRAPH_API symgraph

#pragma once

// Layers for images, beyond those of nn.hpp. Their data is (batch, channels, height, width) unless they say otherwise.

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// Lists hold one entry per spatial axis. Left empty, stride and dilate are 1, and pad and adj are 0.
struct Deconvolution {
  std::vector<int64_t> kernel{};
  int64_t num_filter = 0;
  std::vector<int64_t> stride{};
  std::vector<int64_t> dilate{};
  /// What is cut from both ends of the result.
  std::vector<int64_t> pad{};
  /// What is added to its end; less than the stride.
  std::vector<int64_t> adj{};
  /// The result's extents, from which pad and adj then follow.
  std::vector<int64_t> target_shape{};
  int64_t num_group = 1;
  bool no_bias = true;
};
/// The transpose of a convolution over 1 to 3 axes. Inputs: data, weight, bias.
Symbol deconvolution(const Inputs& inputs, const Deconvolution& attributes, Name name = {});

struct DeformableConvolution {
  std::vector<int64_t> kernel{};
  int64_t num_filter = 0;
  std::vector<int64_t> stride{};
  std::vector<int64_t> dilate{};
  std::vector<int64_t> pad{};
  int64_t num_group = 1;
  /// How many groups of channels have offsets of their own.
  int64_t num_deformable_group = 1;
  bool no_bias = false;
};
/// A convolution that reads each window element at an offset (dy, dx). Inputs: data, offset, weight, bias.
Symbol deformable_convolution(const Inputs& inputs, const DeformableConvolution& attributes, Name name = {});
/// The same, with a factor for each window element. Inputs: data, offset, mask, weight, bias.
Symbol modulated_deformable_convolution(const Inputs& inputs, const DeformableConvolution& attributes, Name name = {});

enum class UpSamplingType : uint8_t { nearest, bilinear };
enum class MultiInputMode : uint8_t { concat, sum };
struct UpSampling {
  int64_t scale = 1;
  UpSamplingType sample_type = UpSamplingType::nearest;
  MultiInputMode multi_input_mode = MultiInputMode::concat;
};
/// `nearest` repeats the pixels of any number of inputs. `bilinear` is a depthwise deconvolution of data and weight.
Symbol upsampling(const Inputs& inputs, const UpSampling& attributes, Name name = {});

/// Where the new size comes from: the attributes, the second input, or the nearest even or odd size.
enum class ResizeMode : uint8_t { size, odd_scale, like, to_even_down, to_even_up, to_odd_down, to_odd_up };
struct BilinearResize2D {
  int64_t height = 1;
  int64_t width = 1;
  /// If set, the scales replace height and width.
  std::optional<double> scale_height{};
  std::optional<double> scale_width{};
  ResizeMode mode = ResizeMode::size;
  bool align_corners = true;
};
/// Resizes by interpolation. Inputs: data, and in the mode `like` a tensor of the new size.
Symbol bilinear_resize_2d(const Inputs& inputs, const BilinearResize2D& attributes, Name name = {});

/// Averages the windows that give this height and width. One entry stands for both, and none for 1.
Symbol adaptive_avg_pooling_2d(const Symbol& data, const std::vector<int64_t>& output_size, Name name = {});

enum class PadMode : uint8_t { constant, edge, reflect };
struct Pad {
  /// How much to add before and after each axis in turn.
  std::vector<int64_t> pad_width{};
  PadMode mode = PadMode::constant;
  double constant_value = 0;
};
/// Extends the axes of a tensor of any rank.
Symbol pad(const Symbol& data, const Pad& attributes, Name name = {});

/// Interpolates at a (batch, 2, height, width) grid of x and y, with -1 and 1 at the outermost pixels and 0 beyond.
Symbol bilinear_sampler(const Symbol& data, const Symbol& grid, Name name = {});

enum class TransformType : uint8_t { affine, warp };
struct GridGenerator {
  TransformType transform_type = TransformType::affine;
  /// The height and width of an `affine` grid.
  std::vector<int64_t> target_shape{};
};
/// A grid for `bilinear_sampler`, from (batch, 6) affine maps or a (batch, 2, height, width) flow in pixels.
Symbol grid_generator(const Symbol& data, const GridGenerator& attributes, Name name = {});
/// Samples the data on the grids of (batch, 6) affine maps.
Symbol spatial_transformer(const Symbol& data, const Symbol& loc, const std::vector<int64_t>& target_shape,
                           Name name = {});

struct InstanceNorm {
  double eps = 1e-5;
};
/// Normalises each channel of each sample. Inputs: data, gamma, beta.
Symbol instance_norm(const Inputs& inputs, const InstanceNorm& attributes = {}, Name name = {});

struct GroupNorm {
  int64_t num_groups = 1;
  double eps = 1e-5;
  bool output_mean_var = false;
};
/// Normalises each group of channels of each sample. Inputs: data, gamma, beta; the last two have a value for each
/// group, or if they are given so for each channel.
Symbol group_norm(const Inputs& inputs, const GroupNorm& attributes = {}, Name name = {});

/// Which axes a norm is taken over: all but the first, the second, or all after the second.
enum class L2Mode : uint8_t { instance, channel, spatial };
struct L2Normalization {
  L2Mode mode = L2Mode::instance;
  double eps = 1e-10;
};
/// x / sqrt(sum(x^2) + eps)
Symbol l2_normalization(const Symbol& data, const L2Normalization& attributes = {}, Name name = {});

struct LRN {
  /// An odd number of channels.
  int64_t nsize = 0;
  double alpha = 1e-4;
  double beta = 0.75;
  double knorm = 2;
};
/// x / (knorm + alpha * the mean of x^2 over nsize channels)^beta
Symbol lrn(const Symbol& data, const LRN& attributes, Name name = {});

}  // namespace SYMGRAPH_API symgraph

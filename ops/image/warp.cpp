// Layers that read images between their pixels, at points that are themselves learned.

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/image/taps.hpp"
#include "symgraph/ops/layers.hpp"
#include "symgraph/ops/nn/window.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

using core::as;
using core::move_axis;
using core::permute;
using core::reshape_to;
using core::slice_along;
using core::widen;

/// 0, 1, 2, ... along one axis of a tensor like `x`.
Symbol count_along(const Symbol& x, int axis, int64_t count) {
  return core::along_axis(as(x.dtype(), core::positions({count})), axis, x.rank());
}

/// The two pixels of an axis that each coordinate lies between, along `pair_axis`.
struct Neighbours {
  Neighbours(const Symbol& at, int64_t extent, int pair_axis) {
    const Symbol is_second = count_along(at, pair_axis, 2);
    const Symbol first = floor(stop_gradient(at));
    const Symbol both = first + is_second;
    inside = equal(both, clip(both, 0, static_cast<double>(extent - 1)));
    pixels = as(DType::int64, both);
    weights = core::masked(inside, core::select(is_second, at - first, 1 - (at - first)));
  }

  Symbol inside;
  Symbol pixels;
  Symbol weights;
};

/// The taps that interpolate at (batch, ...) coordinates in pixels, in a flattened plane with zeros around it.
core::Taps bilinear_taps(const Symbol& ys, const Symbol& xs, int64_t height, int64_t width) {
  const int64_t batch = ys.shape()[0];
  const int64_t points = ys.shape().sub(1, ys.rank()).elements();
  const Neighbours y(reshape_to(ys, {batch, 1, 1, points}), height, 1);
  const Neighbours x(reshape_to(xs, {batch, 1, 1, points}), width, 2);
  const Symbol indices = core::select(y.inside * x.inside, y.pixels * static_cast<double>(width) + x.pixels,
                                      core::full({}, -1, DType::int64));
  return {reshape_to(indices, {batch, 4, points}), reshape_to(y.weights * x.weights, {batch, 4, points})};
}

/// (batch, channels, height, width) as (batch * groups, pixels, channels of a group), in its compute type.
Symbol pixel_rows(const Symbol& data, int64_t groups) {
  const Shape& s = data.shape();
  const Symbol grouped = reshape_to(widen(data), {s[0], groups, s[1] / groups, s[2], s[3]});
  return reshape_to(move_axis(grouped, 2, 4), {Shape{s[0], groups}.elements(), s.sub(2, 4).elements(), s[1] / groups});
}

/// The data, an output of that height and width, and the batch that they share.
Dim relate_sampled(const Rule& r, Type t, const std::vector<Dim>& plane) {
  const Dim batch = r.dim("batch");
  const Dim channels = r.dim("channels");
  r.input("data", t, {batch, channels, r.dim(), r.dim()});
  r.output(t, {batch, channels, plane[0], plane[1]});
  return batch;
}

std::vector<Dim> target_plane(const Rule& r, const Shape& target) {
  require(target.size() == 2 && target.elements() > 0, "target_shape must be a height and a width, not {}", target);
  return {r.dim("target_shape", target[0]), r.dim("target_shape", target[1])};
}

struct BilinearSampler {
  static constexpr std::string_view
      name = "BilinearSampler",
      doc =
          "Interpolates the data at a (batch, 2, height, width) grid of x and y, where -1 and 1 are the outermost "
          "pixels. Pixels beyond them are 0, and so is the value at NaN.";

  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const std::vector<Dim> plane = r.dims(2);
    const Dim batch = relate_sampled(r, t, plane);
    r.input("grid", t, {batch, 2, plane[0], plane[1]});
  }
  static Symbol expand(const Expansion& e) {
    const Shape& from = e.input("data").shape();
    const auto& [to, dtype] = e.output_type();
    const auto in_pixels = [&](int component, int64_t extent) {
      return (slice_along(widen(e.input("grid")), 1, component, 1) + 1) * (static_cast<double>(extent - 1) / 2);
    };
    const core::Taps taps = bilinear_taps(in_pixels(1, from[2]), in_pixels(0, from[3]), from[2], from[3]);
    const Symbol samples = core::sum_taps(pixel_rows(e.input("data"), 1), taps);
    return as(dtype, move_axis(reshape_to(samples, {to[0], to[2], to[3], to[1]}), 3, 1));
  }
};

struct GridGeneratorOp : GridGenerator {
  static constexpr std::string_view
      name = "GridGenerator",
      doc =
          "A grid for BilinearSampler. `affine` applies (batch, 6) matrices of 2 rows to each (x, y, 1). `warp` adds a "
          "(batch, 2, height, width) flow, in pixels, to each (x, y).";

  void fields(Fields& f) {
    f("transform_type", transform_type, {"affine", "warp"}, "What the data is.").required();
    f("target_shape", target_shape, "The height and width of an `affine` grid.").between(0, core::largest_side);
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dims plane = r.join(r.dims(2));
    const bool affine = transform_type == TransformType::affine;
    r.input("data", t, affine ? Pattern{batch, 6} : Pattern{batch, 2, plane});
    r.output(t, {batch, 2, plane});
    if (affine) r.same_shape(plane, target_plane(r, target_shape));
  }

  /// From pixels to the range -1 to 1. A lone pixel is at 0.
  static Symbol normalized(const Symbol& pixels, int64_t extent) {
    const auto last = static_cast<double>(extent - 1);
    return (pixels * 2 - last) / std::max(last, 1.0);
  }

  static Symbol affine_grid(const Symbol& data, const Shape& grid) {
    const Symbol matrices = reshape_to(data, {grid[0], 2, 3, 1});
    const auto column = [&](int index) { return slice_along(matrices, 2, index, 1); };
    const auto coordinates = [&](int axis) { return normalized(count_along(matrices, axis, grid[axis]), grid[axis]); };
    return column(0) * coordinates(3) + (column(1) * coordinates(2) + column(2));
  }

  static Symbol warped_grid(const Symbol& flow) {
    const auto moved = [&](int component, int axis) {
      const int64_t extent = flow.shape()[axis];
      return normalized(slice_along(flow, 1, component, 1) + count_along(flow, axis, extent), extent);
    };
    return concat({moved(0, 3), moved(1, 2)}, 1);
  }

  Symbol expand(const Expansion& e) const {
    const auto& [shape, dtype] = e.output_type();
    const Symbol data = widen(e.input());
    return as(dtype, transform_type == TransformType::affine ? affine_grid(data, shape) : warped_grid(data));
  }
};

struct SpatialTransformer {
  static constexpr std::string_view name = "SpatialTransformer",
                                    doc = "BilinearSampler on the `affine` grids that GridGenerator makes of `loc`.";
  enum class OnlyChoice : uint8_t { first };
  std::vector<int64_t> target_shape;
  OnlyChoice transform_type{};
  OnlyChoice sampler_type{};

  void fields(Fields& f) {
    f("target_shape", target_shape, "The output's height and width.").required().between(0, core::largest_side);
    f("transform_type", transform_type, {"affine"}, "What `loc` is.").required();
    f("sampler_type", sampler_type, {"bilinear"}, "How a point between pixels is read.").required();
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dim batch = relate_sampled(r, t, target_plane(r, target_shape));
    r.input("loc", t, {batch, 6});
  }
  Symbol expand(const Expansion& e) const {
    const Symbol grid = grid_generator(widen(e.input("loc")), {.target_shape = target_shape});
    return as(e.output_type().dtype, bilinear_sampler(widen(e.input("data")), grid));
  }
};

template <bool modulated>
struct DeformableConvolutionOp : DeformableConvolution {
  static constexpr std::string_view name =
      modulated ? "_contrib_ModulatedDeformableConvolution" : "_contrib_DeformableConvolution";
  static constexpr std::string_view doc =
      modulated ? "DeformableConvolution with a mask that multiplies each window element. The data has zeros around it."
                : "A convolution over 2 axes that interpolates each window element at an offset. The offset's channels "
                  "are (deformable group, window element, dy and dx). Beyond the last pixel, its value holds for one "
                  "more pixel; any other point outside reads 0.";
  core::DataLayout layout;
  int64_t im2col_step = 64;

  void fields(Fields& f) {
    core::kernel_fields(f, kernel, stride, dilate);
    f("pad", pad, "Padding on both sides of each axis; empty means 0.").between(0, core::largest_window);
    f("num_filter", num_filter, "The output's channels.").required().at_least(1);
    f("num_group", num_group, "How many groups the channels are split into.").at_least(1);
    f("num_deformable_group", num_deformable_group, "How many groups of channels have offsets of their own.")
        .at_least(1);
    f("no_bias", no_bias, "Leave out the learned offset.");
    layout.fields(f);
    if (modulated) f("im2col_step", im2col_step, "Ignored: it changes no result.");
  }

  Window window() const { return core::make_window(kernel, stride, dilate, pad); }

  void relate(const Rule& r) const {
    require(kernel.size() == 2 && !layout.channels_last(), "the kernel must have 2 entries, and the layout be NCHW");
    require(num_filter % num_group == 0, "num_group {} must divide num_filter {}", num_group, num_filter);
    const Window w = window();
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim filters = r.dim("num_filter", num_filter);
    const Dim group_channels = r.dim("channels");
    const Dim channels = group_channels * num_group;
    r.same(channels, r.dim() * num_deformable_group);
    const std::vector<Dim> from = r.dims(2);
    const Dims to = r.join(core::count_windows(r, from, w));
    const Dim elements = Dim(num_deformable_group) * kernel[0] * kernel[1];
    r.input("data", t, {batch, channels, from[0], from[1]});
    r.input("offset", t, {batch, elements * 2, to});
    if (modulated) r.input("mask", t, {batch, elements, to});
    r.parameter("weight", t, {filters, group_channels, r.dim("kernel", kernel[0]), r.dim("kernel", kernel[1])});
    if (!no_bias) r.parameter("bias", t, {filters});
    r.output(t, {batch, filters, to});
  }

  /// The offset or the mask as (batch * deformable groups, height, width, kernel height, kernel width, components).
  Symbol by_window(const Symbol& x, int64_t components) const {
    const Shape& s = x.shape();
    const Shape split{Shape{s[0], num_deformable_group}.elements(), kernel[0], kernel[1], components, s[2], s[3]};
    return permute(reshape_to(widen(x), split), {0, 4, 5, 1, 2, 3});
  }

  /// The row if `side` is 0, and the column if it is 1, that each window element reads.
  Symbol coordinates(const Symbol& offsets, int side, int64_t extent) const {
    const Window w = window();
    const auto steps = [&](int axis, int64_t step) {
      return count_along(offsets, axis, offsets.shape()[axis]) * static_cast<double>(step);
    };
    const Symbol regular =
        steps(1 + side, w.stride[side]) + steps(3 + side, w.dilate[side]) - static_cast<double>(w.pad_begin[side]);
    Symbol at = slice_along(offsets, 5, side, 1) + regular;
    if (modulated) return at;
    const auto last = static_cast<double>(extent - 1);
    const Symbol clamped = core::select(less(at, last), at, core::full({}, last, at.dtype()));
    return core::select(greater_equal(at, 0) * less(at, last + 1), clamped, core::full({}, -2, at.dtype()));
  }

  /// The sampled windows, as (groups, batch * windows, window elements * channels of a group).
  Symbol window_matrices(const Expansion& e) const {
    const Shape& data = e.input("data").shape();
    const Symbol offsets = by_window(e.input("offset"), 2);
    core::Taps taps =
        bilinear_taps(coordinates(offsets, 0, data[2]), coordinates(offsets, 1, data[3]), data[2], data[3]);
    const Shape each_tap{taps.weights.shape()[0], 1, taps.weights.shape()[2]};
    if (modulated) taps.weights = taps.weights * reshape_to(by_window(e.input("mask"), 1), each_tap);
    const Symbol samples = core::sum_taps(pixel_rows(e.input("data"), num_deformable_group), taps);

    const int64_t rows = data[0] * offsets.shape().sub(1, 3).elements();
    const int64_t elements = kernel[0] * kernel[1];
    const Symbol channels_last =
        move_axis(reshape_to(samples, {data[0], num_deformable_group, each_tap[2], samples.shape()[2]}), 1, 2);
    const Symbol grouped = reshape_to(channels_last, {rows, elements, num_group, data[1] / num_group});
    return reshape_to(move_axis(grouped, 2, 0), {num_group, rows, elements * (data[1] / num_group)});
  }

  Symbol expand(const Expansion& e) const {
    const auto& [output, dtype] = e.output_type();
    const Symbol windows = window_matrices(e);
    const Symbol weights =
        reshape_to(move_axis(widen(e.input("weight")), 1, 3), {num_group, num_filter / num_group, windows.shape()[2]});
    const Symbol products = move_axis(core::matmul(windows, weights, {.b = true}), 0, 1);
    const Symbol y = reshape_to(products, {output[0], output[2], output[3], num_filter});
    return as(dtype, move_axis(no_bias ? y : y + widen(e.input("bias")), 3, 1));
  }
  static double flops(const std::vector<Shape>& inputs, const Shape& output) {
    return ConvolutionSpec{.weight = inputs[modulated ? 3 : 2], .output = output}.flops();
  }
};

}  // namespace

Symbol bilinear_sampler(const Symbol& data, const Symbol& grid, Name name) {
  return make(BilinearSampler{}, {data, grid}, name);
}

Symbol grid_generator(const Symbol& data, const GridGenerator& attributes, Name name) {
  return make(GridGeneratorOp{attributes}, {data}, name);
}

Symbol spatial_transformer(const Symbol& data, const Symbol& loc, const std::vector<int64_t>& target_shape, Name name) {
  return make(SpatialTransformer{target_shape}, {data, loc}, name);
}

Symbol deformable_convolution(const Inputs& inputs, const DeformableConvolution& attributes, Name name) {
  return make(DeformableConvolutionOp<false>{attributes}, inputs, name);
}

Symbol modulated_deformable_convolution(const Inputs& inputs, const DeformableConvolution& attributes, Name name) {
  return make(DeformableConvolutionOp<true>{attributes}, inputs, name);
}

void add_warp_ops(Registry& ops) {
  ops.add<BilinearSampler>();
  ops.add<GridGeneratorOp>();
  ops.add<SpatialTransformer>();
  ops.add<DeformableConvolutionOp<false>>();
  ops.add<DeformableConvolutionOp<true>>();
}

}  // namespace symgraph

// Resizing images, and reading them between their pixels.

#include "symgraph/ops/detection/regions.hpp"
#include "symgraph/ops/image/taps.hpp"
#include "symgraph/ops/nn/window.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

using core::Taps;

enum class Interpolant : uint8_t { nearest, linear, cubic };

/// Keys's cubic filter, at a distance from its centre.
Symbol cubic_weight(const Symbol& d, double a) {
  const Symbol near = (d * (a + 2) - (a + 3)) * square(d) + 1;
  return select(less_equal(d, 1), near, masked(less(d, 2), (((d - 5) * d + 8) * d - 4) * a));
}

/// The entries round each coordinate of (batch, 1, points), and their weights, along axis 1. A `scale` below 1 widens
/// the filter. The entries may lie outside the axis.
Taps taps_at(const Symbol& coordinate, Interpolant filter, double a = -0.75, double scale = 1) {
  const auto reach = static_cast<int64_t>(std::ceil((filter == Interpolant::cubic ? 2 : 1) / scale));
  const Symbol entry = floor(coordinate) + as(coordinate.dtype(), counting(2 * reach, 1, 3) - real(reach - 1));
  // The sign is that of the side, so that the slope at a whole coordinate is that of the cell after it.
  const Symbol distance =
      core::rescaled(select(less_equal(entry, coordinate), coordinate - entry, entry - coordinate), scale);
  return {as(DType::int64, entry), filter == Interpolant::cubic ? cubic_weight(distance, a) : maximum(1 - distance, 0)};
}

/// The taps of a plane from those of its axes, which are within their extents or -1.
Taps across(const Taps& outer, const Taps& inner, int64_t inner_extent) {
  const auto apart = [](const Symbol& x, int axis) { return detection::with_axis(x, axis); };
  const Symbol rows = apart(outer.indices, 2);
  const Symbol columns = apart(inner.indices, 1);
  const Symbol index =
      select(less(minimum(rows, columns), 0), scalar(-1, DType::int64), rows * real(inner_extent) + columns);
  return {merged(index, 1, 3), merged(apart(outer.weights, 2) * apart(inner.weights, 1), 1, 3)};
}

/// One coordinate for each of the extents, each as (batch, 1, points).
Taps taps_in(const Shape& extents, const Symbols& coordinates, Interpolant filter, Border border) {
  Taps all;
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const Symbol& at = coordinates[axis];
    Taps taps = filter == Interpolant::nearest ? Taps{as(DType::int64, round_to_even(at)), core::full_like(at, 1)}
                                               : taps_at(at, filter);
    taps.indices = index_with_border(taps.indices, extents[axis], border);
    all = axis == 0 ? taps : across(all, taps, extents[axis]);
  }
  return all;
}

/// From (batch, channels, ...) to (batch, channels, points).
Symbol sampled(const Symbol& images, const Taps& taps) {
  return permute(core::sum_taps(permute(merged(images, 2, images.rank()), {0, 2, 1}), taps), {0, 2, 1});
}

/// How Resize changes one axis. The scale is a fraction, so that whole coordinates come out exactly.
struct Stretch {
  int axis;
  int64_t extent;
  double numerator;
  double denominator = 1;
  double begin = 0;
  double end = 1;

  double scale() const { return numerator / denominator; }
};

std::vector<Stretch> stretches_of(const Settings& s, const Shape& data) {
  const std::vector<int> axes = s.axis_list(data.size());
  const std::vector<double> scales = s.reals("scales");
  const std::vector<double> roi = s.reals("roi");
  const Shape sizes = s.integers("sizes", 0);
  require(scales.size() + sizes.size() == axes.size() && (scales.empty() || sizes.empty()),
          "either scales or sizes must have an entry for each of {} axes", axes.size());
  std::vector<Stretch> all;
  for (size_t i = 0; i < axes.size(); ++i) {
    all.push_back(scales.empty() ? Stretch{axes[i], 0, real(sizes[i]), std::max(real(data[axes[i]]), 1.0)}
                                 : Stretch{axes[i], 0, scales[i]});
    if (roi.size() == 2 * axes.size()) std::tie(all[i].begin, all[i].end) = std::pair(roi[i], roi[i + axes.size()]);
  }
  const int policy =
      scales.empty() ? s.choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"}) : 0;
  const auto [least, most] = std::ranges::minmax(all, {}, &Stretch::scale);
  for (Stretch& each : all) {
    if (policy > 0) each.numerator = (policy == 1 ? least : most).numerator;
    if (policy > 0) each.denominator = (policy == 1 ? least : most).denominator;
    const double extent = real(data[each.axis]) * each.numerator / each.denominator;
    require(each.scale() >= 0 && extent <= core::largest_side, "axis {} cannot be resized to {}", each.axis, extent);
    // Runtimes multiply by a given scale in float32.
    each.extent = static_cast<int64_t>(scales.empty() ? extent + 0.5 : static_cast<float>(extent));
  }
  return all;
}

void relate_resize(R r) {
  Axes axes = r.axes(0, at_least(1));
  const Axes from = axes;
  const std::vector<int> changed = r.axis_list(axes.size());
  const std::vector<double> scales = r.reals("scales");
  const Elements sizes =
      r.text("keep_aspect_ratio_policy") == "stretch" ? r.argument("sizes").value_or(Elements()) : Elements();
  for (size_t i = 0; i < changed.size(); ++i) {
    const double scale = i < scales.size() ? scales[i] : 0;
    Dim& extent = axes[changed[i]];
    const bool is_whole = scale >= 1 && scale <= core::largest_side && scale == std::floor(scale);
    extent = i < sizes.size() ? r.extent(sizes[i]) : is_whole ? extent * static_cast<int64_t>(scale) : r.rule.dim();
  }
  r.output(axes);
  if (!r.is_settled()) return;
  r.rule.when_known(from, [settings = Settings(r.application()), axes](const Rule& rule, const Shape& data) {
    for (const Stretch& each : stretches_of(settings, data)) rule.same(axes[each.axis], each.extent);
  });
}

/// Where in the data each entry of the result lies, as (1, 1, entries).
Symbol source_coordinates(C c, const Stretch& by, double from) {
  enum Mode : uint8_t { half_pixel, symmetric, pytorch, corners, asymmetric, crop, shifted_half };
  const int mode = c.choice("coordinate_transformation_mode",
                            {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners", "asymmetric",
                             "tf_crop_and_resize", "tf_half_pixel_for_nn"});
  Symbol y = as(DType::float64, counting(by.extent, 2, 3));
  const double to = from * by.numerator / by.denominator;
  if (by.extent == 1 && (mode == corners || mode == pytorch)) return y;
  if (by.extent == 1 && mode == crop) return y + (by.begin + by.end) * (from - 1) / 2;
  if (mode == corners) return y * (from - 1) / ((c.flag("_whole_extent") ? real(by.extent) : to) - 1);
  if (mode == crop) return y * ((by.end - by.begin) * (from - 1)) / (to - 1) + by.begin * (from - 1);
  Symbol scaled = (mode == asymmetric ? y : y + 0.5) * by.denominator / by.numerator;
  if (mode == asymmetric || mode == shifted_half) return scaled;
  return scaled - 0.5 + (mode == symmetric ? from / 2 * (1 - real(by.extent) / to) : 0);
}

Symbol nearest_entries(C c, const Symbol& coordinate, double scale) {
  // Rounding to float32 first puts a coordinate that a float32 scale has just missed back on its whole number.
  const Symbol at = as(DType::float64, as(DType::float32, coordinate));
  if (c.flag("_rounds_by_scale")) return as(DType::int64, scale < 1 ? ceil(at) : floor(at));
  const int mode = c.choice("nearest_mode", {"floor", "ceil", "round_prefer_floor", "round_prefer_ceil"});
  return as(DType::int64, mode == 0 ? floor(at) : mode == 1 ? ceil(at) : mode == 2 ? ceil(at - 0.5) : floor(at + 0.5));
}

Symbol resized_along(C c, const Symbol& x, const Stretch& by, Interpolant filter) {
  const int64_t from = x.shape()[by.axis];
  const Symbol coordinate = source_coordinates(c, by, real(from));
  Symbol result;
  if (filter == Interpolant::nearest) {
    result = gather(x,
                    along_axis(index_with_border(nearest_entries(c, coordinate, by.scale()), from, Border::edge),
                               by.axis, x.rank()),
                    by.axis);
  } else {
    Taps taps =
        taps_at(coordinate, filter, c.real("cubic_coeff_a"), c.flag("antialias") ? std::min(by.scale(), 1.0) : 1);
    const Symbol within = index_with_border(taps.indices, from, Border::edge);
    if (c.flag("exclude_outside")) taps.weights = masked(equal(within, taps.indices), taps.weights);
    if (c.flag("exclude_outside") || c.flag("antialias")) taps.weights = taps.weights / sum_over(taps.weights, {1});
    Shape shape = x.shape();
    shape[by.axis] = by.extent;
    const Symbol rows = merged(merged(x, by.axis + 1, x.rank()), 0, by.axis);
    result = reshape_to(core::sum_taps(rows, {within, taps.weights}), shape);
  }
  if (c.text("coordinate_transformation_mode") != "tf_crop_and_resize") return result;
  const Symbol is_inside = greater_equal(coordinate, 0) * less_equal(coordinate, real(from - 1));
  return select(along_axis(is_inside, by.axis, x.rank()), result, scalar(c.real("extrapolation_value"), x.dtype()));
}

Results resized(C c) {
  const auto filter = static_cast<Interpolant>(c.choice("mode", {"nearest", "linear", "cubic"}));
  // Channels go last, as convolutions have them.
  const int last = c[0].rank() - 1;
  const int channels = std::min(1, last);
  Symbol x = move_axis(filter == Interpolant::nearest ? c[0] : c.floats(0), channels, last);
  for (Stretch by : stretches_of(c, c[0].shape())) {
    if (by.scale() == 1 && by.begin == 0 && by.end == 1) continue;
    by.axis = by.axis == channels ? last : by.axis > channels ? by.axis - 1 : by.axis;
    x = resized_along(c, x, by, filter);
  }
  x = move_axis(x, last, channels);
  const DType dtype = c.result_dtype();
  return x.dtype() == dtype || is_floating(dtype)
             ? x
             : clip(round_to_even(x), lowest_integer(dtype), highest_integer(dtype));
}

void relate_grid_sample(R r) {
  Axes axes = r.axes(0, at_least(3));
  const Axes grid = r.axes(1, static_cast<int>(axes.size()));
  r.rule.same_shape({grid[0], grid.back()}, {axes[0], std::ssize(axes) - 2});
  std::copy(grid.begin() + 1, grid.end() - 1, axes.begin() + 2);
  r.output(axes);
}

Results grid_sampled(C c) {
  const Symbol images = c.floats(0);
  const Shape extents = images.shape().sub(2, images.rank());
  const bool at_corners = c.flag("align_corners");
  const Symbol grid = permute(merged(as(images.dtype(), c[1]), 1, images.rank() - 1), {0, 2, 1});
  Symbols coordinates;
  for (int axis = 0; axis < extents.rank(); ++axis) {
    const Symbol unit = slice_along(grid, 1, extents.rank() - 1 - axis, 1) + 1;
    coordinates.push_back(at_corners ? unit * (real(extents[axis] - 1) / 2) : (unit * real(extents[axis]) - 1) * 0.5);
  }
  const std::array borders{Border::zeros, Border::edge, at_corners ? Border::reflect : Border::symmetric};
  return sampled(
      images, taps_in(extents, coordinates, static_cast<Interpolant>(c.choice("mode", {"nearest", "linear", "cubic"})),
                      borders.at(c.choice("padding_mode", {"zeros", "border", "reflection"}))));
}

Results affine_grid(C c) {
  const Symbol theta = widen(c.input(0, 3));
  Shape shape = c.integers("size", 0);
  const int rank = shape.rank() - 2;
  require(theta.shape().sub(1, 3) == Shape{rank, rank + 1}, "theta {} does not fit the size {}", theta.shape(), shape);
  Shape coefficients(rank + 2, 1);
  coefficients[0] = theta.shape()[0];
  coefficients.back() = rank;
  const auto column = [&](int index) { return reshape_to(slice_along(theta, 2, index, 1), coefficients); };
  Symbol grid = column(rank);
  for (int axis = 0; axis < rank; ++axis) {
    const double extent = real(shape[axis + 2]);
    const Symbol twice = as(theta.dtype(), counting(shape[axis + 2], axis + 1, rank + 2)) * 2;
    const Symbol unit =
        c.flag("align_corners") ? (twice - (extent - 1)) / std::max(extent - 1, 1.0) : (twice + 1) / extent - 1;
    grid = grid + unit * column(rank - 1 - axis);
  }
  return as(c[0].dtype(), grid);
}

Results deformed_convolution(C c) {
  const Shape data = c.input(0, at_least(3)).shape();
  const Shape weight = c.input(1, data.rank()).shape();
  const Window window = declared_window(c, weight.sub(2, weight.rank()));
  const int rank = window.kernel.rank();
  const int64_t sets = c.integer("offset_group", 1);
  const int64_t groups = c.integer("group", 1);
  Shape output = c.input(2, data.rank()).shape();
  const Shape places = output.sub(2, data.rank());
  const Shape each{Shape{data[0], sets}.elements(), window.kernel.elements(), rank, places.elements()};
  const Symbol offsets = reshape_to(c.floats(2), each);
  Symbols coordinates;
  for (int axis = 0; axis < rank; ++axis) {
    const auto along = [&](const Shape& shape) {
      return merged(broadcast_to(counting(shape[axis], axis, rank), shape), 0, rank);
    };
    const Symbol usual = along_axis(along(window.kernel), 1, 4) * real(window.dilate[axis]) +
                         along(places) * real(window.stride[axis]) - real(window.pad_begin[axis]);
    coordinates.push_back(
        detection::with_axis(merged(slice_along(offsets, 2, axis, 1) + as(offsets.dtype(), usual), 1, 4), 1));
  }
  Shape images = data;
  images[0] = each[0];
  images[1] /= sets;
  Symbol columns = sampled(reshape_to(c.floats(0), images),
                           taps_in(data.sub(2, data.rank()), coordinates, Interpolant::linear, Border::zeros));
  if (c.given(4)) columns = columns * reshape_to(c.floats(4), coordinates[0].shape());
  const int64_t depth = weight.sub(1, weight.rank()).elements();
  output[1] = weight[0];
  const Symbol y = reshape_to(matrix_product(reshape_to(c.floats(1), {groups, weight[0] / groups, depth}),
                                             reshape_to(columns, {data[0], groups, depth, each[3]})),
                              output);
  return as(c[0].dtype(), c.given(3) ? y + along_axis(c.floats(3), 1, y.rank()) : y);
}

/// The greatest of the weighted pixels round each sample, which is how ONNX defines this mode.
Symbol greatest_samples(C c, const Symbol& images, const detection::Boxes& boxes, const RoiAlign& how) {
  require(how.sample_ratio > 0, "the mode max needs a sampling_ratio");
  const Shape data = c[0].shape();
  const int64_t count = images.shape()[0];
  const Shape samples{count, how.pooled_size[0], how.pooled_size[1], how.sample_ratio, how.sample_ratio};
  Symbols coordinates;
  Symbol is_inside = scalar(1, boxes[0].dtype());
  for (int axis = 0; axis < 2; ++axis) {
    const Symbol begin = along_axis(boxes.at(1 - axis), 0, 5);
    const Symbol size = along_axis(boxes.at(3 - axis), 0, 5) - begin;
    const Symbol step =
        counting(samples[axis + 1], axis + 1, 5) * real(how.sample_ratio) + counting(how.sample_ratio, axis + 3, 5);
    const Symbol share = (as(begin.dtype(), step) + 0.5) / real(samples[axis + 1] * how.sample_ratio);
    const Symbol at =
        broadcast_to(begin - (how.aligned ? 0.5 : 0) + (how.aligned ? size : maximum(size, 1)) * share, samples);
    const Symbol points = detection::with_axis(merged(at, 1, 5), 1);
    is_inside = is_inside * greater_equal(points, -1) * less_equal(points, real(data[axis + 2]));
    coordinates.push_back(clip(points, 0, real(data[axis + 2] - 1)));
  }
  const Taps taps = taps_in(data.sub(2, 4), coordinates, Interpolant::linear, Border::edge);
  const Symbol index = taps.indices + along_axis(images, 0, 3) * real(data[2] * data[3]);
  const Symbol pixels = gather(merged(permute(c.floats(0), {1, 0, 2, 3}), 1, 4), along_axis(index, 1, 2), 1);
  const Symbol terms = pixels * along_axis(taps.weights * is_inside, 1, 2);
  const Shape bins{data[1], count, 4, samples[1], samples[2], samples[3] * samples[4]};
  const Symbol greatest = core::reduce(Reduction::max, reshape_to(terms, bins), {2, 5});
  return permute(reshape_to(greatest, {data[1], count, samples[1], samples[2]}), {1, 0, 2, 3});
}

Results aligned_regions(C c) {
  require(c.integer("sampling_ratio") <= 1024, "sampling_ratio must be at most 1024");
  const RoiAlign how{.pooled_size = {c.integer("output_height", 1), c.integer("output_width", 1)},
                     .sample_ratio = c.integer("sampling_ratio"),
                     .aligned = c.choice("coordinate_transformation_mode", {"output_half_pixel", "half_pixel"}) == 1};
  require(c.input(1, 2).shape()[1] == 4, "a region must have 4 numbers");
  const detection::Boxes boxes = detection::columns(c.floats(1) * c.real("spatial_scale"));
  const Symbol images =
      core::checked_index(reshape_to(c[2], boxes[0].shape()), c.input(0, 4).shape()[0], "the image of a region");
  return as(c[0].dtype(), c.choice("mode", {"avg", "max"}) == 0 ? detection::align_regions(c[0], images, boxes, how)
                                                                : greatest_samples(c, images, boxes, how));
}

Results pooled_regions(C c) { return roi_pooling(c[0], c[1], {c.integers("pooled_shape"), c.real("spatial_scale")}); }

}  // namespace

std::span<const Form> sampling_forms() {
  static constexpr auto forms = std::to_array<Form>({
      {"Resize X roi:reals? scales:reals? sizes:ints? | antialias:int=0 axes:ints "
       "coordinate_transformation_mode:text=half_pixel cubic_coeff_a:real=-0.75 exclude_outside:int=0 "
       "extrapolation_value:real=0 keep_aspect_ratio_policy:text=stretch mode:text=nearest "
       "nearest_mode:text=round_prefer_floor _rounds_by_scale:int=0 _whole_extent:int=0 | Y",
       resized, relate_resize},
      {"GridSample@20 X grid | align_corners:int=0 mode:text=linear padding_mode:text=zeros | Y", grid_sampled,
       relate_grid_sample},
      {"AffineGrid@20 theta size:ints | align_corners:int=0 | grid", affine_grid},
      {"DeformConv X W offset B? mask? | dilations:ints group:int=1 kernel_shape:ints offset_group:int=1 pads:ints "
       "strides:ints | Y",
       deformed_convolution},
      {"RoiAlign X rois batch_indices | coordinate_transformation_mode:text=half_pixel mode:text=avg "
       "output_height:int=1 "
       "output_width:int=1 sampling_ratio:int=0 spatial_scale:real=1 | Y",
       aligned_regions},
      {"MaxRoiPool X rois | pooled_shape:ints! spatial_scale:real=1 | Y", pooled_regions},
  });
  return forms;
}

}  // namespace symgraph::onnx

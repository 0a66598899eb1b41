// Layers that resize, cut or extend the planes of (batch, channels, height, width).

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/image.hpp"
#include "symgraph/ops/image/taps.hpp"
#include "symgraph/ops/layers.hpp"
#include "symgraph/ops/nn.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

using core::largest_side;
using core::move_axis;
using core::slice_along;

/// States the data and an output with planes of another size, and returns the data's height and width.
std::vector<Dim> relate_planes(const Rule& r, DTypeSet dtypes, const std::vector<Dim>& to) {
  const Type t = r.type(dtypes);
  const Dim batch = r.dim("batch");
  const Dim channels = r.dim("channels");
  std::vector<Dim> from = r.dims(2);
  r.input("data", t, {batch, channels, from[0], from[1]});
  r.output(t, {batch, channels, to[0], to[1]});
  return from;
}

/// An input that only lends its height and width.
void relate_model(const Rule& r, std::string name, const std::vector<Dim>& plane) {
  const Type t = r.type(any_dtype);
  r.input(std::move(name), t, {r.dim(), r.dim(), plane[0], plane[1]});
}

struct BilinearResize2DOp : BilinearResize2D {
  static constexpr std::string_view
      name = "_contrib_BilinearResize2D",
      doc = "Resizes the last two of four axes by interpolation. An axis that shrinks to 1 keeps its first entry.";

  void fields(Fields& f) {
    f("height", height, "The output's height.").between(1, largest_side);
    f("width", width, "The output's width.").between(1, largest_side);
    f("scale_height", scale_height, "If set, the scales replace height and width. Products are rounded down.")
        .between(0, largest_side);
    f("scale_width", scale_width, "The factor for the width.").between(0, largest_side);
    f("mode", mode, {"size", "odd_scale", "like", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"},
      "`odd_scale` turns an odd extent n into (n - 1) scale + 1, `like` takes the second input's size, and the others "
      "go to the nearest even or odd size.");
    f("align_corners", align_corners, "Align the outermost pixels, rather than their outer edges.");
  }

  bool scales() const { return mode == ResizeMode::odd_scale || (mode == ResizeMode::size && scale_height); }

  int64_t resized(int64_t extent, double scale) const {
    require(static_cast<double>(extent) <= largest_side, "an extent of {} is too large to resize", extent);
    const int64_t odd = extent % 2;
    switch (mode) {
      case ResizeMode::to_even_down: return extent - odd;
      case ResizeMode::to_even_up: return extent + odd;
      case ResizeMode::to_odd_down: return std::max<int64_t>(extent - (1 - odd), 0);
      case ResizeMode::to_odd_up: return extent + (1 - odd);
      default: break;
    }
    // In float32, so that 10 * 0.7 is 7 as it was for the file's author.
    const int64_t kept = mode == ResizeMode::odd_scale ? odd : 0;
    const float scaled = static_cast<float>(extent - kept) * static_cast<float>(scale);
    return static_cast<int64_t>(scaled) + kept;
  }

  void relate(const Rule& r) const {
    const std::vector<Dim> to = r.dims(2);
    const std::vector<Dim> from = relate_planes(r, floating, to);
    require(!scales() || (scale_height && scale_width), "scaling needs both scale_height and scale_width");
    if (mode == ResizeMode::like) {
      relate_model(r, "like", to);
    } else if (mode == ResizeMode::size && !scales()) {
      r.same_shape(to, {r.dim("height", height), r.dim("width", width)});
    } else {
      r.when_known(from, [this, to](const Rule& r, const Shape& plane) {
        r.same_shape(to, {resized(plane[0], scale_height.value_or(1)), resized(plane[1], scale_width.value_or(1))});
      });
    }
  }

  Symbol expand(const Expansion& e) const {
    const Shape& output = e.output_type().shape;
    Symbol x = e.input();
    for (const int axis : {2, 3}) {
      if (output[axis] == 1) x = slice_along(x, axis, 0, 1);
    }
    if (x.shape() == output) return x;
    const Resize resize{{output[2], output[3]}, align_corners, !align_corners};
    return move_axis(resize_bilinear(move_axis(x, 1, 3), resize), 3, 1);
  }
};

struct AdaptiveAvgPooling2D {
  static constexpr std::string_view
      name = "_contrib_AdaptiveAvgPooling2D",
      doc =
          "Averages windows of the last two of four axes. Window i reaches from floor(i in / out) to ceil((i + 1) in / "
          "out).";
  std::vector<int64_t> output_size;

  void fields(Fields& f) {
    f("output_size", output_size, "The output's height and width; one entry stands for both, and none for 1.")
        .between(1, largest_side);
  }
  void relate(const Rule& r) const {
    require(output_size.size() <= 2, "output_size must have at most 2 entries, not {}", output_size.size());
    const Shape size = output_size.empty() ? Shape{1} : Shape(output_size);
    relate_planes(r, floating, {r.dim("output_size", size.front()), r.dim("output_size", size.back())});
  }
  static Symbol expand(const Expansion& e) {
    const Symbol& x = e.input();
    const Shape from = x.shape().sub(2, 4);
    const Shape to = e.output_type().shape.sub(2, 4);
    require(from.elements() > 0, "cannot pool the empty planes of {}", x.shape());
    if (from[0] % to[0] == 0 && from[1] % to[1] == 0) {
      return pooling(x, {.kernel = {from[0] / to[0], from[1] / to[1]},
                         .pool_type = PoolType::avg,
                         .global_pool = to.elements() == 1});
    }
    const Symbol rows = core::resize_axis(move_axis(core::widen(x), 1, 3), 1, to[0], core::Filter::mean);
    return core::as(x.dtype(), move_axis(core::resize_axis(rows, 2, to[1], core::Filter::mean), 3, 1));
  }
};

struct Crop {
  static constexpr std::string_view
      name = "Crop",
      doc = "A region of the last two of four axes, as large as h_w or as the second input's.";
  int64_t num_args = 1;
  Shape offset{0, 0};
  Shape h_w{0, 0};
  bool center_crop = false;

  void fields(Fields& f) {
    f.input_count(num_args).between(1, 2);
    f("offset", offset, "The region's first row and column.").between(0, largest_side);
    f("h_w", h_w, "Its height and width, if there is one input.").between(0, largest_side);
    f("center_crop", center_crop, "Centre the region, whatever the offset.");
  }
  void relate(const Rule& r) const {
    const std::vector<Dim> to = r.dims(2);
    const std::vector<Dim> from = relate_planes(r, any_dtype, to);
    require(offset.size() == 2, "offset must have 2 entries, not {}", offset.size());
    if (num_args == 2) {
      relate_model(r, "crop_like", to);
    } else {
      require(h_w.size() == 2 && h_w.elements() > 0, "with one input, h_w must be a height and a width, not {}", h_w);
      r.same_shape(to, {r.dim("h_w", h_w[0]), r.dim("h_w", h_w[1])});
    }
    for (const int side : {0, 1}) {
      r.when_known({from[side], to[side]}, [begin = center_crop ? 0 : offset[side]](const Rule&, const Shape& extents) {
        require(extents[1] <= extents[0] - begin, "a size of {} at offset {} does not fit in an extent of {}",
                extents[1], begin, extents[0]);
      });
    }
  }
  Symbol expand(const Expansion& e) const {
    Symbol x = e.input();
    for (const int axis : {2, 3}) {
      const int64_t size = e.output_type().shape[axis];
      x = slice_along(x, axis, center_crop ? (x.shape()[axis] - size) / 2 : offset[axis - 2], size);
    }
    return x;
  }
};

struct PadOp : Pad {
  static constexpr std::string_view name = "Pad",
                                    doc = "Extends each axis with a constant, its edge, or its mirror image.";

  void fields(Fields& f) {
    f("mode", mode, {"constant", "edge", "reflect"}, "What is added. The mirror image leaves the edge out.").required();
    f("pad_width", pad_width, "How much to add before and after each axis in turn.").required().at_least(0);
    f("constant_value", constant_value, "The constant.");
  }
  void relate(const Rule& r) const {
    require(pad_width.size() % 2 == 0 && std::ssize(pad_width) / 2 <= max_rank,
            "pad_width must have two entries for each axis, not {} in all", pad_width.size());
    const Type t = r.type(any_dtype);
    std::vector<Dim> axes = r.dims(pad_width.size() / 2);
    r.input("data", t, axes);
    for (size_t i = 0; i < pad_width.size(); ++i) axes[i / 2] = axes[i / 2] + pad_width[i];
    r.output(t, axes);
  }

  Symbol border(const Symbol& x, int axis, int64_t edge, int64_t amount) const {
    Shape shape = x.shape();
    shape[axis] = amount;
    if (mode == PadMode::constant) return core::full(shape, constant_value, x.dtype());
    require(x.shape()[axis] > 0, "axis {} is empty, and has no edge to repeat", axis);
    return core::broadcast_to(slice_along(x, axis, edge, 1), shape);
  }
  Symbol expand(const Expansion& e) const {
    if (mode == PadMode::reflect) return mirror_pad(e.input(), {.paddings = pad_width});
    Symbol x = e.input();
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      const int64_t before = pad_width[2 * static_cast<size_t>(axis)];
      const int64_t after = pad_width[2 * static_cast<size_t>(axis) + 1];
      if (before == 0 && after == 0) continue;
      x = concat({border(x, axis, 0, before), x, border(x, axis, x.shape()[axis] - 1, after)}, axis);
    }
    return x;
  }
};

}  // namespace

Symbol bilinear_resize_2d(const Inputs& inputs, const BilinearResize2D& attributes, Name name) {
  return make(BilinearResize2DOp{attributes}, inputs, name);
}

Symbol adaptive_avg_pooling_2d(const Symbol& data, const std::vector<int64_t>& output_size, Name name) {
  return make(AdaptiveAvgPooling2D{output_size}, {data}, name);
}

Symbol pad(const Symbol& data, const Pad& attributes, Name name) { return make(PadOp{attributes}, {data}, name); }

void add_plane_ops(Registry& ops) {
  ops.add<BilinearResize2DOp>();
  ops.add<AdaptiveAvgPooling2D>();
  ops.add<Crop>();
  ops.add<PadOp>({"pad"});
}

}  // namespace symgraph

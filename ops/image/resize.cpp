#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/image.hpp"
#include "symgraph/ops/image/sample.hpp"

namespace symgraph {
namespace {

using core::as;
using core::reshape_to;

/// Keeps the product of two extents exact in float64.
constexpr double largest_size = 1 << 24;

/// The height and width that an attribute asks for.
std::vector<Dim> plane(const Rule& r, std::string_view name, const FedList<int64_t>& size) {
  if (size.fed) return r.dims(2);
  require(size.entries.size() == 2, "{} must be a height and a width, but has {} entries", name, size.entries.size());
  return {r.dim(name, size.entries[0]), r.dim(name, size.entries[1])};
}

/// The dtype of interpolated values: that of floating images, and float32 for integers.
Type interpolated(const Rule& r, Type images) {
  const Type result = r.type(floating);
  r.when_known(images, [=](const Rule& r, DType dtype) {
    r.same(result, is_floating(dtype) ? images : r.type(DType::float32));
  });
  r.when_known(result, [=](const Rule& r, DType dtype) {
    if (dtype != DType::float32) r.same(images, result);
  });
  return result;
}

/// The coordinate that position i of a resized axis reads: (i * slope + offset) / divisor.
struct SourceCoordinates {
  int64_t count;
  double slope;
  double offset;
  double divisor;

  /// Exact where it is whole, and in int64 rounded toward zero.
  Symbol in(DType dtype) const { return (as(dtype, core::positions({count})) * slope + offset) / divisor; }
};

struct ResizeOp : Resize {
  void fields(Fields& f) {
    f("size", size, "The output's height and width.").required().between(1, largest_size);
    f("align_corners", align_corners, "Position i reads i (in - 1) / (out - 1), rather than i in / out.");
    f("half_pixel_centers", half_pixel_centers, "Position i reads (i + 0.5) in / out - 0.5.");
  }

  void relate_types(const Rule& r, Type images, Type result) const {
    const Dims batch = r.dims();
    const std::vector<Dim> from = r.dims(2);
    const Dim channels = r.dim("channels");
    const std::vector<Dim> to = plane(r, "size", size);
    r.input("images", images, {batch, from[0], from[1], channels});
    r.output(result, {batch, to[0], to[1], channels});
    require(!align_corners || !half_pixel_centers, "align_corners and half_pixel_centers cannot both be set");
    r.when_ranked(batch, [](const Rule&, const std::vector<Dim>& axes) {
      require(axes.size() <= 1, "images must have 3 or 4 axes, not {}", axes.size() + 3);
    });
    r.when_known(from, [](const Rule&, const Shape& extents) {
      require(extents.elements() > 0, "an image of {} pixels cannot be resized", extents);
    });
  }

  /// For the height if `side` is 0, and the width if it is 1. The divisor is even.
  SourceCoordinates coordinates(const Symbol& images, int side) const {
    const int64_t count = size.entries[side].value;
    const auto from = static_cast<double>(images.shape()[images.rank() - 3 + side]);
    const auto to = static_cast<double>(count);
    if (align_corners) return {count, 2 * (from - 1), 0, 2 * std::max(to - 1, 1.0)};
    return {count, 2 * from, half_pixel_centers ? from - to : 0, 2 * to};
  }
};

struct ResizeBilinear : ResizeOp {
  static constexpr std::string_view
      name = "resize_bilinear",
      doc = "Resizes (batch, height, width, channels) images, or one image, by interpolation. Integers give float32.";

  void relate(const Rule& r) const {
    const Type t = r.type(numeric);
    relate_types(r, t, interpolated(r, t));
  }
  Symbol expand(const Expansion& e) const {
    Shape shape = e.input().shape();
    if (shape.rank() == 3) shape.insert(shape.begin(), 1);
    const Symbol images = reshape_to(as(e.output_type().dtype, e.input()), shape);
    const auto points = [&](int side) {
      const Symbol at = clip(coordinates(images, side).in(DType::float64), 0, static_cast<double>(shape[1 + side] - 1));
      return core::broadcast_to(at, {shape[0], at.shape()[0]});
    };
    return reshape_to(core::sample_bilinear(images, {core::positions({shape[0]}), points(0), points(1)}),
                      e.output_type().shape);
  }
};

struct ResizeNearest : ResizeOp {
  static constexpr std::string_view
      name = "resize_nearest_neighbor",
      doc =
          "Resizes (batch, height, width, channels) images, or one image, by copying pixels. Coordinates are rounded "
          "down, or with either flag to the nearest.";

  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    relate_types(r, t, t);
  }
  Symbol expand(const Expansion& e) const {
    const auto resize = [&](const Symbol& images, int side) {
      const int axis = images.rank() - 3 + side;
      SourceCoordinates source = coordinates(images, side);
      if (align_corners || half_pixel_centers) source.offset += source.divisor / 2;
      return core::gather(images, core::along_axis(source.in(DType::int64), axis, images.rank()), axis);
    };
    // Pixels cost more to pick than whole rows, so they are picked where there are fewer rows.
    const bool grows = size.entries[0].value > e.input().shape().end()[-3];
    return grows ? resize(resize(e.input(), 1), 0) : resize(resize(e.input(), 0), 1);
  }
};

struct CropAndResizeOp : CropAndResize {
  static constexpr std::string_view
      name = "crop_and_resize",
      doc =
          "For each (y1, x1, y2, x2) box, with 0 and 1 at the outermost pixels, an even grid of samples from the image "
          "that its index names. Integers give float32. Only the images have a gradient.";

  void fields(Fields& f) {
    f("crop_size", crop_size, "The height and width of each crop.").required().between(1, largest_size);
    f("method", method, {"bilinear", "nearest"}, "How a point between pixels is read.");
    f("extrapolation_value", extrapolation_value, "What a point outside the image reads as.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(numeric);
    const Dim boxes = r.dim("boxes");
    const Dim channels = r.dim("channels");
    const std::vector<Dim> crop = plane(r, "crop_size", crop_size);
    r.input("images", t, {r.dim(), r.dim(), r.dim(), channels});
    r.input("boxes", r.type(floating), {boxes, 4});
    r.input("box_indices", r.type(integral), {boxes});
    r.output(interpolated(r, t), {boxes, crop[0], crop[1], channels});
  }

  /// The boxes' rows if `side` is 0, and their columns if it is 1.
  Symbol points(const Expansion& e, int side) const {
    const Symbol boxes = as(DType::float64, stop_gradient(e.input("boxes")));
    const Symbol begin = core::slice_along(boxes, 1, side, 1);
    const Symbol end = core::slice_along(boxes, 1, side + 2, 1);
    const int64_t count = crop_size.entries[side].value;
    const auto last = static_cast<double>(e.input("images").shape()[1 + side] - 1);
    // Dividing last keeps a point that is on the image's edge from being rounded off it.
    const double steps = count == 1 ? 2 : static_cast<double>(count - 1);
    const Symbol step = as(DType::float64, core::positions({count})) + (count == 1 ? 1 : 0);
    Symbol at = (begin * (steps - step) + end * step) * last / steps;
    if (method == Interpolation::bilinear) return at;
    return core::select(equal(at, clip(at, 0, last)), floor(at + 0.5), at);
  }

  Symbol expand(const Expansion& e) const {
    const Symbol images = as(e.output_type().dtype, e.input("images"));
    const Symbol chosen = core::checked_index(e.input("box_indices"), images.shape()[0], "a box index");
    return core::sample_bilinear(images, {chosen, points(e, 0), points(e, 1)}, extrapolation_value);
  }
};

}  // namespace

Symbol resize_bilinear(const Symbol& images, const Resize& attributes, Name name) {
  return make(ResizeBilinear{{attributes}}, {images}, name);
}

Symbol resize_nearest_neighbor(const Symbol& images, const Resize& attributes, Name name) {
  return make(ResizeNearest{{attributes}}, {images}, name);
}

Symbol crop_and_resize(const Symbol& images, const Symbol& boxes, const Symbol& box_indices,
                       const CropAndResize& attributes, Name name) {
  return make(CropAndResizeOp{attributes}, {images, boxes, box_indices}, name);
}

void add_resize_ops(Registry& ops) {
  ops.add<ResizeBilinear>();
  ops.add<ResizeNearest>();
  ops.add<CropAndResizeOp>();
}

}  // namespace symgraph

// The steps that exported models put between an image and their first layer. Each takes one image or a batch.

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/image.hpp"
#include "symgraph/ops/image/taps.hpp"

namespace symgraph {
namespace {

using core::as;
using core::Filter;
using core::largest_side;
using core::resize_axis;
using core::slice_along;

/// No axis or one.
Dims optional_batch(const Rule& r) {
  const Dims batch = r.dims();
  r.when_ranked(batch, [](const Rule&, const std::vector<Dim>& axes) {
    require(axes.size() <= 1, "the data must have 3 or 4 axes, not {}", axes.size() + 3);
  });
  return batch;
}

/// States images of (height, width, channels) and a result of another size, and returns their height and width.
std::vector<Dim> relate_images(const Rule& r, DTypeSet dtypes, const std::vector<Dim>& to) {
  const Type t = r.type(dtypes);
  const Dims batch = optional_batch(r);
  const Dim channels = r.dim("channels");
  std::vector<Dim> from = r.dims(2);
  r.input("data", t, {batch, from[0], from[1], channels});
  r.output(t, {batch, to[0], to[1], channels});
  return from;
}

struct ToTensor {
  static constexpr std::string_view
      name = "_image_to_tensor",
      doc = "From (height, width, channels) to float32 (channels, height, width), divided by 255. Takes a batch too.";

  static void relate(const Rule& r) {
    const Dims batch = optional_batch(r);
    const std::vector<Dim> axes = r.dims(3);
    r.input("data", r.type(numeric), {batch, axes[0], axes[1], axes[2]});
    r.output(r.type(DType::float32), {batch, axes[2], axes[0], axes[1]});
  }
  static Symbol expand(const Expansion& e) {
    const Symbol& x = e.input();
    return core::move_axis(as(DType::float32, x) / 255, x.rank() - 1, x.rank() - 3);
  }
};

struct Normalize {
  static constexpr std::string_view
      name = "_image_normalize",
      doc = "(data - mean) / std for each channel of (channels, height, width), or of a batch.";
  std::vector<double> means;
  std::vector<double> deviations;

  void fields(Fields& f) {
    f("mean", means, "One value, or one for each channel; empty means 0.");
    f("std", deviations, "One value, or one for each channel; empty means 1.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dim channels = r.dim("channels");
    const Dims shape = r.join({optional_batch(r), channels, r.dim(), r.dim()});
    r.input("data", t, shape);
    r.output(t, shape);
    if (means.size() > 1) r.same(channels, r.dim("mean", std::ssize(means)));
    if (deviations.size() > 1) r.same(channels, r.dim("std", std::ssize(deviations)));
  }

  static Operand by_channel(const std::vector<double>& values, double otherwise, DType dtype) {
    if (values.size() <= 1) return values.empty() ? otherwise : values[0];
    return core::along_axis(core::constants(values, dtype), 0, 3);
  }
  Symbol expand(const Expansion& e) const {
    const Symbol x = core::widen(e.input());
    return as(e.output_type().dtype, (x - by_channel(means, 0, x.dtype())) / by_channel(deviations, 1, x.dtype()));
  }
};

/// Bilinear resizing with the roundings of OpenCV's 8-bit arithmetic, whose results models were trained on.
Symbol resize_bytes(const Symbol& images, int axis, int64_t height, int64_t width) {
  const Symbol wide = resize_axis(as(DType::float32, images), axis + 1, width, Filter::fixed_point_linear);
  const core::Taps rows = core::resizing_taps(Filter::fixed_point_linear, images.shape()[axis], height);
  const auto quarter_levels = [&](int tap) {
    const auto of_tap = [&](const Symbol& x) { return core::along_axis(slice_along(x, 1, tap, 1), axis, wide.rank()); };
    const Symbol row = as(DType::int64, core::gather(wide, of_tap(rows.indices), axis)) / 16;
    return row * as(DType::int64, of_tap(rows.weights)) / 65536;
  };
  return as(DType::uint8, (quarter_levels(0) + quarter_levels(1) + 2) / 4);
}

struct ResizeImage {
  static constexpr std::string_view name = "_image_resize",
                                    doc = "Resizes (height, width, channels) as OpenCV does. Takes a batch too.";
  enum class Method : uint8_t { nearest, bilinear, cubic, area, lanczos };
  std::vector<int64_t> size;
  bool keep_ratio = false;
  Method interp = Method::bilinear;

  void fields(Fields& f) {
    f("size", size, "The width and then the height, or one number for both.").required().between(1, largest_side);
    f("keep_ratio", keep_ratio, "One number is the shorter side's, and the longer side keeps its proportion.");
    f("interp", interp, {"0", "1", "2", "3", "4"}, "Nearest, bilinear, bicubic, by area, or Lanczos.");
  }
  void relate(const Rule& r) const {
    const std::vector<Dim> to = r.dims(2);
    const std::vector<Dim> from = relate_images(r, floating | DTypeSet{DType::uint8}, to);
    require(size.size() == 1 || size.size() == 2, "size must have 1 or 2 entries, not {}", size.size());
    if (!keep_ratio || size.size() == 2) {
      r.same_shape(to, {r.dim("size", size.back()), r.dim("size", size.front())});
      return;
    }
    r.when_known(from, [to, side = size[0]](const Rule& r, const Shape& plane) {
      const int64_t shorter = std::min(plane[0], plane[1]);
      require(shorter > 0, "an image of {} pixels cannot be resized", plane);
      r.same_shape(to, {Shape{plane[0], side}.elements() / shorter, Shape{plane[1], side}.elements() / shorter});
    });
  }
  Symbol expand(const Expansion& e) const {
    const Symbol& images = e.input();
    const int axis = images.rank() - 3;
    const int64_t height = e.output_type().shape[axis];
    const int64_t width = e.output_type().shape[axis + 1];
    const bool bytes = images.dtype() == DType::uint8;
    if (images.shape() == e.output_type().shape) return images;
    if (interp == Method::nearest) return resize_nearest_neighbor(images, {.size = {height, width}});
    if (interp == Method::bilinear) {
      return bytes ? resize_bytes(images, axis, height, width)
                   : resize_bilinear(images, {.size = {height, width}, .half_pixel_centers = true});
    }
    const Filter cubic_or_lanczos = interp == Method::cubic ? Filter::cubic : Filter::lanczos;
    const Filter filter = interp == Method::area ? Filter::area : cubic_or_lanczos;
    const Symbol real = bytes ? as(DType::float32, images) : core::widen(images);
    const Symbol resized = resize_axis(resize_axis(real, axis, height, filter), axis + 1, width, filter);
    return as(images.dtype(), bytes ? clip(resized + 0.5, 0, 255) : resized);
  }
};

struct CropImage {
  static constexpr std::string_view name = "_image_crop",
                                    doc = "A region of (height, width, channels). Takes a batch too.";
  int64_t x = 0;
  int64_t y = 0;
  int64_t width = 1;
  int64_t height = 1;

  void fields(Fields& f) {
    f("x", x, "The region's first column.").required().between(0, largest_side);
    f("y", y, "Its first row.").required().between(0, largest_side);
    f("width", width, "Its width.").required().between(1, largest_side);
    f("height", height, "Its height.").required().between(1, largest_side);
  }
  void relate(const Rule& r) const {
    const std::vector<Dim> from = relate_images(r, any_dtype, {r.dim("height", height), r.dim("width", width)});
    r.when_known(from, [this](const Rule&, const Shape& plane) {
      require(y + height <= plane[0] && x + width <= plane[1], "{} pixels at {} do not fit in an image of {}",
              Shape{height, width}, Shape{y, x}, plane);
    });
  }
  Symbol expand(const Expansion& e) const {
    const int axis = e.input().rank() - 3;
    return slice_along(slice_along(e.input(), axis, y, height), axis + 1, x, width);
  }
};

template <bool rows>
struct Flip {
  static constexpr std::string_view name = rows ? "_image_flip_top_bottom" : "_image_flip_left_right";
  static constexpr std::string_view doc = rows ? "Reverses the rows of (height, width, channels), or of a batch."
                                               : "Reverses the columns of (height, width, channels), or of a batch.";

  static void relate(const Rule& r) {
    const std::vector<Dim> plane = r.dims(2);
    r.same_shape(relate_images(r, any_dtype, plane), plane);
  }
  static Symbol expand(const Expansion& e) {
    const int axis = e.input().rank() - (rows ? 3 : 2);
    const int64_t extent = e.input().shape()[axis];
    return slice_along(e.input(), axis, extent - 1, extent, -1);
  }
};

template <class... Definitions>
void add_with_numpy_names(Registry& ops) {
  (ops.add<Definitions>({fmt::format("_npx_{}", Definitions::name)}), ...);
}

}  // namespace

void add_preprocessing_ops(Registry& ops) {
  add_with_numpy_names<ToTensor, Normalize, ResizeImage, CropImage, Flip<false>, Flip<true>>(ops);
}

}  // namespace symgraph

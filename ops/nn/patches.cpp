// Operators on the windows of images.

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/nn/window.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

using core::reshape_to;

template <bool folds>
struct Columns {
  static constexpr std::string_view name = folds ? "col2im" : "im2col";
  static constexpr std::string_view doc =
      folds ? "The adjoint of im2col: each element is added to the place that it came from."
            : "The windows of (batch, channels, ...) as (batch, channels * kernel elements, windows).";
  Shape output_size;
  Shape kernel;
  Shape stride;
  Shape dilate;
  Shape pad;

  void fields(Fields& f) {
    if (folds)
      f("output_size", output_size, "The output's extents after the channels.")
          .required()
          .between(0, core::largest_window);
    core::kernel_fields(f, kernel, stride, dilate);
    f("pad", pad, "Zeros on both sides of each axis; empty means 0.").between(0, core::largest_window);
  }
  Window window() const { return core::make_window(kernel, stride, dilate, pad); }
  void relate(const Rule& r) const {
    const Window w = window();
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim channels = r.dim("channels");
    const std::vector<Dim> extents = r.dims(kernel.size());
    const std::vector<Dim> windows = core::count_windows(r, extents, w);
    const Pattern image{batch, channels, r.join(extents)};
    const Pattern columns{batch, channels * kernel.elements(), r.product(windows)};
    r.input("data", t, folds ? columns : image);
    r.output(t, folds ? image : columns);
    if (folds) r.same_shape(extents, output_size);
  }
  Symbol expand(const Expansion& e) const {
    const Shape& shape = e.output_type().shape;
    return folds ? core::fold(e.input(), window(), shape) : reshape_to(core::unfold(e.input(), window()), shape);
  }
};

struct Correlation {
  static constexpr std::string_view name = "Correlation",
                                    doc =
                                        "Compares each patch of data1 with those around it in data2, a channel for "
                                        "each displacement, as FlowNet does.";
  int64_t kernel_size = 1;
  int64_t max_displacement = 1;
  int64_t stride1 = 1;
  int64_t stride2 = 1;
  int64_t pad_size = 0;
  bool is_multiply = true;

  void fields(Fields& f) {
    f("kernel_size", kernel_size, "The odd side of a patch.").between(1, 1023);
    f("max_displacement", max_displacement, "The farthest shift along each axis.").between(0, 128);
    f("stride1", stride1, "The distance between patches.").between(1, core::largest_window);
    f("stride2", stride2, "The distance between shifts.").between(1, core::largest_window);
    f("pad_size", pad_size, "Zeros on all sides.").between(0, core::largest_window);
    f("is_multiply", is_multiply, "Average products, and not absolute differences.");
  }
  int64_t radius() const { return max_displacement / stride2; }
  void relate(const Rule& r) const {
    require(kernel_size % 2 == 1, "kernel_size must be odd, not {}", kernel_size);
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim height = r.dim("height");
    const Dim width = r.dim("width");
    const Pattern image{batch, r.dim("channels"), height, width};
    const auto patches = [&](Dim extent) {
      return r.windows(extent + 2 * pad_size, kernel_size + 2 * max_displacement, stride1);
    };
    r.input("data1", t, image);
    r.input("data2", t, image);
    r.output(t, {batch, (2 * radius() + 1) * (2 * radius() + 1), patches(height), patches(width)});
  }
  Symbol padded(Symbol x) const {
    for (const int axis : {2, 3}) x = core::embed_along(x, axis, x.shape()[axis] + 2 * pad_size, pad_size);
    return core::widen(x);
  }
  Symbol shifted(const Symbol& x, int axis, int64_t steps) const {
    return core::slice_along(x, axis, max_displacement + steps * stride2, x.shape()[axis] - 2 * max_displacement);
  }
  Symbol expand(const Expansion& e) const {
    const Symbol first = shifted(shifted(padded(e.input("data1")), 2, 0), 3, 0);
    const Symbol second = padded(e.input("data2"));
    std::vector<Symbol> planes;
    for (int64_t down = -radius(); down <= radius(); ++down) {
      for (int64_t across = -radius(); across <= radius(); ++across) {
        const Symbol other = shifted(shifted(second, 2, down), 3, across);
        planes.push_back(core::mean_over(is_multiply ? first * other : abs(first - other), {1}));
      }
    }
    const Window patch = core::make_window({kernel_size, kernel_size}, {stride1, stride1}, {}, {});
    const Symbol means = core::mean_over(core::unfold(concat(planes, 1), patch), {2});
    return reshape_to(core::as(e.input().dtype(), means), e.output_type().shape);
  }
};

}  // namespace

void add_patch_ops(Registry& ops) {
  ops.add<Columns<false>>();
  ops.add<Columns<true>>();
  ops.add<Correlation>();
}

}  // namespace symgraph

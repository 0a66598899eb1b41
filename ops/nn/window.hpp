#pragma once

// What convolution and pooling share.

#include <algorithm>

#include "symgraph/ops/core/core.hpp"

namespace symgraph::core {

/// Large enough for any real window, and small enough that products of two cannot overflow.
inline constexpr double largest_window = 1 << 30;

/// MXNet's `layout` attribute.
struct DataLayout {
  enum class Name : uint8_t { none, ncw, nchw, ncdhw, nwc, nhwc, ndhwc };
  Name layout = Name::none;

  void fields(Fields& f) {
    f("layout", layout, {"None", "NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"},
      "The order of the axes; None puts channels second.");
  }
  bool channels_last() const { return layout >= Name::nwc; }
  Pattern shape(Dim first, Dim channels, Dims spatial) const {
    return channels_last() ? Pattern{first, spatial, channels} : Pattern{first, channels, spatial};
  }
  Symbol to_channels_first(const Symbol& x) const { return channels_last() ? move_axis(x, x.rank() - 1, 1) : x; }
  Shape to_channels_first(Shape shape) const {
    if (channels_last()) std::rotate(shape.begin() + 1, shape.end() - 1, shape.end());
    return shape;
  }
  Symbol from_channels_first(const Symbol& x) const { return channels_last() ? move_axis(x, 1, x.rank() - 1) : x; }
};

/// Checks the lists against the kernel's length, and fills in those that are empty.
Window make_window(const Shape& kernel, const Shape& stride, const Shape& dilate, const Shape& pad);

/// The kernel's extent along an axis, gaps included.
inline int64_t span(const Window& window, size_t axis) { return window.dilate[axis] * (window.kernel[axis] - 1) + 1; }

/// How many windows fit along each of these axes, padding included; rounded up if the last may stick out.
std::vector<Dim> count_windows(const Rule& r, const std::vector<Dim>& extents, const Window& window,
                               bool round_up = false);

/// The attributes that MXNet's convolutions begin with.
void kernel_fields(Fields& f, std::vector<int64_t>& kernel, std::vector<int64_t>& stride, std::vector<int64_t>& dilate);
/// Those of an internal operator, whose window is complete.
void window_fields(Fields& f, Window& window);

/// The windows of (N, C, ...) side by side, as (N, C, kernel elements, windows). Padding reads as `fill`.
Symbol unfold(const Symbol& data, const Window& window, double fill = 0);
/// The adjoint: each element of `columns` is added to the place that it came from in a tensor of that shape.
Symbol fold(const Symbol& columns, const Window& window, const Shape& shape);

}  // namespace symgraph::core

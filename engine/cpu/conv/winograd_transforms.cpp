#include "symgraph/engine/cpu/conv/winograd_transforms.hpp"

#include <array>

#include "symgraph/engine/cpu/highway_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "symgraph/engine/cpu/conv/winograd_transforms.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "symgraph/engine/cpu/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace symgraph::host::HWY_NAMESPACE {
namespace {

using V = Vector;

// The polynomials are evaluated at 0, a, -a, b, -b and infinity. These values round less than the usual 1 and 2.
constexpr float a = 0.625F;
constexpr float b = 1.5F;
constexpr float aa = a * a;
constexpr float bb = b * b;
// The denominators of Lagrange's polynomials.
constexpr float at_0 = 1 / (aa * bb);
constexpr float at_a = 1 / (2 * aa * (aa - bb));
constexpr float at_b = 1 / (2 * bb * (bb - aa));

HWY_INLINE V times(float factor, V x) { return hn::Mul(hn::Set(Tag(), factor), x); }
HWY_INLINE V times_plus(float factor, V x, V y) { return hn::MulAdd(hn::Set(Tag(), factor), x, y); }

/// Sets the points at p and -p to even + p * odd and even - p * odd.
HWY_INLINE void mirror(float p, V even, V odd, V* points) {
  points[0] = times_plus(p, odd, even);
  points[1] = times_plus(-p, odd, even);
}

// Each transform of one axis, from `inputs` values to `outputs`.

struct FromData {
  static constexpr int inputs = 6, outputs = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = times_plus(aa * bb, x[0], times_plus(-aa - bb, x[2], x[4]));
    mirror(a, times_plus(-bb, x[2], x[4]), times_plus(-bb, x[1], x[3]), y + 1);
    mirror(b, times_plus(-aa, x[2], x[4]), times_plus(-aa, x[1], x[3]), y + 3);
    y[5] = times_plus(aa * bb, x[1], times_plus(-aa - bb, x[3], x[5]));
  }
};

struct ToOutput {
  static constexpr int inputs = 6, outputs = 4;
  static HWY_INLINE void apply(const V* x, V* y) {
    const V even_a = hn::Add(x[1], x[2]);
    const V odd_a = hn::Sub(x[1], x[2]);
    const V even_b = hn::Add(x[3], x[4]);
    const V odd_b = hn::Sub(x[3], x[4]);
    y[0] = hn::Add(x[0], hn::Add(even_a, even_b));
    y[1] = times_plus(a, odd_a, times(b, odd_b));
    y[2] = times_plus(aa, even_a, times(bb, even_b));
    y[3] = times_plus(aa * a, odd_a, times_plus(bb * b, odd_b, x[5]));
  }
};

struct FromOutput {
  static constexpr int inputs = 4, outputs = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = x[0];
    mirror(a, times_plus(aa, x[2], x[0]), times_plus(aa, x[3], x[1]), y + 1);
    mirror(b, times_plus(bb, x[2], x[0]), times_plus(bb, x[3], x[1]), y + 3);
    y[5] = x[3];
  }
};

struct FromFilter {
  static constexpr int inputs = 3, outputs = 6;
  static HWY_INLINE void apply(const V* x, V* y) {
    y[0] = times(at_0, x[0]);
    mirror(a * at_a, times(at_a, times_plus(aa, x[2], x[0])), x[1], y + 1);
    mirror(b * at_b, times(at_b, times_plus(bb, x[2], x[0])), x[1], y + 3);
    y[5] = x[2];
  }
};

struct ToFilter {
  static constexpr int inputs = 6, outputs = 3;
  static HWY_INLINE void apply(const V* x, V* y) {
    const V even_a = times(at_a, hn::Add(x[1], x[2]));
    const V even_b = times(at_b, hn::Add(x[3], x[4]));
    y[0] = times_plus(at_0, x[0], hn::Add(even_a, even_b));
    y[1] = times_plus(a * at_a, hn::Sub(x[1], x[2]), times(b * at_b, hn::Sub(x[3], x[4])));
    y[2] = times_plus(aa, even_a, times_plus(bb, even_b, x[5]));
  }
};

/// The rows of channels of a square, each of which may be absent.
template <int side>
struct Square {
  std::array<const float*, size_t{side} * side> rows;

  HWY_INLINE V load(int i, int64_t channel) const {
    return rows[i] != nullptr ? hn::LoadU(Tag(), rows[i] + channel) : hn::Zero(Tag());
  }
};

/// Rows of channels at even steps.
struct Strided {
  Points rows;

  HWY_INLINE V load(int i, int64_t channel) const { return hn::LoadU(Tag(), rows.first + i * rows.stride + channel); }
  template <int side>
  HWY_INLINE void store(const V (&line)[side], int row, int64_t channel) const {
    SYMGRAPH_UNROLLED for (int i = 0; i < side; ++i) {
      hn::StoreU(line[i], Tag(), rows.first + (row * side + i) * rows.stride + channel);
    }
  }
};

struct Emitted {
  const EpilogueArgs& epilogue;
  OutputTile tile;

  HWY_INLINE void store(const V (&line)[winograd_tile], int row, int64_t channel) const {
    if (row >= tile.height) return;
    const int64_t first = tile.pixel + row * tile.image_width;
    if (tile.width == winograd_tile) {
      V x[winograd_tile][1]{{line[0]}, {line[1]}, {line[2]}, {line[3]}};
      emit(epilogue, x, first, 1, tile.channel + channel);
      return;
    }
    for (int64_t i = 0; i < tile.width; ++i) {
      V x[1][1]{{i == 0 ? line[0] : i == 1 ? line[1] : line[2]}};
      emit(epilogue, x, first + i, 1, tile.channel + channel);
    }
  }
};

template <int side>
HWY_INLINE Square<side> pixels_of(const Patch& patch) {
  Square<side> square;
  for (int i = 0; i < side * side; ++i) {
    const int64_t y = patch.top + i / side;
    const int64_t x = patch.left + i % side;
    const bool inside = y >= 0 && y < patch.height && x >= 0 && x < patch.width;
    square.rows[i] = inside ? patch.image + (y * patch.width + x) * patch.pixel_stride : nullptr;
  }
  return square;
}

/// Transforms the columns and then the rows, for each vector of channels.
template <class Axis, class From, class To>
HWY_INLINE void transform(const From& from, const To& to, int64_t channels) {
  for (int64_t channel = 0; channel < channels; channel += lanes) {
    V half[Axis::outputs][Axis::inputs];
    V x[Axis::inputs];
    V y[Axis::outputs];
    HWY_UNROLL(6)
    for (int column = 0; column < Axis::inputs; ++column) {
      HWY_UNROLL(6)
      for (int i = 0; i < Axis::inputs; ++i) x[i] = from.load(i * Axis::inputs + column, channel);
      Axis::apply(x, y);
      HWY_UNROLL(6)
      for (int i = 0; i < Axis::outputs; ++i) half[i][column] = y[i];
    }
    HWY_UNROLL(6)
    for (int row = 0; row < Axis::outputs; ++row) {
      Axis::apply(half[row], y);
      to.store(y, row, channel);
    }
  }
}

void from_data(const Patch& patch, Points points, int64_t channels) {
  transform<FromData>(pixels_of<6>(patch), Strided{points}, channels);
}

void to_output(Points points, const EpilogueArgs& epilogue, const OutputTile& tile, int64_t channels) {
  transform<ToOutput>(Strided{points}, Emitted{epilogue, tile}, channels);
}

void from_filter(const float* taps, int64_t tap_stride, Points points, int64_t channels) {
  transform<FromFilter>(Strided{{const_cast<float*>(taps), tap_stride}}, Strided{points}, channels);
}

void from_output(const Patch& patch, Points points, int64_t channels) {
  transform<FromOutput>(pixels_of<4>(patch), Strided{points}, channels);
}

void to_filter(Points points, float* taps, int64_t tap_stride, int64_t channels) {
  transform<ToFilter>(Strided{points}, Strided{{taps, tap_stride}}, channels);
}

WinogradTransforms make_winograd_transforms() {
  return {&from_data, &to_output, &from_filter, &from_output, &to_filter};
}

}  // namespace
}  // namespace symgraph::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace symgraph::host {

HWY_EXPORT(make_winograd_transforms);

const WinogradTransforms& winograd_transforms() {
  static const WinogradTransforms transforms = SYMGRAPH_DISPATCH(make_winograd_transforms)();
  return transforms;
}

}  // namespace symgraph::host
#endif

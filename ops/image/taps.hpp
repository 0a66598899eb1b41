#pragma once

// Resampling, where each new entry is a weighted sum of a few old ones.

#include "symgraph/ops/core/core.hpp"

namespace symgraph::core {

/// The longest side that an attribute may ask for. The product of two is exact in float64.
inline constexpr double largest_side = 1 << 24;

/// Both are (batch or 1, taps, points). An int64 index that is out of range, as -1 is, adds nothing.
struct Taps {
  Symbol indices;
  Symbol weights;
};

/// From (batch, extent, inner) in a compute type to (batch, points, inner): the weighted sums of the indexed rows.
Symbol sum_taps(const Symbol& x, const Taps& taps);

enum class Filter : uint8_t {
  /// The plain mean of the entries that a new one overlaps.
  mean,
  /// Their mean weighted by the overlap.
  area,
  /// Linear interpolation with whole weights that add up to 2048.
  fixed_point_linear,
  cubic,
  lanczos,
};

/// The taps that resize an axis with its outer edges aligned. The weights are float64.
Taps resizing_taps(Filter filter, int64_t from, int64_t to);

/// Resizes one axis of a tensor in a compute type.
Symbol resize_axis(const Symbol& x, int axis, int64_t extent, Filter filter);

}  // namespace symgraph::core

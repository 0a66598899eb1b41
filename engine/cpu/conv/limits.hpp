#pragma once

// The sizes up to which the CPU has kernels. oneDNN counts in `int`, and preparing a kernel takes time and memory that
// no plan accounts for. What lies beyond is declined, and its expansion runs.

#include <algorithm>
#include <cstdint>

#include "symgraph/engine/ir/backend.hpp"

namespace symgraph::host {

inline bool has_short_axes(const Shape& shape) { return std::ranges::max(shape) <= INT32_MAX; }

/// oneDNN writes code for each element of a window's row, and its scratch memory grows with the square of the stride.
inline bool is_within_limits(const Window& window, const Shape& data, const Shape& output) {
  constexpr int64_t longest_stride = 1 << 10;
  constexpr int64_t longest_side = 1 << 16;
  constexpr int64_t farthest = 1 << 20;
  constexpr int64_t most_elements = 1 << 20;
  for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
    const int64_t reach =
        std::max({window.kernel[axis] * window.dilate[axis], window.pad_begin[axis], window.pad_end[axis]});
    if (window.stride[axis] > longest_stride || window.kernel[axis] > longest_side || reach > farthest) return false;
  }
  return window.kernel.elements() <= most_elements && has_short_axes(data) && has_short_axes(output);
}

inline bool is_within_limits(const ConvolutionSpec& spec) {
  return is_within_limits(spec.window, spec.data, spec.output);
}

/// In pooling it writes that code again for each window that touches the padding.
inline bool is_within_limits(const PoolingSpec& spec, const Shape& data) {
  constexpr int64_t most_code = 1 << 19;
  const Window& window = spec.window;
  return is_within_limits(window, data, spec.output) &&
         window.kernel.back() * std::max(window.pad_begin.back(), window.pad_end.back()) <= most_code;
}

}  // namespace symgraph::host

#pragma once

#include <optional>
#include <vector>

#include "symgraph/engine/shape.hpp"

namespace symgraph {

/// Axes from the outermost in memory to the innermost.
using AxisOrder = std::vector<int>;

AxisOrder row_major(int rank);
/// NHWC, for axes that are named NCHW.
AxisOrder channels_last(int rank);
/// The permutation that undoes `order`.
AxisOrder inverse(const AxisOrder& order);

/// A tensor of a plan: a strided window on a buffer that has no address yet. Transposing, slicing and broadcasting
/// only change the window. Offsets and strides count elements.
struct View {
  /// In place of a buffer: each element is its own offset.
  static constexpr int positions = -1;

  int buffer = positions;
  DType dtype = DType::int64;
  Shape shape;
  /// 0 on axes of extent 1, so that equal windows compare equal.
  std::vector<int64_t> strides;
  int64_t offset = 0;

  static View dense(int buffer, DType dtype, const Shape& shape, const AxisOrder& order);
  /// The row-major position of each element of a shape.
  static View position(const Shape& shape) { return dense(positions, DType::int64, shape, row_major(shape.rank())); }

  int rank() const { return shape.rank(); }
  int64_t elements() const { return shape.elements(); }
  /// The elements that differ in memory: broadcast axes count once.
  int64_t distinct_elements() const;

  /// The axes by falling stride.
  AxisOrder order() const;
  bool is_dense(const AxisOrder& order) const;
  bool is_row_major() const { return is_dense(row_major(rank())); }

  View transposed(const AxisOrder& axes) const;
  /// With the last two axes swapped.
  View transposed() const;
  View broadcast(const Shape& to) const;
  View sliced(int axis, int64_t begin, int64_t count, int64_t step = 1) const;
  /// Absent if no strides can give that shape.
  std::optional<View> reshaped(const Shape& to) const;

  bool operator==(const View&) const = default;
};

/// NumPy's rule.
Shape broadcast_shapes(const Shape& a, const Shape& b);

std::string to_string(const View& view);

}  // namespace symgraph

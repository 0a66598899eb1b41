#include "symgraph/engine/ir/view.hpp"

#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {

AxisOrder row_major(int rank) {
  AxisOrder order(rank);
  std::iota(order.begin(), order.end(), 0);
  return order;
}

AxisOrder channels_last(int rank) {
  AxisOrder order = row_major(rank);
  if (rank > 2) std::rotate(order.begin() + 1, order.begin() + 2, order.end());
  return order;
}

AxisOrder inverse(const AxisOrder& order) {
  AxisOrder result(order.size());
  for (size_t i = 0; i < order.size(); ++i) result[order[i]] = static_cast<int>(i);
  return result;
}

View View::dense(int buffer, DType dtype, const Shape& shape, const AxisOrder& order) {
  View view{buffer, dtype, shape, std::vector<int64_t>(shape.size())};
  int64_t stride = 1;
  for (auto axis = order.rbegin(); axis != order.rend(); ++axis) {
    view.strides[*axis] = shape[*axis] == 1 ? 0 : stride;
    stride *= shape[*axis];
  }
  return view;
}

int64_t View::distinct_elements() const {
  int64_t count = 1;
  for (int axis = 0; axis < rank(); ++axis) count *= strides[axis] != 0 || shape[axis] == 0 ? shape[axis] : 1;
  return count;
}

AxisOrder View::order() const {
  // Axes without a stride keep their places, and the others are sorted around them.
  AxisOrder order = row_major(rank());
  AxisOrder moving;
  std::ranges::copy_if(order, std::back_inserter(moving), [&](int axis) { return strides[axis] != 0; });
  std::ranges::stable_sort(moving, [&](int a, int b) { return std::abs(strides[a]) > std::abs(strides[b]); });
  auto next = moving.begin();
  for (int& axis : order) {
    if (strides[axis] != 0) axis = *next++;
  }
  return order;
}

bool View::is_dense(const AxisOrder& order) const {
  return elements() == 0 || strides == dense(buffer, dtype, shape, order).strides;
}

View View::transposed(const AxisOrder& axes) const {
  View view = *this;
  for (int axis = 0; axis < rank(); ++axis) {
    view.shape[axis] = shape[axes[axis]];
    view.strides[axis] = strides[axes[axis]];
  }
  return view;
}

View View::transposed() const {
  AxisOrder axes = row_major(rank());
  std::swap(axes[rank() - 2], axes[rank() - 1]);
  return transposed(axes);
}

View View::broadcast(const Shape& to) const {
  require(broadcast_shapes(shape, to) == to, "cannot broadcast {} to {}", shape, to);
  View view{buffer, dtype, to, std::vector<int64_t>(to.size()), offset};
  std::ranges::copy_backward(strides, view.strides.end());
  return view;
}

View View::sliced(int axis, int64_t begin, int64_t count, int64_t step) const {
  View view = *this;
  if (count > 0) view.offset += begin * strides[axis];
  view.shape[axis] = count;
  view.strides[axis] = count <= 1 ? 0 : strides[axis] * step;
  return view;
}

std::optional<View> View::reshaped(const Shape& to) const {
  require(to.elements() == elements(), "cannot reshape {} to {}", shape, to);
  if (elements() == 0) return dense(buffer, dtype, to, row_major(to.rank()));
  View view{buffer, dtype, to, std::vector<int64_t>(to.size()), offset};
  // From the innermost axis out, each new axis takes its elements from a run of evenly spaced old ones.
  int source = rank();
  int64_t run = 1;
  int64_t stride = 0;
  for (int axis = to.rank() - 1; axis >= 0; --axis) {
    if (to[axis] == 1) continue;
    while (run % to[axis] != 0) {
      if (shape[--source] == 1) continue;
      if (run == 1) stride = strides[source];
      if (strides[source] != stride * run) return std::nullopt;
      run *= shape[source];
    }
    view.strides[axis] = stride;
    stride *= to[axis];
    run /= to[axis];
  }
  return view;
}

Shape broadcast_shapes(const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  const Shape& shorter = a.rank() >= b.rank() ? b : a;
  auto extent = result.end() - shorter.rank();
  for (const int64_t other : shorter) {
    require(*extent == other || *extent == 1 || other == 1, "the shapes {} and {} do not broadcast", a, b);
    if (*extent == 1) *extent = other;
    ++extent;
  }
  return result;
}

std::string to_string(const View& view) {
  return fmt::format("{}+{} by ({})", TensorType{view.shape, view.dtype}, view.offset, fmt::join(view.strides, ", "));
}

}  // namespace symgraph

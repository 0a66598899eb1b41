#pragma once

// Plain loops over boxes, which the references of the detection operators share.

#include <algorithm>
#include <array>
#include <numeric>

#include "tests/ops/samples.hpp"

namespace testing {

using Box = std::array<double, 4>;

inline Box box_at(const Array& x, int64_t first) {
  return {x.values[first], x.values[first + 1], x.values[first + 2], x.values[first + 3]};
}

inline Box corners_of(const Box& c) { return {c[0] - c[2] / 2, c[1] - c[3] / 2, c[0] + c[2] / 2, c[1] + c[3] / 2}; }
inline Box center_of(const Box& b) { return {(b[0] + b[2]) / 2, (b[1] + b[3]) / 2, b[2] - b[0], b[3] - b[1]}; }

inline double iou(const Box& a, const Box& b) {
  const double width = std::min(a[2], b[2]) - std::max(a[0], b[0]);
  const double height = std::min(a[3], b[3]) - std::max(a[1], b[1]);
  if (width <= 0 || height <= 0) return 0;
  return width * height / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - width * height);
}

/// Both are corner boxes.
inline Box offsets_of(const Box& box, const Box& anchor) {
  const Box g = center_of(box);
  const Box a = center_of(anchor);
  return {(g[0] - a[0]) / a[2], (g[1] - a[1]) / a[3], std::log(g[2] / a[2]), std::log(g[3] / a[3])};
}

inline Box moved(const Box& anchor, const Box& offsets) {
  const Box a = center_of(anchor);
  return corners_of(
      {a[0] + offsets[0] * a[2], a[1] + offsets[1] * a[3], a[2] * std::exp(offsets[2]), a[3] * std::exp(offsets[3])});
}

/// The numbers below `count` by falling score; ties keep their order.
inline Index by_score(int64_t count, const std::function<double(int64_t)>& score) {
  Index order(count);
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), score);
  return order;
}

/// The candidates that no earlier survivor suppresses, by trying every pair.
inline Index survivors_of(const Index& candidates, const std::function<bool(int64_t, int64_t)>& suppresses) {
  Index kept;
  for (const int64_t candidate : candidates) {
    if (std::ranges::none_of(kept, [&](int64_t earlier) { return suppresses(earlier, candidate); }))
      kept.push_back(candidate);
  }
  return kept;
}

/// Rows that end in a corner box around the unit square. Before it come a class from -1 to 2 and a score, if they fit.
inline sg::Tensor random_boxes(const sg::Shape& shape, double smallest = 0.2, double largest = 0.6) {
  Array rows = Array::of(random(shape, 0, 1));
  const int64_t width = shape.back();
  for (int64_t first = 0; first < shape.elements(); first += width) {
    const auto side = [&](double fraction) { return smallest * std::pow(largest / smallest, fraction); };
    const Box drawn = box_at(rows, first + width - 4);
    std::ranges::copy(corners_of({drawn[0], drawn[1], side(drawn[2]), side(drawn[3])}),
                      &rows.values[first + width - 4]);
    if (width > 4) rows.values[first] = std::floor(4 * rows.values[first]) - 1;
  }
  return tensor(shape, rows.values);
}

inline Expected zero_gradients(const Arrays& inputs) {
  Arrays zeros;
  for (const Array& input : inputs) zeros.push_back(map(input, [](double) { return 0; }));
  return zeros;
}

}  // namespace testing

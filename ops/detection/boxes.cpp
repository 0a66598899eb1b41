#include "symgraph/ops/detection/boxes.hpp"

#include "symgraph/ops/shape.hpp"

namespace symgraph::detection {

Field& format_field(Fields& f, std::string_view name, BoxFormat& format, std::string_view doc) {
  return f(name, format, {"corner", "center"}, doc);
}

void require_entries(std::string_view attribute, size_t entries, size_t expected) {
  require(entries == expected, "{} must have {} entries, not {}", attribute, expected, entries);
}

Symbol keep_or(const Symbol& condition, const Symbol& x, double otherwise) {
  return core::select(condition, x, core::full({}, otherwise, x.dtype()));
}

Symbol with_axis(const Symbol& x, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.begin() + normalize_axis(axis, shape.size() + 1), 1);
  return core::reshape_to(x, shape);
}

Symbol as_batch(const Symbol& x) {
  const int rows = x.rank() - 2;
  return core::reshape_to(x, {x.shape().sub(0, rows).elements(), x.shape()[rows], x.shape().back()});
}

Symbol as_output(const Expansion& e, const Symbol& x, size_t index) {
  return core::reshape_to(core::as(e.output_type(index).dtype, x), e.output_type(index).shape);
}

Symbol take_rows(const Symbol& x, const Symbol& indices) { return core::gather(x, with_axis(indices, -1), 1); }

Symbol column(const Symbol& x, int64_t index) {
  const int last = x.rank() - 1;
  return core::reshape_to(core::slice_along(x, last, index, 1), x.shape().sub(0, last));
}

Boxes columns(const Symbol& x, int64_t first) {
  return {column(x, first), column(x, first + 1), column(x, first + 2), column(x, first + 3)};
}

Symbol stack_columns(const std::vector<Symbol>& parts) {
  Shape shape;
  for (const Symbol& part : parts) shape = broadcast_shapes(shape, part.shape());
  std::vector<Symbol> whole;
  for (const Symbol& part : parts) whole.push_back(with_axis(core::broadcast_to(part, shape), -1));
  return concat(whole, -1);
}

Boxes to_corner(const Boxes& center) {
  const auto& [x, y, width, height] = center;
  return {x - width * 0.5, y - height * 0.5, x + width * 0.5, y + height * 0.5};
}

Boxes to_center(const Boxes& corner) {
  const auto& [x1, y1, x2, y2] = corner;
  return {(x1 + x2) * 0.5, (y1 + y2) * 0.5, x2 - x1, y2 - y1};
}

Boxes reformat(const Boxes& boxes, BoxFormat from, BoxFormat to) {
  if (from == to) return boxes;
  return to == BoxFormat::corner ? to_corner(boxes) : to_center(boxes);
}

Boxes clip_to_unit(Boxes corner) {
  for (Symbol& coordinate : corner) coordinate = clip(coordinate, 0, 1);
  return corner;
}

Symbol intersection_over_union(const Boxes& a, const Boxes& b) {
  const auto shared = [&](int axis) { return relu(minimum(a[axis + 2], b[axis + 2]) - maximum(a[axis], b[axis])); };
  const auto area = [](const Boxes& box) { return (box[2] - box[0]) * (box[3] - box[1]); };
  const Symbol intersection = shared(0) * shared(1);
  return core::masked(greater(intersection, 0), intersection / (area(a) + area(b) - intersection));
}

Boxes offsets_from(const Boxes& anchors, const Boxes& boxes) {
  const auto& [x, y, width, height] = anchors;
  return {(boxes[0] - x) / width, (boxes[1] - y) / height, log(boxes[2] / width), log(boxes[3] / height)};
}

Boxes apply_offsets(const Boxes& anchors, const Boxes& offsets) {
  const auto& [x, y, width, height] = anchors;
  return {x + offsets[0] * width, y + offsets[1] * height, exp(offsets[2]) * width, exp(offsets[3]) * height};
}

}  // namespace symgraph::detection

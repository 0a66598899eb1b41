// Ranking, and operators whose results are as long as the data makes them. What follows from such a length has no type
// yet, so it is built of forms.

#include "symgraph/ops/search.hpp"
#include "symgraph/ops/detection/greedy.hpp"
#include "symgraph/ops/onnx/definition.hpp"
#include "symgraph/ops/reduce.hpp"

namespace symgraph::onnx {
namespace {

void relate_top(R r) {
  Axes axes = r.axes(0);
  const Elements k = r.argument("k").value_or(Elements(1));
  require(k.size() == 1, "k must be one number");
  axes[r.axis(axes.size())] = r.extent(k[0]);
  r.output(axes);
  r.output(DType::int64, axes, 1);
}

Results top(C c) {
  const int axis = c.axis(c[0].rank());
  const Symbol indices = core::sorted_indices(c[0], axis, c.flag("largest"), c.shape()[axis]);
  return {gather(c[0], indices, axis), indices};
}

/// The entries of an axis for which a vector is not zero.
Symbol chosen(const Symbol& x, const Symbol& is_chosen, int64_t axis = 0) {
  return apply_form("Gather", {x, nonzero(is_chosen, 1)}, {{"axis", axis}});
}

/// Without an axis, all elements make one.
std::pair<Symbol, int> along_given_axis(C c) {
  return c.has("axis") ? std::pair(c[0], c.axis(c[0].rank())) : std::pair(merged(c[0], 0, c[0].rank()), 0);
}

Results compressed(C c) {
  const auto [x, axis] = along_given_axis(c);
  return chosen(x, c.input(1, 1), axis);
}

Results coordinates_of_nonzero(C c) {
  return apply_form("Transpose", {argwhere(c[0].rank() == 0 ? reshape_to(c[0], {1}) : c[0])});
}

void relate_nonzero(R r) {
  r.output(DType::int64, {std::max<int64_t>(std::ssize(r.axes(0)), 1), r.rule.run_time_dim()});
}

/// A stable sort by each column, from the last, makes runs of equal rows. Each is headed by its first appearance.
Results distinct(C c) {
  constexpr int64_t most_columns = 4096;
  const auto [x, axis] = along_given_axis(c);
  const Symbol rows = merged(move_axis(stop_gradient(x), axis, 0), 1, x.rank());
  const int64_t count = rows.shape()[0];
  require(rows.shape()[1] <= most_columns, "the slices must have {} elements at most", most_columns);
  const Symbol step = positions({count});
  Symbol order = step;
  for (int64_t column = rows.shape()[1]; column-- > 0;) {
    const Symbol keys = gather(reshape_to(slice_along(rows, 1, column, 1), {count}), order, 0);
    order = gather(order, core::sorted_indices(keys, 0, false, count), 0);
  }
  const auto row_at = [&](const Symbol& index) { return gather(rows, along_axis(index, 0, 2), 0); };
  const auto placed = [&](const Symbol& values, const Symbol& at) { return core::scatter_add(values, at, 0, count); };
  const Symbol changes = sum_over(as(DType::int64, not_equal(row_at(order), row_at(gather(order, step - 1, 0)))), {1});
  const Symbol is_head = logical_or(reshape_to(changes, {count}), equal(step, 0));
  const Symbol run = cumsum(is_head) - 1;
  const Symbol sizes = gather(placed(full({count}, 1, DType::int64), run), run, 0);
  if (c.flag("sorted")) {
    const Symbol first = chosen(order, is_head);
    return {apply_form("Gather", {x, first}, {{"axis", axis}}), first, placed(run, order), chosen(sizes, is_head)};
  }
  const Symbol is_first = placed(is_head, order);
  const Symbol number_of_run = placed(is_head * gather(cumsum(is_first) - 1, order, 0), run);
  return {chosen(x, is_first, axis), chosen(step, is_first), placed(gather(number_of_run, run, 0), order),
          chosen(placed(sizes, order), is_first)};
}

Results surviving_boxes(C c) {
  using namespace detection;
  const Shape shape = c.input(1, 3).shape();
  require(c.input(0, 3).shape() == Shape{shape[0], shape[2], 4}, "the boxes {} do not fit the scores {}", c[0].shape(),
          shape);
  const Shape most = c.unbounded_integers("max_output_boxes_per_class");
  const int64_t limit = std::clamp<int64_t>(most.empty() ? 0 : most[0], 0, shape[2]);
  const Symbol scores = merged(stop_gradient(c.floats(1)), 0, 2);
  if (limit == 0 || shape.elements() == 0) return full({0, 3}, 0, DType::int64);

  const Boxes given =
      columns(merged(broadcast_to(with_axis(stop_gradient(c.floats(0)), 1), {shape[0], shape[1], shape[2], 4}), 0, 2));
  const auto [y1, x1, y2, x2] = c.flag("center_point_box") ? to_corner(given) : given;
  const Symbol is_eligible =
      c.has("score_threshold") ? greater(scores, c.real("score_threshold")) : core::full_like(scores, 1);
  const Symbol kept = suppress_boxes({minimum(x1, x2), minimum(y1, y2), maximum(x1, x2), maximum(y1, y2)}, {},
                                     rank_candidates(scores, is_eligible, shape[2]),
                                     c.has("iou_threshold") ? c.real("iou_threshold") : 0, limit);
  const Symbol boxes = reshape_to(kept, {shape[0], shape[1], limit});
  const Symbol rows = stack_columns(std::vector{counting(shape[0], 0, 3), counting(shape[1], 1, 3), boxes});
  return chosen(merged(rows, 0, 3), merged(greater_equal(boxes, 0), 0, 3));
}

}  // namespace

std::span<const Form> search_forms() {
  static constexpr auto forms = std::to_array<Form>({
      {"TopK X k:ints | axis:int=-1 largest:int=1 sorted:int=1 | Values Indices", top, relate_top},
      {"NonZero X | | Y", coordinates_of_nonzero, relate_nonzero},
      {"Compress input condition | axis:int | output", compressed},
      {"Unique X | axis:int sorted:int=1 | Y indices inverse_indices counts", distinct},
      {"NonMaxSuppression boxes scores max_output_boxes_per_class:int? iou_threshold:real? score_threshold:real? | "
       "center_point_box:int=0 | selected_indices",
       surviving_boxes},
  });
  return forms;
}

}  // namespace symgraph::onnx

// Gathering and scattering.

#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

void relate_gather(R r) {
  Axes axes = r.axes(0);
  const Axes indices = r.axes(1);
  axes.insert(axes.erase(axes.begin() + r.axis(axes.size())), indices.begin(), indices.end());
  r.output(axes);
}

Elements fold_gather(R r, const Shape& /*shape*/) {
  const Contents data = r.contents(0);
  if (data.shape.rank() != 1) return {};
  Elements picked;
  for (const Element& index : r.contents(1).elements) {
    const bool is_valid = index.number >= -data.shape[0] && index.number < data.shape[0];
    picked.push_back(is_valid ? data.elements[(static_cast<int64_t>(*index.number) + data.shape[0]) % data.shape[0]]
                              : Element());
  }
  return picked;
}

Results gathered(C c) {
  const Symbol x = c[0];
  const int axis = c.axis(x.rank());
  const double extent = real(x.shape()[axis]);
  if (const std::optional<double> index = c.number(1); index >= -extent && index < extent)
    return slice_along(x, axis, static_cast<int64_t>(*index < 0 ? *index + extent : *index), 1);
  return gather(x, along_axis(valid_index(c[1], x.shape()[axis]), axis, x.rank()), axis);
}

void require_elements_fit(const Symbol& data, const Symbol& indices, int axis) {
  require(indices.rank() == data.rank(), "the indices must have as many axes as the data");
  for (const int other : core::axes_except(axis, data.rank()))
    require(indices.shape()[other] <= data.shape()[other], "indices of shape {} reach beyond the shape {}",
            indices.shape(), data.shape());
}

Results gathered_elements(C c) {
  Symbol x = c[0];
  const int axis = c.axis(x.rank());
  require_elements_fit(x, c[1], axis);
  for (const int other : core::axes_except(axis, x.rank())) x = slice_along(x, other, 0, c.shape()[other]);
  return gather(x, valid_index(c[1], x.shape()[axis]), axis);
}

/// The row-major position, among the first axes of a shape, of each tuple along the last axis of `indices`. The first
/// `shared` axes of both are the same.
Symbol tuple_positions(const Symbol& indices, const Shape& shape, int shared) {
  const int last = indices.rank() - 1;
  require(shared + indices.shape()[last] <= shape.rank(), "indices of shape {} cannot index the shape {}",
          indices.shape(), shape);
  Shape each = indices.shape();
  each[last] = 1;
  Shape batches = shape.sub(0, shared);
  batches.resize(each.size(), 1);
  Symbol position = broadcast_to(positions(batches), each);
  for (int64_t i = 0; i < indices.shape()[last]; ++i)
    position = position * real(shape[shared + i]) + valid_index(slice_along(indices, last, i, 1), shape[shared + i]);
  return reshape_to(position, {each.elements(), 1});
}

/// As a matrix, with a row for each position in the first axes.
Symbol as_rows(const Symbol& x, int64_t axes) {
  const int cut = static_cast<int>(axes);
  return reshape_to(x, {x.shape().sub(0, cut).elements(), x.shape().sub(cut, x.rank()).elements()});
}

void relate_gather_tuples(R r) {
  const Axes data = r.axes(0);
  Axes axes = r.axes(1, at_least(1));
  const int64_t shared = r.integer("batch_dims", 0);
  require(shared < std::ssize(axes) && shared < std::ssize(data), "batch_dims must be less than both ranks");
  for (int64_t axis = 0; axis < shared; ++axis) r.rule.same(axes[axis], data[axis]);
  const Dims output = r.rule.dims();
  r.output(output);
  r.rule.when_known({axes.back()}, [=](const Rule& rule, const Shape& length) mutable {
    require(shared + length[0] <= std::ssize(data), "tuples of {} cannot index {} axes", length[0], data.size());
    axes.insert(axes.erase(axes.end() - 1), data.begin() + shared + length[0], data.end());
    rule.same_shape(output, axes);
  });
}

Results gathered_tuples(C c) {
  const auto shared = static_cast<int>(c.integer("batch_dims"));
  return gather(as_rows(c[0], shared + c[1].shape().back()), tuple_positions(c[1], c[0].shape(), shared), 0);
}

/// Combines each row of `updates` into the row of `data` at its position. Without a reduction the last one counts.
Symbol scattered(const Symbol& data, const Symbol& position, const Symbol& updates, int reduction) {
  constexpr std::array<Symbol (*)(const Operand&, const Operand&, Name), 5> combiners{nullptr, add, multiply, maximum,
                                                                                      minimum};
  const auto combine = combiners.at(reduction);
  const int64_t rows = data.shape()[0];
  const int64_t count = position.shape()[0];
  if (count == 0) return data;
  if (reduction == 1) return data + core::scatter_add(updates, position, 0, rows);
  // Sorting makes a run of the updates of each row, and the last of a run gets the total.
  const Symbol order = core::sorted_indices(position, 0, false, count);
  const Symbol target = gather(position + 1, order, 0);
  const Symbol step = positions({count, 1});
  Symbol totals = gather(updates, order, 0);
  for (int64_t reach = 1; combine != nullptr && reach < count; reach *= 2) {
    const Symbol earlier = step - real(reach);
    totals = select(equal(gather(target, earlier, 0), target), combine(gather(totals, earlier, 0), totals, {}), totals);
  }
  const Symbol is_last = not_equal(gather(target, step + 1, 0), target);
  const Symbol source = core::scatter_add((step + 1) * is_last, target - 1, 0, rows);
  const Symbol update = gather(totals, source - 1, 0);
  return select(source, combine != nullptr ? combine(data, update, {}) : update, data);
}

int reduction_of(C c) { return c.choice("reduction", {"none", "add", "mul", "max", "min"}); }

/// The row-major position in a shape of each index along one of its axes.
Symbol element_positions(const Symbol& index, const Shape& shape, int along) {
  Symbol position = scalar(0, DType::int64);
  for (int axis = 0; axis < shape.rank(); ++axis)
    position =
        position * real(shape[axis]) + (axis == along ? index : counting(index.shape()[axis], axis, shape.rank()));
  return as_rows(position, shape.rank());
}

Results scattered_elements(C c) {
  const int rank = c[0].rank();
  const int axis = c.axis(rank);
  require_elements_fit(c[0], c[1], axis);
  require(c[1].shape() == c[2].shape(), "the indices and the updates must have one shape");
  const Symbol position = element_positions(valid_index(c[1], c.shape()[axis]), c.shape(), axis);
  return scattered(as_rows(c[0], rank), position, as_rows(c[2], rank), reduction_of(c));
}

Results scattered_tuples(C c) {
  const Symbol position = tuple_positions(c.input(1, at_least(1)), c.shape(), 0);
  const Symbol rows = as_rows(c[0], c[1].shape().back());
  return scattered(rows, position, reshape_to(c[2], {position.shape()[0], rows.shape()[1]}), reduction_of(c));
}

/// Each entry of the cache reads the update that lands on it, if any does.
Results updated_cache(C c) {
  const int rank = c[0].rank();
  const int axis = c.axis(rank);
  Shape shape = c.input(1, rank).shape();
  const int64_t length = std::exchange(shape[axis], c.shape()[axis]);
  require(axis > 0 && shape == c.shape() && length <= shape[axis], "the update {} does not fit the cache",
          c[1].shape());
  const bool wraps = c.choice("mode", {"linear", "circular"}) == 1;
  Symbol source = counting(shape[axis], axis, rank);
  if (c.given(2)) {
    const Symbol first = wraps ? c.wide(2) : core::checked_index(c[2], shape[axis] - length + 1, "a write index");
    source = source - along_axis(first, 0, rank);
  }
  if (wraps) source = mod(source, real(shape[axis]));
  return select(greater_equal(source, 0) * less(source, real(length)), gather(c[1], source, axis), c[0]);
}

Results one_hot_of(C c) {
  Shape shape = c[0].shape();
  const int axis = c.axis(shape.size() + 1);
  require(c.real("depth") >= 0 && c.real("depth") <= 0x1p30, "depth cannot be {}", c.real("depth"));
  const auto depth = static_cast<int64_t>(c.real("depth"));
  shape.insert(shape.begin() + axis, 1);
  const Symbol index = reshape_to(as(DType::int64, c[0]), shape);
  const Symbol values = reshape_to(c[2], {2});
  return select(equal(index + less(index, 0) * real(depth), counting(depth, axis, shape.rank())),
                slice_along(values, 0, 1, 1), slice_along(values, 0, 0, 1));
}

/// The indices are positions in the tensor that was pooled, which `output_shape` extends at its ends.
Results unpooled(C c) {
  const Shape kernel = c.integers("kernel_shape", 1);
  Shape shape = c.input(0, kernel.rank() + 2).shape();
  const Shape strides = c.has("strides") ? c.integers("strides", 1) : Shape(kernel.size(), 1);
  const Shape pads = c.has("pads") ? c.integers("pads", 0) : Shape(2 * kernel.size(), 0);
  require(strides.size() == kernel.size() && pads.size() == 2 * kernel.size(),
          "strides and pads must fit kernel_shape");
  for (int axis = 0; axis < kernel.rank(); ++axis)
    shape[axis + 2] = Shape{shape[axis + 2], strides[axis]}.elements() - strides[axis] + kernel[axis] - pads[axis] -
                      pads[axis + kernel.rank()];
  const Shape wanted = c.has("output_shape") ? c.integers("output_shape", 0) : shape;
  require(wanted.size() == shape.size() && c[0].shape() == c[1].shape(),
          "output_shape and the indices must fit the data");
  const Symbol zeros = full({shape.elements(), 1}, 0, c[0].dtype());
  const Symbol position = as_rows(core::checked_index(c[1], shape.elements(), "an index"), shape.rank());
  Symbol result = reshape_to(scattered(zeros, position, as_rows(c[0], shape.rank()), 0), shape);
  for (int axis = 0; axis < shape.rank(); ++axis) result = core::embed_along(result, axis, wanted[axis], 0);
  return result;
}

}  // namespace

std::span<const Form> indexing_forms() {
  static constexpr auto forms = std::to_array<Form>({
      {"Gather data indices | axis:int=0 | output", gathered, relate_gather, fold_gather, true},
      {"GatherElements data indices | axis:int=0 | output", gathered_elements, [](R r) { r.output(r.shape(1)); },
       nullptr, true},
      {"GatherND data indices | batch_dims:int=0 | output", gathered_tuples, relate_gather_tuples, nullptr, true},
      {"ScatterElements data indices updates | axis:int=0 reduction:text=none | output", scattered_elements,
       like_first},
      {"ScatterND data indices updates | reduction:text=none | output", scattered_tuples, like_first},
      {"TensorScatter@24 past_cache update write_indices? | axis:int=-2 mode:text=linear | present_cache",
       updated_cache, like_first},
      {"OneHot indices depth:real values | axis:int=-1 | output", one_hot_of},
      {"MaxUnpool X I output_shape:ints? | kernel_shape:ints! pads:ints strides:ints | output", unpooled},
  });
  return forms;
}

}  // namespace symgraph::onnx

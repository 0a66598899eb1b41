// Operators that read shapes, or give the same elements other axes.

#include "symgraph/ops/axes.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

Results unchanged(C c) { return c[0]; }

void keeps_terms(const Settings& /*s*/, Traits& t) { t.keeps_terms = true; }

/// The axes that Shape gives.
std::pair<int, int> shape_range(const Settings& s, int rank) {
  const auto place = [&](std::string_view name) {
    const int64_t given = s.has(name) ? s.unbounded_integers(name)[0] : rank;
    return static_cast<int>(std::clamp<int64_t>(given < 0 ? given + rank : given, 0, rank));
  };
  return {place("start"), std::max(place("start"), place("end"))};
}

void relate_shape(R r) {
  const Axes axes = r.axes(0);
  const auto [first, last] = shape_range(r, static_cast<int>(axes.size()));
  r.output(DType::int64, {last - first});
  Elements extents;
  for (int axis = first; axis < last; ++axis) extents.push_back(r.element(axes[axis]));
  r.set_contents(0, extents);
}

Results shape_of(C c) {
  const auto [first, last] = shape_range(c, c.original(0).rank());
  return constant_tensor(Tensor::from<int64_t>({last - first}, c.original(0).shape().sub(first, last)));
}

void relate_size(R r) {
  r.output(DType::int64, Shape());
  r.set_contents(0, {r.element(r.rule.product(r.axes(0)))});
}

void relate_reshape(R r) {
  const std::optional<Elements> wanted = r.argument("shape");
  if (!wanted) return r.output(r.rule.dims());
  const Axes from = r.axes(0);
  require(std::ranges::count(*wanted, -1, &Element::number) <= 1, "only one extent of the shape can be -1");
  Axes to;
  for (const Element& entry : *wanted) {
    const bool copies = entry.number == 0 && !r.flag("allowzero");
    require(!copies || to.size() < from.size(), "a 0 in the shape copies axis {}, which the data lacks", to.size());
    to.push_back(copies ? from[to.size()] : entry.number == -1 ? r.rule.dim() : r.extent(entry));
  }
  r.output(to);
  const Dim count = r.rule.dim("the number of elements");
  r.rule.same(count, r.rule.product(from));
  r.rule.same(count, r.rule.product(to));
}

void relate_flatten(R r) {
  const Axes axes = r.axes(0);
  const auto cut = r.integer("axis") == std::ssize(axes) ? axes.end() : axes.begin() + r.axis(axes.size());
  r.output({r.rule.product({axes.begin(), cut}), r.rule.product({cut, axes.end()})});
}

void relate_squeeze(R r) {
  const Axes axes = r.axes(0);
  const Dims output = r.rule.dims();
  r.output(output);
  if (r.is_fed("axes")) return;
  if (!r.has("axes")) {
    return r.rule.when_known(axes, [output](const Rule& rule, Shape shape) {
      std::erase(shape, 1);
      rule.same_shape(output, shape);
    });
  }
  const std::vector<int> removed = r.axis_list(axes.size());
  Axes kept;
  for (int axis = 0; axis < std::ssize(axes); ++axis) {
    if (std::ranges::count(removed, axis) > 0) {
      r.rule.same(axes[axis], r.rule.dim("a squeezed extent", 1));
    } else {
      kept.push_back(axes[axis]);
    }
  }
  r.rule.same_shape(output, kept);
}

void relate_unsqueeze(R r) {
  if (r.is_fed("axes")) return r.output(r.rule.dims());
  Axes axes = r.axes(0);
  std::vector<int> added = r.has("axes") ? r.axis_list(axes.size() + r.integers("axes").size()) : std::vector<int>();
  std::ranges::sort(added);
  for (const int axis : added) axes.insert(axes.begin() + axis, 1);
  r.output(axes);
}

AxisOrder permutation(const Settings& s, size_t rank) {
  AxisOrder order = s.axis_list(rank, "perm");
  require(order.size() == rank, "perm has {} entries, but the data has {} axes", order.size(), rank);
  if (!s.has("perm")) std::ranges::reverse(order);
  return order;
}

void relate_transpose(R r) {
  const Axes from = r.axes(0);
  Axes to;
  for (const int axis : permutation(r, from.size())) to.push_back(from[axis]);
  r.output(to);
}

Elements fold_transpose(R r, const Shape& shape) {
  const Contents data = r.contents(0);
  return elements_at(data, View::position(data.shape).transposed(permutation(r, shape.size())));
}

void relate_expand(R r) {
  const std::optional<Elements> wanted = r.argument("shape");
  if (!wanted) return r.output(r.rule.dims());
  Axes to;
  for (const Element& entry : *wanted) to.push_back(r.extent(entry));
  r.output(r.rule.broadcast(r.shape(0), r.rule.join(to)));
}

Elements fold_expand(R r, const Shape& shape) {
  const Contents data = r.contents(0);
  return elements_at(data, View::position(data.shape).broadcast(shape));
}

void relate_tile(R r) {
  Axes axes = r.axes(0);
  const Elements copies = r.argument("repeats").value_or(Elements(axes.size()));
  require(copies.size() == axes.size(), "repeats has {} entries, but the data has {} axes", copies.size(), axes.size());
  for (size_t axis = 0; axis < axes.size(); ++axis) axes[axis] = axes[axis] * r.extent(copies[axis]);
  r.output(axes);
}

bool is_channel_major(C c) { return c.choice("mode", {"DCR", "CRD"}) == 1; }

Results depth_into_space(C c) {
  const Shape shape = c.input(0, 4).shape();
  const int64_t block = c.integer("blocksize", 1);
  const int64_t channels = shape[1] / block / block;
  return is_channel_major(c)
             ? permute(reshape_to(c[0], {shape[0], channels, block, block, shape[2], shape[3]}), {0, 1, 4, 2, 5, 3})
             : permute(reshape_to(c[0], {shape[0], block, block, channels, shape[2], shape[3]}), {0, 3, 4, 1, 5, 2});
}

void relate_depth_into_space(R r) {
  const Axes axes = r.axes(0, 4);
  const int64_t block = r.integer("blocksize", 1);
  const Dim channels = r.rule.dim();
  r.rule.same(axes[1], channels * (block * block));
  r.output({axes[0], channels, axes[2] * block, axes[3] * block});
}

Results space_into_depth(C c) {
  const Shape shape = c[0].shape();
  const int64_t block = c.integer("blocksize");
  const Symbol blocks = reshape_to(c[0], {shape[0], shape[1], c.shape()[2], block, c.shape()[3], block});
  return permute(blocks, is_channel_major(c) ? AxisOrder{0, 1, 3, 5, 2, 4} : AxisOrder{0, 3, 5, 1, 2, 4});
}

void relate_space_into_depth(R r) {
  const Axes axes = r.axes(0, 4);
  const int64_t block = r.integer("blocksize", 1);
  const Axes plane = r.rule.dims(2);
  r.rule.same_shape({axes[2], axes[3]}, {plane[0] * block, plane[1] * block});
  r.output({axes[0], axes[1] * (block * block), plane[0], plane[1]});
}

}  // namespace

std::span<const Form> shape_forms() {
  static constexpr auto forms = std::to_array<Form>({
      {"Shape data | start:int=0 end:int | shape", shape_of, relate_shape, nullptr, true},
      {"Size data | | size",
       [](C c) -> Results { return scalar(real(c.original(0).shape().elements()), DType::int64); }, relate_size,
       nullptr, true},
      {"Identity input | | output", unchanged, like_first, same_elements, true, nullptr, keeps_terms},
      // Keeps inputs in a graph that reads none of them, so that callers may still give them.
      {"_Keep input unused* | | output", unchanged, like_first, nullptr, true},
      {"_ByMode in_training in_inference | | output",
       [](C c) -> Results { return c[c.expansion().training() ? 0 : 1]; }, like_first},
      {"Reshape data shape:ints | allowzero:int=0 | reshaped", unchanged, relate_reshape, same_elements, true, nullptr,
       keeps_terms},
      {"Flatten input | axis:int=1 | output", unchanged, relate_flatten, same_elements, true, nullptr, keeps_terms},
      {"Squeeze data axes:ints? | | squeezed", unchanged, relate_squeeze, same_elements, true, nullptr, keeps_terms},
      {"Unsqueeze data axes:ints | | expanded", unchanged, relate_unsqueeze, same_elements, true, nullptr, keeps_terms},
      {"Transpose data | perm:ints | transposed",
       [](C c) -> Results { return permute(c[0], permutation(c, c[0].rank())); }, relate_transpose, fold_transpose,
       true},
      {"Expand input shape:ints | | output", [](C c) -> Results { return broadcast_to(c[0], c.shape()); },
       relate_expand, fold_expand, true},
      {"Tile input repeats:ints | | output",
       [](C c) -> Results { return c[0].rank() == 0 ? c[0] : tile(c[0], c.integers("repeats")); }, relate_tile, nullptr,
       true},
      {"DepthToSpace input | blocksize:int! mode:text=DCR | output", depth_into_space, relate_depth_into_space},
      {"SpaceToDepth input | blocksize:int! mode:text=DCR@28 | output", space_into_depth, relate_space_into_depth},
  });
  return forms;
}

}  // namespace symgraph::onnx

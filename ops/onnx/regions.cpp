// Operators that cut, join and extend axes.

#include "symgraph/ops/indexing.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

void relate_concat(R r) {
  Axes joined = r.axes(0);
  const int axis = r.axis(joined.size());
  Axes extents;
  for (size_t slot = 0; slot < r.inputs(); ++slot) {
    joined[axis] = extents.emplace_back(r.rule.dim());
    r.rule.same_shape(r.shape(slot), joined);
    r.rule.same(r.type(slot), r.type(0));
  }
  joined[axis] = r.rule.sum(extents);
  r.output(joined);
}

Elements fold_concat(R r, const Shape& shape) {
  Elements joined;
  const int64_t rows = shape.elements() > 0 ? shape.sub(0, r.axis(shape.size())).elements() : 0;
  for (int64_t row = 0; row < rows; ++row) {
    for (size_t slot = 0; slot < r.inputs(); ++slot) {
      const Elements part = r.contents(slot).elements;
      const int64_t width = std::ssize(part) / rows;
      joined.insert(joined.end(), part.begin() + row * width, part.begin() + (row + 1) * width);
    }
  }
  return joined;
}

void relate_split(R r) {
  Axes axes = r.axes(0);
  const int axis = r.axis(axes.size());
  const Dim whole = axes[axis];
  const auto count = static_cast<int64_t>(r.outputs());
  const Elements sizes = r.argument("split").value_or(Elements(count));
  require(sizes.empty() || std::ssize(sizes) == count, "split has {} entries, for {} outputs", sizes.size(), count);
  require(!r.has("num_outputs") || r.integer("num_outputs") == count, "num_outputs is not its number of outputs");
  // Without sizes, the last part takes what is left.
  Axes parts(count, r.rule.windows(whole + (count - 1) + count, count, count) - 1);
  parts.back() = r.rule.dim();
  for (size_t i = 0; i < sizes.size(); ++i) parts[i] = r.extent(sizes[i]);
  r.rule.same(whole, r.rule.sum(parts));
  for (int64_t i = 0; i < count; ++i) {
    axes[axis] = parts[i];
    r.output(axes, i);
  }
  const std::optional<Contents> data = Solver::of(r.rule).input_contents(0);
  Solver::of(r.rule).propagate();
  for (int64_t i = 0, begin = 0; data && i < count && r.rule.known(parts[i]); begin += *r.rule.known(parts[i++]))
    r.set_contents(i, elements_at(*data, View::position(data->shape).sliced(axis, begin, *r.rule.known(parts[i]))));
}

Results split_parts(C c) {
  const int axis = c.axis(c[0].rank());
  std::vector<int64_t> cuts;
  for (size_t i = 0; i + 1 < c.outputs(); ++i) cuts.push_back((i > 0 ? cuts.back() : 0) + c.shape(i)[axis]);
  return cuts.empty() ? c[0] : split_at(c[0], cuts, axis);
}

struct Stride {
  int64_t begin;
  int64_t count;
  int64_t step;
};

/// Python's `start:end:step`.
Stride stride_of(int64_t extent, int64_t start, int64_t end, int64_t step) {
  const auto place = [&](int64_t at, int64_t lowest) {
    return std::max(std::min(at < 0 ? at + extent : at, step > 0 ? extent : extent - 1), lowest);
  };
  const int64_t begin = place(start, 0);
  const int64_t span = step > 0 ? place(end, 0) - begin : begin - place(end, -1);
  step = std::clamp(step, -extent - 1, extent + 1);
  return span > 0 && extent > 0 ? Stride{begin, (span - 1) / std::abs(step) + 1, step} : Stride{0, 0, 1};
}

/// The axes that a Slice cuts, and its step on each.
std::pair<std::vector<int>, Shape> sliced_axes(const Settings& s, size_t rank, size_t count) {
  std::vector<int> axes = s.axis_list(rank);
  if (!s.has("axes")) axes.resize(std::min(count, rank));
  const Shape steps = s.has("steps") ? s.unbounded_integers("steps") : Shape(count, 1);
  require(axes.size() == count && steps.size() == count, "starts, ends, axes and steps must be equally long");
  require(std::ranges::count(steps, 0) == 0, "a step cannot be 0");
  return {axes, steps};
}

/// The length of a slice of an open axis, or between open bounds, if those lie within the axis.
Element named_length(R r, const Element& extent, const Element& start, const Element& end, int64_t step) {
  using enum Solver::Definition::Kind;
  constexpr int64_t far = 1 << 28;
  if (step == -1 && start.number == -1 && end.number.value_or(0) < -far) return extent;
  const auto place = [&](const Element& at) -> Element {
    if (!at.number || (at.number >= 0 && at.number < far)) return at;
    if (at.number > -far && at.number < 0) return r.defined(sum, {extent}, static_cast<int64_t>(*at.number));
    return at.number > 0 ? extent : 0;
  };
  // A bound that is a number may well lie beyond an open axis.
  if (step < 0 || step > far || (!extent.number && end.number > 1 && end.number < far)) return {};
  return r.defined(sum, {r.defined_part(sum, place(end), place(start))}, step - 1, step);
}

void relate_slice(R r) {
  Axes axes = r.axes(0);
  const std::optional<Elements> starts = r.argument("starts");
  const std::optional<Elements> ends = r.argument("ends");
  if (!starts || !ends || r.is_fed("axes") || r.is_fed("steps")) return r.output(r.rule.dims(axes.size()));
  require(starts->size() == ends->size(), "starts and ends must be equally long");
  const auto [cut, steps] = sliced_axes(r, axes.size(), starts->size());
  for (size_t i = 0; i < cut.size(); ++i) {
    const Element& start = (*starts)[i];
    const Element& end = (*ends)[i];
    const Dim extent = axes[cut[i]];
    const bool are_numbers = start.number && end.number;
    const Dim length = are_numbers && r.rule.known(extent)
                           ? r.rule.dim()
                           : r.extent(named_length(r, r.element(extent), start, end, steps[i]));
    axes[cut[i]] = length;
    if (!are_numbers) continue;
    const auto bound = [](const Element& at) {
      return static_cast<int64_t>(std::clamp(*at.number, -0x1p62L, 0x1p62L));
    };
    r.rule.when_known({extent}, [length, first = bound(start), last = bound(end), step = steps[i]](const Rule& rule,
                                                                                                   const Shape& known) {
      rule.same(length, stride_of(known[0], first, last, step).count);
    });
  }
  r.output(axes);
}

/// Calls `cut` with each axis of a settled Slice and its stride.
void for_each_stride(const Settings& s, const Shape& shape, const std::function<void(int, Stride)>& cut) {
  const Shape starts = s.unbounded_integers("starts");
  const Shape ends = s.unbounded_integers("ends");
  const auto [axes, steps] = sliced_axes(s, shape.size(), starts.size());
  for (size_t i = 0; i < axes.size(); ++i) cut(axes[i], stride_of(shape[axes[i]], starts[i], ends[i], steps[i]));
}

Results sliced(C c) {
  Symbol x = c[0];
  for_each_stride(c, c.original(0).shape(),
                  [&](int axis, Stride by) { x = slice_along(x, axis, by.begin, by.count, by.step); });
  return x;
}

Elements fold_slice(R r, const Shape& /*shape*/) {
  const Contents data = r.contents(0);
  View view = View::position(data.shape);
  for_each_stride(r, data.shape, [&](int axis, Stride by) { view = view.sliced(axis, by.begin, by.count, by.step); });
  return elements_at(data, view);
}

void relate_pad(R r) {
  Axes axes = r.axes(0);
  const std::optional<Elements> pads = r.argument("pads");
  if (!pads || r.is_fed("axes")) return r.output(r.rule.dims(axes.size()));
  const std::vector<int> padded = r.axis_list(axes.size());
  require(pads->size() == 2 * padded.size(), "pads has {} entries, for {} axes", pads->size(), padded.size());
  for (size_t i = 0; i < padded.size(); ++i) {
    int64_t fixed = 0;
    Dim& extent = axes[padded[i]];
    for (const Element& side : {(*pads)[i], (*pads)[i + padded.size()]}) {
      require(std::abs(side.number.value_or(0)) <= 0x1p30L, "pads must be within 2^30");
      fixed += static_cast<int64_t>(side.number.value_or(0));
      // What is still open may turn out to be negative.
      if (!side.number) extent = r.extent(r.defined(Solver::Definition::Kind::sum, {r.element(extent), side}));
    }
    extent = shifted(extent, fixed);
  }
  r.output(axes);
}

/// Negative amounts cut.
Symbol padded_along(Symbol x, int axis, int64_t before, int64_t after, Border border) {
  const int64_t extent = x.shape()[axis] + before + after;
  const int64_t kept = x.shape()[axis] + std::min<int64_t>(before, 0) + std::min<int64_t>(after, 0);
  require(kept >= 0, "the pads cut more than the {} entries of axis {}", x.shape()[axis], axis);
  x = slice_along(x, axis, std::max<int64_t>(-before, 0), kept);
  before = std::max<int64_t>(before, 0);
  if (border == Border::zeros || extent == kept) return core::embed_along(x, axis, extent, before);
  return gather(x, index_with_border(counting(extent, axis, x.rank()) - real(before), kept, border), axis);
}

Results padded(C c) {
  constexpr std::array borders{Border::zeros, Border::edge, Border::reflect, Border::wrap};
  const Border border = borders.at(c.choice("mode", {"constant", "edge", "reflect", "wrap"}));
  const std::vector<int> axes = c.axis_list(c[0].rank());
  const Shape pads = c.integers("pads");
  const auto extended = [&](Symbol x) {
    for (size_t i = 0; i < axes.size(); ++i) x = padded_along(x, axes[i], pads[i], pads[i + axes.size()], border);
    return x;
  };
  if (border != Border::zeros || !c.given(2) || c.number(2) == 0) return extended(c[0]);
  return select(extended(full(c[0].shape(), 1, DType::boolean)), extended(c[0]), as_scalar(c[2]));
}

Results centred(C c) {
  Symbol x = c[0];
  const std::vector<int> axes = c.axis_list(x.rank());
  const Shape extents = c.integers("shape", 0);
  require(extents.size() == axes.size(), "shape has {} entries, for {} axes", extents.size(), axes.size());
  for (size_t i = 0; i < axes.size(); ++i) {
    const int64_t growth = extents[i] - x.shape()[axes[i]];
    x = padded_along(x, axes[i], growth / 2, growth - growth / 2, Border::zeros);
  }
  return x;
}

Results triangle(C c) {
  const Shape shape = c.input(0, at_least(2)).shape();
  const Symbol diagonal = positions({shape.back()}) - positions({shape.end()[-2], 1});
  const Symbol k = c.given(1) ? as_scalar(c.wide(1)) : scalar(0, DType::int64);
  return masked(c.flag("upper") ? greater_equal(diagonal, k) : less_equal(diagonal, k), c[0]);
}

Results reversed_sequences(C c) {
  const Symbol x = c.input(0, at_least(2));
  const int time = c.axis(2, "time_axis");
  require(c.axis(2, "batch_axis") != time, "batch_axis and time_axis must differ");
  const Symbol lengths = along_axis(core::checked_index(c[1], x.shape()[time] + 1, "a length"), 1 - time, x.rank());
  const Symbol step = counting(x.shape()[time], time, x.rank());
  return gather(x, select(less(step, lengths), lengths - 1 - step, step), time);
}

}  // namespace

std::span<const Form> region_forms() {
  static constexpr auto forms = std::to_array<Form>({
      {"Concat inputs inputs* | axis:int! | concat_result",
       [](C c) -> Results { return concat(c.from(0), c.integer("axis")); }, relate_concat, fold_concat, true},
      {"Split input split:ints? | axis:int=0 num_outputs:int | outputs*", split_parts, relate_split, nullptr, true},
      {"Slice data starts:ints ends:ints axes:ints? steps:ints? | | output", sliced, relate_slice, fold_slice, true},
      {"Pad data pads:ints constant_value? axes:ints? | mode:text=constant | output", padded, relate_pad, nullptr,
       true},
      {"CenterCropPad input_data shape:ints | axes:ints | output_data", centred},
      {"Trilu input k? | upper:int=1 | output", triangle, like_first, nullptr, true},
      {"ReverseSequence input sequence_lens | batch_axis:int=1 time_axis:int=0 | Y", reversed_sequences, like_first},
  });
  return forms;
}

}  // namespace symgraph::onnx

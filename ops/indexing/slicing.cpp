// Operators whose outputs are evenly spaced entries of their data.

#include <algorithm>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/indexing.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

using core::slice_along;

struct Entries {
  int64_t begin;
  int64_t count;
};

/// Python's `begin:end:step`.
struct Range {
  std::optional<int64_t> begin;
  std::optional<int64_t> end;
  int64_t step = 1;

  Entries in(int64_t extent) const {
    const int64_t low = step > 0 ? 0 : -1;
    const int64_t high = extent + low;
    const auto place = [&](int64_t index) { return std::clamp(index < 0 ? index + extent : index, low, high); };
    const int64_t first = begin ? place(*begin) : (step > 0 ? low : high);
    const int64_t distance = (end ? place(*end) : (step > 0 ? high : low)) - first;
    if (distance == 0 || (distance > 0) != (step > 0)) return {0, 0};
    return {first, (distance - (step > 0 ? 1 : -1)) / step + 1};
  }

  /// Bounds are clamped, so only a range that keeps every entry says anything about the extent.
  Dim count(const Rule& r, Dim extent) const {
    if (!end && ((step == 1 && begin.value_or(0) == 0) || (step == -1 && !begin))) return extent;
    const Dim kept = r.dim();
    r.when_known({extent},
                 [range = *this, kept](const Rule& r, const Shape& known) { r.same(kept, range.in(known[0]).count); });
    return kept;
  }

  Symbol of(const Symbol& x, int axis) const {
    const Entries entries = in(x.shape()[axis]);
    return slice_along(x, axis, entries.begin, entries.count, step);
  }
};

struct SliceOp : Slice {
  static constexpr std::string_view name = "slice", doc = "Python's begin:end:step for each leading axis.";

  void fields(Fields& f) {
    f("begin", begin, "The first entry of each axis.").required();
    f("end", end, "The entry that each stops short of.").required();
    f("step", step, "The distance between entries; empty means ones.");
  }
  Range range(size_t axis) const { return {begin[axis], end[axis], step.empty() ? 1 : step[axis].value_or(1)}; }

  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    r.input("data", t, data);
    r.output(t, sliced_shape(r, data));
  }
  Dims sliced_shape(const Rule& r, Dims data) const {
    const Dims output = r.dims();
    require(end.size() == begin.size() && (step.empty() || step.size() == begin.size()),
            "begin, end and step must have one length, not {}, {} and {}", begin.size(), end.size(), step.size());
    require(std::ranges::count(step, std::optional<int64_t>(0)) == 0, "a step cannot be 0");
    r.same(r.rank(data), r.rank(output));
    r.when_ranked(data, [this, output](const Rule& r, std::vector<Dim> axes) {
      require(begin.size() <= axes.size(), "{} ranges are too many for rank {}", begin.size(), axes.size());
      for (size_t i = 0; i < begin.size(); ++i) axes[i] = range(i).count(r, axes[i]);
      r.same_shape(output, axes);
    });
    return output;
  }
  Symbol expand(const Expansion& e) const {
    Symbol x = e.input();
    for (int axis = 0; axis < std::ssize(begin); ++axis) x = range(axis).of(x, axis);
    return x;
  }
};

template <bool takes_scalar>
struct SliceAssign : SliceOp {
  static constexpr std::string_view name = takes_scalar ? "_slice_assign_scalar" : "_slice_assign";
  static constexpr std::string_view doc =
      takes_scalar ? "The data, with one number throughout a slice." : "The data, with a slice replaced.";
  double scalar = 0;

  void fields(Fields& f) {
    SliceOp::fields(f);
    if (takes_scalar) f("scalar", scalar, "The number.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    r.input("data", t, data);
    const Dims part = sliced_shape(r, data);
    if (!takes_scalar) r.input("rhs", t, part);
    r.output(t, data);
  }
  Symbol expand(const Expansion& e) const {
    const Symbol& data = e.input();
    const auto in_place = [&](Symbol part) {
      for (int axis = 0; axis < std::ssize(begin); ++axis) {
        const int64_t extent = data.shape()[axis];
        part = core::embed_along(part, axis, extent, range(axis).in(extent).begin, range(axis).step);
      }
      return part;
    };
    const Symbol covered = in_place(core::full_like(SliceOp::expand(e), 1));
    return core::select(covered, takes_scalar ? core::full({}, scalar, data.dtype()) : in_place(e.input(1)), data);
  }
};

struct BroadcastSliceAssign : SliceOp {
  static constexpr std::string_view name = "slice_assign",
                                    doc = "The data, with a slice replaced by a value that broadcasts to it.";

  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    const Dims value = r.dims();
    r.input("data", t, data);
    r.input("value", t, value);
    r.output(t, data);
    core::relate_broadcast_to(r, value, sliced_shape(r, data));
  }
  Symbol expand(const Expansion& e) const {
    return make(SliceAssign<false>{*this},
                {e.input("data"), core::broadcast_to(e.input("value"), SliceOp::expand(e).shape())});
  }
};

struct SliceAxisOp : SliceAxis {
  static constexpr std::string_view name = "slice_axis", doc = "A range of one axis, which must lie within it.";

  void fields(Fields& f) {
    constexpr double farthest = 0x1p61;
    f("axis", axis, "The axis.").required();
    f("begin", begin, "The first entry; negative numbers count from the end.").required().between(-farthest, farthest);
    f("end", end, "The entry that it stops short of; None means the end.").required().between(-farthest, farthest);
  }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    r.input("data", t, data);
    const auto [before, extent, after] = r.around(data, axis);
    const auto place = [&r, whole = extent](int64_t index) { return index < 0 ? whole - (-index) : r.dim({}, index); };
    const Dim last = end ? place(*end) : extent;
    r.output(t, {before, last - place(begin), after});
    r.when_known({last, extent}, [](const Rule&, const Shape& known) {
      require(known[0] <= known[1], "end is {}, but the axis has only {} entries", known[0], known[1]);
    });
  }
  Symbol expand(const Expansion& e) const {
    return Range{begin, end}.of(e.input(), normalize_axis(axis, e.input().rank()));
  }
};

struct SliceLike {
  static constexpr std::string_view name = "slice_like",
                                    doc = "Cuts the data to the extents that another tensor has along some axes.";
  std::vector<int64_t> axes;

  void fields(Fields& f) {
    f("axes", axes, "The axes, where negative ones count from the data's last; empty means all.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    const Dims like = r.dims();
    const Dims output = axes.empty() ? like : r.dims();
    r.input("data", t, data);
    r.input("shape_like", r.type(any_dtype), like);
    r.output(t, output);
    r.same(r.rank(data), r.rank(output));
    r.when_ranked(data, [this, like, output](const Rule& r, const std::vector<Dim>& whole) {
      std::vector<Dim> kept = whole;
      for (size_t i = 0; i < (axes.empty() ? whole.size() : axes.size()); ++i) {
        const int axis = axes.empty() ? static_cast<int>(i) : normalize_axis(axes[i], whole.size());
        kept[axis] = r.around(like, axis).axis;
        r.when_known({kept[axis], whole[axis]}, [axis](const Rule&, const Shape& known) {
          require(known[0] <= known[1], "cannot keep {} of the {} entries of axis {}", known[0], known[1], axis);
        });
      }
      r.same_shape(output, kept);
    });
  }
  static Symbol expand(const Expansion& e) {
    Symbol x = e.input();
    for (int axis = 0; axis < x.rank(); ++axis) x = slice_along(x, axis, 0, e.output_type().shape[axis]);
    return x;
  }
};

struct SplitV2 {
  static constexpr std::string_view name = "_split_v2", doc = "Cuts an axis into consecutive parts, one output each.";
  std::vector<int64_t> indices;
  int64_t axis = 1;
  bool squeeze_axis = false;
  int64_t sections = 0;

  void fields(Fields& f) {
    f("indices", indices, "Where each part begins, from 0.").required().at_least(0);
    f("axis", axis, "The axis.");
    f("squeeze_axis", squeeze_axis, "Remove the axis; the parts must have extent 1 there.");
    f("sections", sections, "If not 0, the number of parts instead; the first ones take an entry more if they must.")
        .between(0, Fields::most_ports);
  }

  int64_t parts() const { return sections > 0 ? sections : std::ssize(indices); }
  int64_t start(int64_t part, int64_t extent) const {
    if (part == parts()) return extent;
    return sections > 0 ? extent / sections * part + std::min(part, extent % sections) : indices[part];
  }
  int64_t length(int64_t part, int64_t extent) const { return start(part + 1, extent) - start(part, extent); }

  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    r.input("data", t, data);
    const auto [before, whole, after] = r.around(data, axis);
    const std::vector<Dim> lengths = r.dims(parts());
    for (int64_t i = 0; i < parts(); ++i) {
      if (squeeze_axis) r.same(lengths[i], 1);
      r.output(t, squeeze_axis ? Pattern{before, after} : Pattern{before, lengths[i], after},
               parts() == 1 ? "output" : fmt::format("output{}", i));
    }
    if (sections > 0) {
      r.when_known({whole}, [this, lengths](const Rule& r, const Shape& known) {
        for (int64_t i = 0; i < sections; ++i) r.same(lengths[i], length(i, known[0]));
      });
    } else {
      require(!indices.empty() && indices[0] == 0 && std::ranges::is_sorted(indices),
              "indices must begin with 0 and not fall");
      for (int64_t i = 0; i + 1 < parts(); ++i) r.same(lengths[i], indices[i + 1] - indices[i]);
    }
    r.same(whole, r.sum(lengths));
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    const int cut = normalize_axis(axis, e.input().rank());
    const int64_t extent = e.input().shape()[cut];
    std::vector<Symbol> outputs;
    for (int64_t i = 0; i < parts(); ++i) {
      const Symbol part = slice_along(e.input(), cut, start(i, extent), length(i, extent));
      outputs.push_back(core::reshape_to(part, e.output_type(i).shape));
    }
    return outputs;
  }
  /// One join, where the expansion's gradient would sum a padded copy of each part.
  void gradient(Backward& g) const {
    Shape part = g.input().shape();
    const int cut = normalize_axis(axis, part.size());
    std::vector<Symbol> gradients;
    for (int64_t i = 0; i < parts(); ++i) {
      part[cut] = length(i, g.input().shape()[cut]);
      gradients.push_back(core::reshape_to(g.output_grad(i), part));
    }
    g.set(0, concat(gradients, cut));
  }
};

struct Reverse {
  static constexpr std::string_view name = "reverse", doc = "Reverses the order along some axes.";
  std::vector<int64_t> axes;

  void fields(Fields& f) { f("axis", axes, "The axes.").required(); }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims shape = r.dims();
    r.input("data", t, shape);
    r.output(t, shape);
    for (const int64_t axis : axes) r.around(shape, axis);
  }
  Symbol expand(const Expansion& e) const {
    Symbol x = e.input();
    for (const int64_t axis : axes) x = Range{.step = -1}.of(x, normalize_axis(axis, x.rank()));
    return x;
  }
  void gradient(Backward& g) const { g.set(0, reverse(g.output_grad(), axes)); }
};

}  // namespace

Symbol slice(const Symbol& data, const Slice& attributes, Name name) { return make(SliceOp{attributes}, {data}, name); }

Symbol slice_axis(const Symbol& data, const SliceAxis& attributes, Name name) {
  return make(SliceAxisOp{attributes}, {data}, name);
}

Symbol slice_like(const Symbol& data, const Symbol& like, const std::vector<int64_t>& axes, Name name) {
  return make(SliceLike{axes}, {data, like}, name);
}

Symbol split_at(const Symbol& data, const std::vector<int64_t>& cuts, int64_t axis, Name name) {
  SplitV2 op{cuts, axis};
  op.indices.insert(op.indices.begin(), 0);
  return make(std::move(op), {data}, name);
}

Symbol reverse(const Symbol& data, const std::vector<int64_t>& axes, Name name) {
  return make(Reverse{axes}, {data}, name);
}

Symbol slice_assign(const Symbol& data, const Symbol& value, const Slice& attributes, Name name) {
  return make(BroadcastSliceAssign{{attributes}}, {data, value}, name);
}

void add_slicing_ops(Registry& ops) {
  ops.add<BroadcastSliceAssign>();
  ops.add<SliceOp>({"crop", "_npi_slice", "_npx_slice"});
  ops.add<SliceAssign<false>>({"_crop_assign", "_npi_slice_assign"});
  ops.add<SliceAssign<true>>({"_crop_assign_scalar", "_npi_slice_assign_scalar"});
  ops.add<SliceAxisOp>();
  ops.add<SliceLike>();
  ops.add<SplitV2>({"_npi_split"});
  ops.add<Reverse>({"flip"});
}

}  // namespace symgraph

// Operators that read or place elements by index.

#include <algorithm>
#include <utility>

#include "symgraph/ops/axes.hpp"
#include "symgraph/ops/builtin.hpp"
#include "symgraph/ops/indexing.hpp"
#include "symgraph/ops/indexing/axes.hpp"

namespace symgraph {
namespace {

using core::as;
using core::reshape_to;

Symbol from_the_end_if_negative(const Symbol& index, int64_t extent) {
  return index + less(index, 0) * static_cast<double>(extent);
}

/// As int64, and within the extent.
Symbol valid_indices(const Symbol& indices, int64_t extent, IndexMode mode) {
  if (mode == IndexMode::raise || extent == 0) return core::checked_index(indices, extent, "an index");
  const Symbol index = as(DType::int64, indices);
  const auto count = static_cast<double>(extent);
  if (mode == IndexMode::clip) return clip(index, 0, count - 1);
  return from_the_end_if_negative(index - index / count * count, extent);
}

void mode_field(Fields& f, IndexMode& mode) {
  f("mode", mode, {"clip", "wrap", "raise"}, "What becomes of an index that is out of range.");
}

struct TakeOp : Take {
  static constexpr std::string_view name = "take", doc = "Entries of an axis, which the axes of the indices replace.";

  void fields(Fields& f) {
    f("axis", axis, "The axis.");
    mode_field(f, mode);
  }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    const Dims indices = r.dims();
    r.input("a", t, data);
    r.input("indices", r.type(numeric), indices);
    const Rule::Around cut = r.around(data, axis);
    r.output(t, {cut.before, indices, cut.after});
  }
  Symbol expand(const Expansion& e) const {
    const int along = normalize_axis(axis, e.input().rank());
    return take_entries(e.input(), valid_indices(e.input(1), e.input().shape()[along], mode), along,
                        e.output_type().shape);
  }
};

struct EmbeddingOp : Embedding {
  static constexpr std::string_view name = "Embedding",
                                    doc = "A learned vector for each index, which is clipped to the table.";
  DType dtype = DType::float32;
  bool sparse_grad = false;

  void fields(Fields& f) {
    f("input_dim", input_dim, "The number of rows in the table.").required().at_least(1);
    f("output_dim", output_dim, "The width of a row.").required().at_least(1);
    f("dtype", dtype, "The weight's dtype, if nothing else settles it.");
    f("sparse_grad", sparse_grad, "Has no effect: the gradient is dense.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(numeric);
    const Dims indices = r.dims();
    const Dim width = r.dim("output_dim", output_dim);
    r.input("data", r.type(numeric), indices);
    r.parameter("weight", t, {r.dim("input_dim", input_dim), width});
    r.output(t, {indices, width});
    r.prefer(t, r.type(dtype));
  }
  Symbol expand(const Expansion& e) const {
    return take_entries(e.input("weight"), valid_indices(e.input("data"), input_dim, IndexMode::clip), 0,
                        e.output_type().shape);
  }
};

struct PickOp : Pick {
  static constexpr std::string_view
      name = "pick",
      doc = "One entry of an axis for each position along the others. The index may keep that axis, with extent 1.";

  void fields(Fields& f) {
    f("axis", axis, "The axis.");
    f("keepdims", keepdims, "Keep the axis, with an extent of 1.");
    mode_field(f, mode);
  }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    const Dims index = r.dims();
    r.input("data", t, data);
    r.input("index", r.type(numeric), index);
    const Rule::Around cut = r.around(data, axis);
    const Dims kept = r.join({cut.before, 1, cut.after});
    const Dims others = r.join({cut.before, cut.after});
    const Dims removed = at_least_vector(r, others);
    r.output(t, keepdims ? kept : removed);
    r.when_known({r.rank(index), r.rank(data)},
                 [=](const Rule& r, const Shape& ranks) { r.same_shape(index, ranks[0] == ranks[1] ? kept : others); });
    r.finally([=](const Rule& r) {
      if (!r.known(r.rank(index))) r.same_shape(index, removed);
    });
  }
  Symbol expand(const Expansion& e) const {
    Shape kept = e.input().shape();
    const int along = normalize_axis(axis, kept.size());
    const Symbol index = valid_indices(e.input(1), std::exchange(kept[along], 1), mode);
    return reshape_to(core::gather(e.input(), reshape_to(index, kept), along), e.output_type().shape);
  }
};

struct BatchTake {
  static constexpr std::string_view name = "batch_take",
                                    doc = "One entry of each row, at an index that is clipped to the row.";

  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Dim rows = r.dim("rows");
    r.input("a", t, {rows, r.dim()});
    r.input("indices", r.type(numeric), {rows});
    r.output(t, {rows});
  }
  static Symbol expand(const Expansion& e) { return pick(e.input(0), e.input(1)); }
};

struct OneHotOp : OneHot {
  static constexpr std::string_view
      name = "one_hot",
      doc = "A new last axis that is on at each index. One that is out of range leaves it all off.";

  void fields(Fields& f) {
    f("depth", depth, "The new axis's extent.").required().at_least(0);
    f("on_value", on_value, "The value at the index.");
    f("off_value", off_value, "The value elsewhere.");
    f("dtype", dtype, "The output's dtype.");
  }
  void relate(const Rule& r) const {
    const Dims indices = r.dims();
    r.input("indices", r.type(numeric), indices);
    r.output(r.type(dtype), {indices, r.dim("depth", depth)});
  }
  Symbol expand(const Expansion& e) const {
    Shape column = e.input().shape();
    column.push_back(1);
    const Symbol on = equal(reshape_to(as(DType::int64, e.input()), column), core::positions({depth}));
    return core::select(on, core::full({}, on_value, dtype), core::full({}, off_value, dtype));
  }
};

/// Indices of (count, places...) hold coordinates along the first `count` axes of a whole tensor.
struct Coordinates {
  Dims whole;
  Dims indices;
  Dims values;

  static Coordinates relate(const Rule& r) {
    const Dims indexed = r.dims();
    const Dims places = r.dims();
    const Dims rest = r.dims();
    const Dim count = r.dim("the number of coordinates");
    r.when_known({count}, [indexed](const Rule& r, const Shape& known) {
      require(known[0] >= 1 && known[0] <= max_rank, "there cannot be {} coordinates for each place", known[0]);
      r.same(r.rank(indexed), known[0]);
    });
    return {r.join({indexed, rest}), r.join({count, places}), r.join({places, rest})};
  }

  /// A vector with the row-major position of each place in the indexed axes.
  static Symbol positions(const Symbol& indices, const Shape& whole) {
    Symbol position;
    for (int axis = 0; axis < indices.shape()[0]; ++axis) {
      const Symbol given = as(DType::int64, core::slice_along(indices, 0, axis, 1));
      const Symbol index = core::checked_index(from_the_end_if_negative(given, whole[axis]), whole[axis],
                                               fmt::format("an index along axis {}", axis));
      position = axis == 0 ? index : position * static_cast<double>(whole[axis]) + index;
    }
    return merge_leading(position, position.rank());
  }
};

struct GatherNd {
  static constexpr std::string_view name = "gather_nd",
                                    doc = "data[indices[0], indices[1], ...]. Negative indices count from the end.";

  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Coordinates shapes = Coordinates::relate(r);
    r.input("data", t, shapes.whole);
    r.input("indices", r.type(numeric), shapes.indices);
    r.output(t, shapes.values);
  }
  static Symbol expand(const Expansion& e) {
    const Symbol rows = merge_leading(e.input(), static_cast<int>(e.input(1).shape()[0]));
    return take_entries(rows, Coordinates::positions(e.input(1), e.input().shape()), 0, e.output_type().shape);
  }
};

/// A vector of positions, with -1 for each that comes again later.
Symbol last_occurrences(const Symbol& positions) {
  const int64_t count = positions.shape()[0];
  const Symbol order = core::sorted_indices(positions, 0, false, count);
  const Symbol sorted = core::gather(positions + 1, order, 0);
  const Symbol next = core::gather(sorted, core::positions({count}) + 1, 0);
  return core::scatter_add(sorted * not_equal(sorted, next), order, 0, count) - 1;
}

struct ScatterNd {
  static constexpr std::string_view
      name = "scatter_nd",
      doc = "The reverse of gather_nd: zeros, with the data at the indices. Of several for one place the last counts.";
  Shape shape;

  void fields(Fields& f) { f("shape", shape, "The output's shape.").required().at_least(0); }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Coordinates shapes = Coordinates::relate(r);
    r.input("data", t, shapes.values);
    r.input("indices", r.type(numeric), shapes.indices);
    r.output(t, shapes.whole);
    r.same_shape(shapes.whole, shape);
  }
  Symbol expand(const Expansion& e) const {
    const Symbol& indices = e.input(1);
    const Symbol rows = merge_leading(e.input(), indices.rank() - 1);
    const Symbol targets = core::along_axis(last_occurrences(Coordinates::positions(indices, shape)), 0, rows.rank());
    const int64_t extent = shape.sub(0, static_cast<int>(indices.shape()[0])).elements();
    return reshape_to(core::scatter_add(rows, targets, 0, extent), shape);
  }
};

/// `old`, with the values in place of what gather_nd would read at the indices.
Symbol overwritten(const Symbol& old, const Symbol& indices, const Symbol& values) {
  Shape indexed = old.shape().sub(0, static_cast<int>(indices.shape()[0]));
  const Symbol written =
      scatter_nd(core::full(indices.shape().sub(1, indices.rank()), 1, DType::int32), indices, indexed);
  indexed.resize(old.rank(), 1);
  return core::select(reshape_to(written, indexed), scatter_nd(values, indices, old.shape()), old);
}

struct ScatterSetNd {
  static constexpr std::string_view name = "_scatter_set_nd", doc = "scatter_nd over `lhs`, in place of zeros.";
  Shape shape;

  void fields(Fields& f) { f("shape", shape, "The shape of `lhs`.").required().at_least(0); }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Coordinates shapes = Coordinates::relate(r);
    r.input("lhs", t, shapes.whole);
    r.input("rhs", t, shapes.values);
    r.input("indices", r.type(numeric), shapes.indices);
    r.output(t, shapes.whole);
    r.same_shape(shapes.whole, shape);
  }
  static Symbol expand(const Expansion& e) { return overwritten(e.input("lhs"), e.input("indices"), e.input("rhs")); }
};

struct IndexCopy {
  static constexpr std::string_view name = "_contrib_index_copy",
                                    doc = "Replaces some entries of axis 0. Of several for one place the last counts.";

  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Dim count = r.dim("the number of indices");
    const Dims rest = r.dims();
    const Dims whole = r.join({r.dim(), rest});
    r.input("old_tensor", t, whole);
    r.input("index_vector", r.type(numeric), {count});
    r.input("new_tensor", t, {count, rest});
    r.output(t, whole);
  }
  static Symbol expand(const Expansion& e) {
    return overwritten(e.input("old_tensor"), core::along_axis(e.input("index_vector"), 1, 2), e.input("new_tensor"));
  }
};

template <bool ravels>
struct Ravel {
  static constexpr std::string_view name = ravels ? "_ravel_multi_index" : "_unravel_index";
  static constexpr std::string_view doc = ravels ? "The row-major position of each column of coordinates."
                                                 : "The coordinates of row-major positions, along a new first axis.";
  Shape shape;

  void fields(Fields& f) { f("shape", shape, "The shape that is indexed. Its first extent may be -1.").required(); }
  void relate(const Rule& r) const {
    const Type t = r.type(numeric);
    const Dims places = r.dims();
    const Dims coordinates = r.join({r.dim("the rank of shape", shape.rank()), places});
    r.input("data", t, ravels ? coordinates : places);
    r.output(t, ravels ? places : coordinates);
    require(!shape.empty() && std::all_of(shape.begin() + 1, shape.end(), [](int64_t extent) { return extent > 0; }),
            "shape needs an axis, and positive extents after the first");
  }
  Symbol expand(const Expansion& e) const {
    const Symbol data = as(DType::int64, e.input());
    std::vector<Symbol> parts;
    for (int axis = 0; axis < shape.rank(); ++axis) {
      const auto stride = static_cast<double>(shape.sub(axis + 1, shape.rank()).elements());
      const Symbol part = ravels ? core::slice_along(data, 0, axis, 1) * stride : data / stride;
      parts.push_back(ravels || axis == 0 ? part : valid_indices(part, shape[axis], IndexMode::wrap));
    }
    const Symbol all = stack(parts, 0);
    return reshape_to(as(e.input().dtype(), ravels ? core::sum_over(all, {0}) : all), e.output_type().shape);
  }
};

}  // namespace

Symbol take(const Symbol& data, const Symbol& indices, const Take& attributes, Name name) {
  return make(TakeOp{attributes}, {data, indices}, name);
}

Symbol pick(const Symbol& data, const Symbol& index, const Pick& attributes, Name name) {
  return make(PickOp{attributes}, {data, index}, name);
}

Symbol embedding(const Inputs& inputs, const Embedding& attributes, Name name) {
  return make(EmbeddingOp{attributes}, inputs, name);
}

Symbol one_hot(const Symbol& indices, const OneHot& attributes, Name name) {
  return make(OneHotOp{attributes}, {indices}, name);
}

Symbol gather_nd(const Symbol& data, const Symbol& indices, Name name) {
  return make(GatherNd{}, {data, indices}, name);
}

Symbol scatter_nd(const Symbol& data, const Symbol& indices, const Shape& shape, Name name) {
  return make(ScatterNd{shape}, {data, indices}, name);
}

void add_lookup_ops(Registry& ops) {
  ops.add<TakeOp>({"_npi_take"});
  ops.add<EmbeddingOp>({"_npx_embedding", "_contrib_SparseEmbedding"});
  ops.add<PickOp>({"choose_element_0index", "_npx_pick"});
  ops.add<BatchTake>();
  ops.add<OneHotOp>({"_npx_one_hot"});
  ops.add<GatherNd>({"_npi_gather_nd", "_npx_gather_nd"});
  ops.add<ScatterNd>();
  ops.add<ScatterSetNd>();
  ops.add<IndexCopy>();
  ops.add<Ravel<true>>({"ravel_multi_index"});
  ops.add<Ravel<false>>({"unravel_index"});
}

}  // namespace symgraph

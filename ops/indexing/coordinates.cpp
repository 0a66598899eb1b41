// Operators that read, place or number elements by their coordinates along the leading axes.

#include <algorithm>

#include "symgraph/ops/axes.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/indexing.hpp"
#include "symgraph/ops/indexing/axes.hpp"
#include "symgraph/ops/math.hpp"

namespace symgraph {
namespace {

using core::as;
using core::reshape_to;

Symbol from_the_end_if_negative(const Symbol& index, int64_t extent) {
  return index + less(index, 0) * static_cast<double>(extent);
}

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
      parts.push_back(ravels || axis == 0 ? part : mod(part, static_cast<double>(shape[axis])));
    }
    const Symbol all = stack(parts, 0);
    return reshape_to(as(e.input().dtype(), ravels ? core::sum_over(all, {0}) : all), e.output_type().shape);
  }
};

}  // namespace

Symbol gather_nd(const Symbol& data, const Symbol& indices, Name name) {
  return make(GatherNd{}, {data, indices}, name);
}

Symbol scatter_nd(const Symbol& data, const Symbol& indices, const Shape& shape, Name name) {
  return make(ScatterNd{shape}, {data, indices}, name);
}

void add_coordinate_ops(Registry& ops) {
  ops.add<GatherNd>({"_npi_gather_nd", "_npx_gather_nd"});
  ops.add<ScatterNd>();
  ops.add<ScatterSetNd>();
  ops.add<IndexCopy>();
  ops.add<Ravel<true>>({"ravel_multi_index"});
  ops.add<Ravel<false>>({"unravel_index"});
}

}  // namespace symgraph

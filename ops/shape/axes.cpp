// Operators that add, remove and exchange axes.

#include "symgraph/ops/axes.hpp"

#include <algorithm>

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/reduce/reduced_axes.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

/// An operator that keeps the elements and their order.
struct Reshaping {
  static Symbol expand(const Expansion& e) { return core::reshape_to(e.input(), e.output_type().shape); }
};

struct ExpandDims : Reshaping {
  static constexpr std::string_view name = "expand_dims", doc = "Inserts an axis of extent 1.";
  int64_t axis = 0;

  void fields(Fields& f) { f("axis", axis, "The new axis, among the output's.").required(); }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims output = r.dims();
    r.output(t, output);
    const auto [before, added, after] = r.around(output, axis);
    r.input("data", t, {before, after});
    r.same(added, 1);
  }
};

template <bool makes_scalars>
struct Squeeze : Reshaping {
  static constexpr std::string_view name = makes_scalars ? "_np_squeeze" : "squeeze";
  static constexpr std::string_view doc = makes_scalars
                                              ? "Removes axes of extent 1; removing all gives a scalar."
                                              : "Removes axes of extent 1; removing all gives the shape (1,).";
  std::vector<int64_t> axis;

  void fields(Fields& f) { f("axis", axis, "The axes; empty means all that have extent 1."); }

  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    r.input("data", t, data);
    r.output(t, axis.empty() ? without_ones(r, data) : without_listed(r, data));
  }
  static Dims without_ones(const Rule& r, Dims data) {
    const Dims output = r.dims();
    r.same(r.elements(data), r.elements(output));
    r.when_known(data, [output](const Rule& r, Shape shape) {
      std::erase(shape, 1);
      r.same_shape(output, shape.empty() && !makes_scalars ? Shape{1} : shape);
    });
    return output;
  }
  Dims without_listed(const Rule& r, Dims data) const {
    for (const int64_t removed : axis) r.same(r.around(data, removed).axis, 1);
    const Dims output = ReducedAxes{.listed = axis, .makes_scalars = makes_scalars}.output_shape(r, data);
    const auto relate_ranks = [=, this](const Rule& r) { r.same(r.rank(data), r.rank(output) + std::ssize(axis)); };
    r.when_ranked(output, [=](const Rule& r, const std::vector<Dim>& kept) {
      if (makes_scalars || kept.size() != 1) {
        relate_ranks(r);
        return;
      }
      // The shape (1,) may be an axis that was kept, or stand for none.
      r.when_known(kept, [=](const Rule& r, const Shape& shape) {
        if (shape[0] != 1) relate_ranks(r);
      });
    });
    return output;
  }
};

struct SwapAxis {
  static constexpr std::string_view name = "SwapAxis", doc = "Exchanges two axes.";
  int64_t dim1 = 0;
  int64_t dim2 = 0;

  void fields(Fields& f) {
    f("dim1", dim1, "One axis.");
    f("dim2", dim2, "The other.");
  }

  template <class List>
  List swapped(List list) const {
    std::swap(list[normalize_axis(dim1, list.size())], list[normalize_axis(dim2, list.size())]);
    return list;
  }

  void relate(const Rule& r) const {
    const auto [data, output] = core::relate_same_dtype(r);
    r.same(r.rank(data), r.rank(output));
    r.when_ranked(data,
                  [this, output](const Rule& r, const std::vector<Dim>& axes) { r.same_shape(output, swapped(axes)); });
  }
  Symbol expand(const Expansion& e) const { return core::permute(e.input(), swapped(row_major(e.input().rank()))); }
};

struct ReshapeLike : Reshaping {
  static constexpr std::string_view
      name = "reshape_like",
      doc = "The elements of lhs, with a run of its axes replaced by a run of those of rhs.";
  struct Run {
    std::optional<int64_t> begin;
    std::optional<int64_t> end;
  };
  Run lhs;
  Run rhs;

  void fields(Fields& f) {
    f("lhs_begin", lhs.begin, "The first axis that is replaced; None means 0.").between(-max_rank, max_rank);
    f("lhs_end", lhs.end, "The axis after the last; None means the rank.").between(-max_rank, max_rank);
    f("rhs_begin", rhs.begin, "The first axis that replaces them.").between(-max_rank, max_rank);
    f("rhs_end", rhs.end, "The axis after the last.").between(-max_rank, max_rank);
  }

  /// The axes before a position, and those from it on.
  static std::pair<Dims, Dims> cut(const Rule& r, Dims shape, int64_t position) {
    const Dims counted = r.join(r.dims(std::abs(position)));
    const auto parts = position >= 0 ? std::pair(counted, r.dims()) : std::pair(r.dims(), counted);
    r.same_shape(shape, {parts.first, parts.second});
    return parts;
  }
  /// The axes before a run, in it, and after it.
  static std::array<Dims, 3> around(const Rule& r, Dims shape, const Run& run) {
    const auto [front, after] = run.end ? cut(r, shape, *run.end) : std::pair(shape, r.join(Shape()));
    const Dims before = cut(r, shape, run.begin.value_or(0)).first;
    const Dims inside = r.dims();
    r.same_shape(front, {before, inside});
    return {before, inside, after};
  }

  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Type other_type = r.type(any_dtype);
    const Dims data = r.dims();
    const Dims other = r.dims();
    r.input("lhs", t, data);
    r.input("rhs", other_type, other);
    r.prefer(other_type, t);
    const auto [before, replaced, after] = around(r, data, lhs);
    const Dims replacement = around(r, other, rhs)[1];
    r.output(t, {before, replacement, after});
    const Dim count = r.dim("the number of elements");
    r.same(count, r.elements(replaced));
    r.same(count, r.elements(replacement));
  }
};

template <bool to_space>
struct Blocks {
  static constexpr std::string_view name = to_space ? "depth_to_space" : "space_to_depth";
  static constexpr std::string_view doc =
      to_space ? "Moves channels into square blocks of pixels. The place in the block is the channel's slower part."
               : "The reverse of depth_to_space.";
  int64_t block_size = 1;

  void fields(Fields& f) { f("block_size", block_size, "The side of a block.").required().between(1, INT32_MAX); }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dim batch = r.dim("batch");
    const Dim channels = r.dim("channels");
    const Dim rows = r.dim();
    const Dim columns = r.dim();
    const Pattern deep{batch, channels * (block_size * block_size), rows, columns};
    const Pattern wide{batch, channels, rows * block_size, columns * block_size};
    r.input("data", t, to_space ? deep : wide);
    r.output(t, to_space ? wide : deep);
  }
  Symbol expand(const Expansion& e) const {
    const Shape& deep = to_space ? e.input().shape() : e.output_type().shape;
    const int64_t channels = deep[1] / (block_size * block_size);
    const Shape split = to_space ? Shape{deep[0], block_size, block_size, channels, deep[2], deep[3]}
                                 : Shape{deep[0], channels, deep[2], block_size, deep[3], block_size};
    const AxisOrder spreading{0, 3, 4, 1, 5, 2};
    const Symbol moved = core::permute(core::reshape_to(e.input(), split), to_space ? spreading : inverse(spreading));
    return core::reshape_to(moved, e.output_type().shape);
  }
};

struct DiagOp : Diag {
  static constexpr std::string_view
      name = "diag",
      doc = "Of a vector, the matrix with that diagonal. Of anything else, a diagonal of two axes, as the last axis.";

  void fields(Fields& f) {
    f("k", k, "The diagonal; positive ones are above the main one.").between(-INT32_MAX, INT32_MAX);
    f("axis1", axis1, "The axis of the rows.");
    f("axis2", axis2, "The axis of the columns.");
  }

  int64_t first_row() const { return std::max<int64_t>(-k, 0); }
  int64_t first_column() const { return std::max<int64_t>(k, 0); }

  /// The other axes, then the rows and the columns.
  AxisOrder matrices_last(size_t rank) const {
    const int rows = normalize_axis(axis1, rank);
    const int columns = normalize_axis(axis2, rank);
    require(rows != columns, "axis1 and axis2 must differ");
    AxisOrder order = core::axes_except(rows, static_cast<int>(rank));
    std::erase(order, columns);
    order.insert(order.end(), {rows, columns});
    return order;
  }

  std::vector<Dim> output_axes(const Rule& r, const std::vector<Dim>& data) const {
    if (data.size() == 1) return std::vector(2, data[0] + std::abs(k));
    std::vector<Dim> axes;
    for (const int axis : matrices_last(data.size())) axes.push_back(data[axis]);
    const Dim length = r.dim();
    r.when_known({axes.end()[-2], axes.back()}, [this, length](const Rule& r, const Shape& matrix) {
      r.same(length, std::max<int64_t>(std::min(matrix[0] - first_row(), matrix[1] - first_column()), 0));
    });
    axes.pop_back();
    axes.back() = length;
    return axes;
  }

  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.join({r.dim(), r.dims()});
    const Dims output = r.dims();
    r.input("data", t, data);
    r.output(t, output);
    r.when_ranked(data, [this, output](const Rule& r, const std::vector<Dim>& axes) {
      r.same_shape(output, output_axes(r, axes));
    });
  }
  /// In a flattened matrix a diagonal is a strided slice.
  Symbol expand(const Expansion& e) const {
    const auto& [shape, dtype] = e.output_type();
    if (e.input().shape().elements() == 0 || shape.elements() == 0) return core::full(shape, 0, dtype);
    const int rank = e.input().rank();
    const int64_t columns = rank == 1 ? shape[1] : e.input().shape()[normalize_axis(axis2, rank)];
    const int64_t first = first_row() * columns + first_column();
    if (rank == 1)
      return core::reshape_to(core::embed_along(e.input(), 0, shape.elements(), first, columns + 1), shape);
    const Symbol matrices = core::permute(e.input(), matrices_last(rank));
    Shape flat = shape;
    flat.back() = matrices.shape()[rank - 2] * columns;
    return core::slice_along(core::reshape_to(matrices, flat), rank - 2, first, shape.back(), columns + 1);
  }
};

Symbol as_vector(int64_t number) { return core::full({1}, static_cast<double>(number), DType::int64); }

struct ShapeArray {
  static constexpr std::string_view name = "shape_array", doc = "The extents, as an int64 vector.";

  static void relate(const Rule& r) {
    const Dims data = r.dims();
    r.input("data", r.type(any_dtype), data);
    r.output(r.type(DType::int64), {r.rank(data)});
  }
  static Symbol expand(const Expansion& e) {
    std::vector<Symbol> extents;
    std::ranges::transform(e.input().shape(), std::back_inserter(extents), as_vector);
    return extents.empty() ? core::full({0}, 0, DType::int64) : concat(extents, 0);
  }
};

struct SizeArray {
  static constexpr std::string_view name = "size_array", doc = "The number of elements, as an int64 of shape (1,).";

  static void relate(const Rule& r) {
    r.input("data", r.type(any_dtype), r.dims());
    r.output(r.type(DType::int64), {1});
  }
  static Symbol expand(const Expansion& e) { return as_vector(e.input().shape().elements()); }
};

}  // namespace

Symbol expand_dims(const Symbol& data, int64_t axis, Name name) { return make(ExpandDims{{}, axis}, {data}, name); }

Symbol squeeze(const Symbol& data, const std::vector<int64_t>& axes, Name name) {
  return make(Squeeze<false>{{}, axes}, {data}, name);
}

Symbol swap_axes(const Symbol& data, int64_t first, int64_t second, Name name) {
  return make(SwapAxis{first, second}, {data}, name);
}

Symbol reshape_like(const Symbol& data, const Symbol& other, Name name) {
  return make(ReshapeLike{}, {data, other}, name);
}

Symbol depth_to_space(const Symbol& data, int64_t block_size, Name name) {
  return make(Blocks<true>{block_size}, {data}, name);
}

Symbol space_to_depth(const Symbol& data, int64_t block_size, Name name) {
  return make(Blocks<false>{block_size}, {data}, name);
}

Symbol diag(const Symbol& data, const Diag& attributes, Name name) { return make(DiagOp{attributes}, {data}, name); }

Symbol shape_array(const Symbol& data, Name name) { return make(ShapeArray{}, {data}, name); }

void add_axis_ops(Registry& ops) {
  ops.add<ExpandDims>({"_npi_expand_dims"});
  ops.add<Squeeze<false>>();
  ops.add<Squeeze<true>>({"_npi_squeeze"});
  ops.add<SwapAxis>({"swapaxes", "_npi_swapaxes"});
  ops.add<ReshapeLike>({"_npx_reshape_like"});
  ops.add<Blocks<true>>();
  ops.add<Blocks<false>>();
  ops.add<DiagOp>();
  ops.add<ShapeArray>({"_npx_shape_array"});
  ops.add<SizeArray>();
}

}  // namespace symgraph

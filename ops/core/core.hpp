#pragma once

// What expansions and gradients are written with, beside the public operators. These work on typed symbols only, have
// NumPy's meaning (a full reduction keeps its axes, a scalar has rank 0), and never appear in a saved graph.

#include <functional>
#include <optional>
#include <vector>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/engine/tensor/convert.hpp"
#include "symgraph/graph/core/registry.hpp"
#include "symgraph/ops/elementwise.hpp"

namespace symgraph::core {

/// The relation of an operator whose one output is like its one input.
inline void relate_same_type(const Rule& r, DTypeSet dtypes) {
  const Type t = r.type(dtypes);
  const Dims shape = r.dims();
  r.input("data", t, shape);
  r.output(t, shape);
}

template <DTypeSet dtypes>
struct SameType {
  static void relate(const Rule& r) { relate_same_type(r, dtypes); }
};

// Views, which cost nothing unless strides cannot express them.

Symbol reshape_to(const Symbol& x, const Shape& shape);
Symbol broadcast_to(const Symbol& x, const Shape& shape);
Symbol permute(const Symbol& x, const AxisOrder& axes);
Symbol move_axis(const Symbol& x, int from, int to);
/// `count` entries of an axis, `step` apart.
Symbol slice_along(const Symbol& x, int axis, int64_t begin, int64_t count, int64_t step = 1);
/// The reverse: zeros of `extent` along the axis, with `x` at those entries.
Symbol embed_along(const Symbol& x, int axis, int64_t extent, int64_t begin, int64_t step = 1);
/// With leading axes of extent 1, up to that rank.
Symbol with_rank(const Symbol& x, int rank);
/// A vector shaped to broadcast along one axis of a tensor of that rank.
Symbol along_axis(const Symbol& vector, int axis, int rank);

// Sources.

Symbol full(const Shape& shape, double value, DType dtype);
inline Symbol full_like(const Symbol& x, double value) { return full(x.shape(), value, x.dtype()); }
/// 0, 1, 2, ... in row-major order, as int64.
Symbol positions(const Shape& shape);

/// A vector of numbers that are known at bind.
Symbol constants(const std::vector<double>& values, DType dtype);
/// Numbers in [0, 1) that depend on the seed, the node, the step and `draw`, in `dtype`'s compute type.
Symbol uniform(const Expansion& e, const Shape& shape, DType dtype, int64_t draw = 0);
/// The same numbers, by the node's `Expansion::random_stream`.
Symbol uniform(int64_t stream, const Shape& shape, DType dtype, int64_t draw = 0);
/// What `math::uniform` draws them from.
View key_of_draw(const Binder& b, int64_t stream, int64_t draw);

// Element-wise, with broadcasting.

/// In its compute type, so that a chain of operators on a half type rounds only once.
Symbol widen(const Symbol& x);
/// `cast`, unless it has that dtype already.
Symbol as(DType dtype, const Symbol& x);
Symbol select(const Symbol& condition, const Symbol& a, const Symbol& b);
/// `x` where the condition is not zero, and elsewhere 0 even if `x` is not finite.
Symbol masked(const Symbol& condition, const Symbol& x);
Symbol multiply_add(const Symbol& a, const Symbol& b, const Symbol& c);
/// Numbers of any dtype truncated to int64. One outside [0, limit) is an error that calls it `what`.
Symbol checked_index(const Symbol& index, int64_t limit, const std::string& what);

// Reductions, which keep their axes with an extent of 1.

Symbol reduce(Reduction reduction, const Symbol& x, const std::vector<int>& axes);
inline Symbol sum_over(const Symbol& x, const std::vector<int>& axes) { return reduce(Reduction::sum, x, axes); }
Symbol mean_over(const Symbol& x, const std::vector<int>& axes);
/// How many elements each result of a reduction takes in.
double count_over(const Shape& shape, const std::vector<int>& axes);
/// The reverse of broadcasting.
Symbol sum_to(const Symbol& x, const Shape& shape);
/// Every axis of that rank but one.
std::vector<int> axes_except(int axis, int rank);

/// sqrt(weight * sum(x^2) + addend) of a compute type, also where the squares overflow or vanish.
Symbol euclidean_norm(const Symbol& x, const std::vector<int>& axes, double weight = 1, double addend = 0);
/// sqrt(squares(1) + addend), where `squares` sums the squares of some numbers, each `rescaled` by its argument. Where
/// that leaves the dtype's range, the sum with a power of two is used. Fusion makes one pass of all these sums.
Symbol root_of_squares(const std::function<Symbol(double factor)>& squares, double addend);
Symbol rescaled(const Symbol& x, double factor);

// Indexing. Indices are int64, with the data's rank, and broadcast along every axis but the indexed one.

/// For each index, that entry of the axis; 0 where the index is out of range, as -1 is.
Symbol gather(const Symbol& x, const Symbol& indices, int axis);
/// The adjoint: zeros with `extent` entries along the axis, to which each value is added at its index.
Symbol scatter_add(const Symbol& values, const Symbol& indices, int axis, int64_t extent);
/// The indices of the first `count` entries of an axis in sorted order. Ties keep their order; NaN is the greatest.
Symbol sorted_indices(const Symbol& x, int axis, bool descending, int64_t count);

struct Transposes {
  bool a = false;
  bool b = false;
};
/// Matrix products over the last two axes, plus a vector. The leading axes must be equal.
Symbol matmul(const Symbol& a, const Symbol& b, Transposes transposes = {}, const Symbol& bias = {});
void relate_matmul(const Rule& r, Transposes transposes, bool has_bias);

/// The operations of a product whose every element sums `depth` terms.
double product_flops(const Shape& output, int64_t depth);

// For kernels that work on the rows of a matrix.

/// One axis as the columns, and all others as the rows.
View as_matrix(Program& program, const View& view, int axis);
/// The reverse.
View from_matrix(Program& program, const View& matrix, const Shape& shape, int axis);

}  // namespace symgraph::core

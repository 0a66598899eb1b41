#include <ranges>

#include "symgraph/ops/axes.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/indexing/axes.hpp"
#include "symgraph/ops/linear.hpp"

namespace symgraph {
namespace {

template <bool adds>
struct GemmOp : Gemm {
  static constexpr std::string_view name = adds ? "_linalg_gemm" : "_linalg_gemm2";
  static constexpr std::string_view doc =
      adds ? "alpha * A * B + beta * C, for batches of matrices." : "alpha * A * B, for batches of matrices.";

  void fields(Fields& f) {
    f("transpose_a", transpose_a, "Transpose the matrices of A.");
    f("transpose_b", transpose_b, "Transpose the matrices of B.");
    f("alpha", alpha, "The factor of the product.");
    if (adds) f("beta", beta, "The factor of C.");
    f("axis", axis, "The axis of the matrices' rows. Their columns are the last one.");
  }
  void relate(const Rule& r) const {
    require(axis != -1, "the rows cannot lie along the last axis");
    const Type t = r.type(floating);
    const Rule::Around batch = r.around(r.dims(), axis < 0 ? axis + 1 : axis);
    const auto matrices = [&](Dim rows, Dim columns) { return Pattern{batch.before, rows, batch.after, columns}; };
    const Dim m = r.dim("m");
    const Dim k = r.dim("k");
    const Dim n = r.dim("n");
    r.input("A", t, transpose_a ? matrices(k, m) : matrices(m, k));
    r.input("B", t, transpose_b ? matrices(n, k) : matrices(k, n));
    if (adds) r.input("C", t, matrices(m, n));
    r.output(t, matrices(m, n));
  }
  Symbol expand(const Expansion& e) const {
    const int rank = e.input().rank();
    const int rows = normalize_axis(axis, rank);
    const auto matrices = [&](Input which) { return core::move_axis(e.input(which), rows, rank - 2); };
    const auto scaled = [](const Symbol& x, double factor) { return factor == 1 ? x : x * factor; };
    const Symbol product = scaled(
        core::move_axis(core::matmul(matrices("A"), matrices("B"), {transpose_a, transpose_b}), rank - 2, rows), alpha);
    // As in BLAS, a beta of 0 leaves C unread, so that it may hold anything.
    return adds && beta != 0 ? product + scaled(e.input("C"), beta) : product;
  }
  double flops(const std::vector<Shape>& inputs, const Shape& output) const {
    const int64_t depth = transpose_a ? inputs[0][normalize_axis(axis, output.size())] : inputs[0].back();
    return core::product_flops(output, depth);
  }
};

struct KhatriRao {
  static constexpr std::string_view name = "khatri_rao", doc = "The Kronecker product of matrices, column by column.";
  int64_t num_args = 1;

  void fields(Fields& f) { f.input_count(num_args); }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dim columns = r.dim("columns");
    const std::vector<Dim> rows = r.dims(num_args);
    for (int64_t i = 0; i < num_args; ++i) r.input(fmt::format("arg{}", i), t, {rows[i], columns});
    r.output(t, {r.product(rows), columns});
  }
  static Symbol expand(const Expansion& e) {
    Symbol product = core::widen(e.input());
    for (const Symbol& next : e.inputs() | std::views::drop(1))
      product = merge_leading(expand_dims(product, 1) * core::widen(next), 2);
    return core::as(e.input().dtype(), product);
  }
};

}  // namespace

Symbol gemm(const Symbol& a, const Symbol& b, const Symbol& c, const Gemm& attributes, Name name) {
  return make(GemmOp<true>{attributes}, {a, b, c}, name);
}

Symbol gemm2(const Symbol& a, const Symbol& b, const Gemm& attributes, Name name) {
  return make(GemmOp<false>{attributes}, {a, b}, name);
}

void add_gemm_ops(Registry& ops) {
  ops.add<GemmOp<true>>({"linalg_gemm"});
  ops.add<GemmOp<false>>({"linalg_gemm2"});
  ops.add<KhatriRao>();
}

}  // namespace symgraph

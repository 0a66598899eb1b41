#include "symgraph/ops/linear.hpp"

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/indexing/axes.hpp"

namespace symgraph {
namespace {

using core::product_flops;
using core::reshape_to;

/// The axes before `cut` as the rows, and the others as the columns.
Symbol as_matrix(const Symbol& x, int cut) {
  return reshape_to(x, {x.shape().sub(0, cut).elements(), x.shape().sub(cut, x.rank()).elements()});
}

struct FullyConnectedOp : FullyConnected {
  static constexpr std::string_view name = "FullyConnected", doc = "data * weight^T + bias.";

  static void traits(Traits& t) { t.initial_values = {{"bias", {0.0}}}; }
  void fields(Fields& f) {
    f("num_hidden", num_hidden, "The output's width.").required().at_least(1);
    f("no_bias", no_bias, "Leave out the learned offset.");
    f("flatten", flatten, "Treat all axes after the first as features, rather than only the last.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims batch = flatten ? r.join({r.dim("batch")}) : r.dims();
    const Dims features = flatten ? r.dims() : r.join({r.dim("in")});
    const Dim in = r.dim("in");
    const Dim out = r.dim("num_hidden", num_hidden);
    r.input("data", t, {batch, features});
    r.same(in, r.elements(features));
    r.parameter("weight", t, {out, in});
    if (!no_bias) {
      const Dims trailing = r.dims();  // MXNet also takes a column.
      r.parameter("bias", t, {out, trailing});
      r.same(r.elements(trailing), 1);
      r.prefer(trailing, Shape{});
    }
    r.output(t, {batch, out});
  }
  Symbol expand(const Expansion& e) const {
    const Symbol rows = as_matrix(e.input("data"), flatten ? 1 : e.input("data").rank() - 1);
    const Symbol bias = no_bias ? Symbol() : reshape_to(e.input("bias"), {num_hidden});
    return reshape_to(core::matmul(rows, e.input("weight"), {.b = true}, bias), e.output_type().shape);
  }
  static double flops(const std::vector<Shape>& inputs, const Shape& output) {
    return product_flops(output, inputs[1][1]);
  }
};

struct Product : Dot {
  void fields(Fields& f) {
    f("transpose_a", transpose_a, "Contract the other end of lhs.");
    f("transpose_b", transpose_b, "Contract the other end of rhs.");
  }
};

struct DotOp : Product {
  static constexpr std::string_view
      name = "dot",
      doc = "Contracts the last axis of lhs with the first of rhs. Two vectors give the shape (1,).";

  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims left = r.dims();
    const Dims right = r.dims();
    const Dim k = r.dim("the contracted axis");
    r.input("lhs", t, transpose_a ? Pattern{k, left} : Pattern{left, k});
    r.input("rhs", t, transpose_b ? Pattern{right, k} : Pattern{k, right});
    r.output(t, at_least_vector(r, {left, right}));
  }
  Symbol expand(const Expansion& e) const {
    const Symbol lhs = as_matrix(e.input(0), transpose_a ? 1 : e.input(0).rank() - 1);
    const Symbol rhs = as_matrix(e.input(1), transpose_b ? e.input(1).rank() - 1 : 1);
    return reshape_to(core::matmul(lhs, rhs, {transpose_a, transpose_b}), e.output_type().shape);
  }
  double flops(const std::vector<Shape>& inputs, const Shape& output) const {
    return product_flops(output, transpose_a ? inputs[0].front() : inputs[0].back());
  }
};

struct BatchDotOp : Product {
  static constexpr std::string_view name = "batch_dot",
                                    doc = "Matrix products over the last two axes; the leading axes must agree.";

  void relate(const Rule& r) const { core::relate_matmul(r, {transpose_a, transpose_b}, false); }
  Symbol expand(const Expansion& e) const { return core::matmul(e.input(0), e.input(1), {transpose_a, transpose_b}); }
  double flops(const std::vector<Shape>& inputs, const Shape& output) const {
    return product_flops(output, inputs[0].end()[transpose_a ? -2 : -1]);
  }
};

}  // namespace

Symbol fully_connected(const Inputs& inputs, const FullyConnected& attributes, Name name) {
  return make(FullyConnectedOp{attributes}, inputs, name);
}

Symbol dot(const Symbol& lhs, const Symbol& rhs, const Dot& attributes, Name name) {
  return make(DotOp{{attributes}}, {lhs, rhs}, name);
}

Symbol batch_dot(const Symbol& lhs, const Symbol& rhs, const Dot& attributes, Name name) {
  return make(BatchDotOp{{attributes}}, {lhs, rhs}, name);
}

void add_linear_ops(Registry& ops) {
  ops.add<FullyConnectedOp>({"_npx_fully_connected"});
  ops.add<DotOp>();
  ops.add<BatchDotOp>({"_npx_batch_dot"});
}

}  // namespace symgraph

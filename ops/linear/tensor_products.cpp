// NumPy's matrix products.

#include "symgraph/ops/axes.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/linear.hpp"

namespace symgraph {
namespace {

struct Contraction {
  /// States the ports, and calls `output_of` with the operands' axes once both ranks are known.
  static void relate_operands(const Rule& r, Pattern (*output_of)(const Rule&, std::vector<Dim>, std::vector<Dim>)) {
    const Type t = r.type(floating);
    const Dims lhs = r.dims();
    const Dims rhs = r.dims();
    const Dims output = r.dims();
    r.input("lhs", t, lhs);
    r.input("rhs", t, rhs);
    r.output(t, output);
    r.when_ranked(lhs, [=](const Rule& r, const std::vector<Dim>& left) {
      r.when_ranked(
          rhs, [=](const Rule& r, const std::vector<Dim>& right) { r.same_shape(output, output_of(r, left, right)); });
    });
  }

  /// Removes the last axis of lhs, and the last but one of rhs or else its only one; they must agree.
  static void contract(const Rule& r, std::vector<Dim>& lhs, std::vector<Dim>& rhs) {
    const auto contracted = rhs.end() - (rhs.size() == 1 ? 1 : 2);
    const Dim depth = r.dim("the contracted axis");
    r.same(depth, lhs.back());
    r.same(depth, *contracted);
    lhs.pop_back();
    rhs.erase(contracted);
  }

  static double flops(const std::vector<Shape>& inputs, const Shape& output) {
    const bool scales = inputs[0].empty() || inputs[1].empty();
    return scales ? 0 : core::product_flops(output, inputs[0].back());
  }
};

struct NumpyDot : Contraction {
  static constexpr std::string_view
      name = "_np_dot",
      doc = "Contracts the last axis of lhs with the last but one of rhs, or with its only one. A scalar multiplies.";

  static void relate(const Rule& r) {
    relate_operands(r, [](const Rule& r, std::vector<Dim> lhs, std::vector<Dim> rhs) {
      if (!lhs.empty() && !rhs.empty()) contract(r, lhs, rhs);
      lhs.insert(lhs.end(), rhs.begin(), rhs.end());
      return Pattern(lhs);
    });
  }
  static Symbol expand(const Expansion& e) {
    const Symbol& lhs = e.input(0);
    const Symbol& rhs = e.input(1);
    if (lhs.rank() == 0 || rhs.rank() == 0) return lhs * rhs;
    return core::reshape_to(dot(lhs, core::move_axis(rhs, std::max(rhs.rank() - 2, 0), 0)), e.output_type().shape);
  }
};

struct NumpyMatmul : Contraction {
  static constexpr std::string_view
      name = "_npi_matmul",
      doc =
          "Matrix products over the last two axes; the leading axes broadcast. A vector is a row on the left and a "
          "column on the right.";

  /// The leading axes, and the one that is left of the matrix, if any.
  static std::pair<Dims, Dims> batch_and_rest(const Rule& r, const std::vector<Dim>& axes) {
    const auto cut = axes.empty() ? axes.end() : axes.end() - 1;
    return {r.join(std::vector(axes.begin(), cut)), r.join(std::vector(cut, axes.end()))};
  }

  static void relate(const Rule& r) {
    relate_operands(r, [](const Rule& r, std::vector<Dim> lhs, std::vector<Dim> rhs) {
      require(!lhs.empty() && !rhs.empty(), "a scalar is not a matrix");
      contract(r, lhs, rhs);
      const auto [left_batch, rows] = batch_and_rest(r, lhs);
      const auto [right_batch, columns] = batch_and_rest(r, rhs);
      return Pattern{r.broadcast(left_batch, right_batch), rows, columns};
    });
  }
  static Symbol expand(const Expansion& e) {
    // With one matrix on the right, all rows make one product.
    if (e.input(1).rank() <= 2) return NumpyDot::expand(e);
    const Symbol lhs = e.input(0).rank() == 1 ? expand_dims(e.input(0), 0) : e.input(0);
    const Symbol& rhs = e.input(1);
    const Shape batch = broadcast_shapes(lhs.shape().sub(0, lhs.rank() - 2), rhs.shape().sub(0, rhs.rank() - 2));
    const auto batched = [&](const Symbol& x) {
      Shape shape = batch;
      shape.insert(shape.end(), x.shape().end() - 2, x.shape().end());
      return core::broadcast_to(x, shape);
    };
    return core::reshape_to(core::matmul(batched(lhs), batched(rhs)), e.output_type().shape);
  }
};

}  // namespace

Symbol qualified::matmul(const Symbol& lhs, const Symbol& rhs, Name name) {
  return make(NumpyMatmul{}, {lhs, rhs}, name);
}

void add_numpy_product_ops(Registry& ops) {
  ops.add<NumpyDot>({"_npi_dot"});
  ops.add<NumpyMatmul>();
}

}  // namespace symgraph

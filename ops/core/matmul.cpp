#include "symgraph/ops/core/core.hpp"

namespace symgraph::core {
namespace {

struct Matmul {
  static constexpr std::string_view name = "_matmul", doc = "Matrix products over the last two axes.";
  Transposes transposes;
  bool has_bias = false;

  void fields(Fields& f) {
    f("transpose_a", transposes.a, "Swap the last two axes of a.");
    f("transpose_b", transposes.b, "Swap the last two axes of b.");
    f("has_bias", has_bias, "Add a vector to each row.");
  }
  void relate(const Rule& r) const { relate_matmul(r, transposes, has_bias); }
  View prepare(const Binder& b) const {
    const auto bias = has_bias ? std::optional(b.input("bias")) : std::nullopt;
    const auto& [shape, dtype] = b.output_type();
    if (b.input("lhs").elements() == 0) return bias ? bias->broadcast(shape) : b.program().full(shape, 0, dtype);
    return b.backend().matmul(b.program(), transposes.a ? b.input("lhs").transposed() : b.input("lhs"),
                              transposes.b ? b.input("rhs").transposed() : b.input("rhs"), bias);
  }
  /// Each gradient is a product that comes out in its input's own layout.
  void gradient(Backward& g) const {
    const Symbol a = g.input("lhs");
    const Symbol b = g.input("rhs");
    const Symbol dy = g.output_grad();
    g.set("lhs", transposes.a ? matmul(b, dy, {transposes.b, true}) : matmul(dy, b, {false, !transposes.b}));
    g.set("rhs", transposes.b ? matmul(dy, a, {true, transposes.a}) : matmul(a, dy, {!transposes.a, false}));
    if (has_bias) g.set("bias", sum_to(dy, g.input("bias").shape()));
  }
};

}  // namespace

void relate_matmul(const Rule& r, Transposes transposes, bool has_bias) {
  const Type t = r.type(floating);
  const Dims batch = r.dims();
  const Dim m = r.dim("m");
  const Dim k = r.dim("k");
  const Dim n = r.dim("n");
  r.input("lhs", t, transposes.a ? Pattern{batch, k, m} : Pattern{batch, m, k});
  r.input("rhs", t, transposes.b ? Pattern{batch, n, k} : Pattern{batch, k, n});
  if (has_bias) r.input("bias", t, {n});
  r.output(t, {batch, m, n});
}

double product_flops(const Shape& output, int64_t depth) {
  return 2.0 * static_cast<double>(output.elements()) * static_cast<double>(depth);
}

Symbol matmul(const Symbol& a, const Symbol& b, Transposes transposes, const Symbol& bias) {
  return bias.defined() ? make(Matmul{transposes, true}, {a, b, bias}) : make(Matmul{transposes}, {a, b});
}

}  // namespace symgraph::core

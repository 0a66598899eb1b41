// Element-wise functions beyond arithmetic.

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/elementwise/binary.hpp"

namespace symgraph {
namespace {

using X = const Expr&;
using S = const Symbol&;
using O = const Operand&;

/// `dy * side / (y^2 + x^2)`, whose squares would overflow a half type.
Symbol over_squared_radius(S dy, O side, O y, O x) {
  const auto wide = [](O operand) { return core::widen(*operand.symbol); };
  return core::as(dy.dtype(), core::widen(dy) * wide(side) / (square(wide(y)) + square(wide(x))));
}

constexpr BinaryFunction angle{{.broadcast = "atan2"},
                               "The angle, from -pi to pi, of the point with ordinate a and abscissa b.",
                               floating,
                               math::atan2,
                               [](S dy, O y, O x, S) { return over_squared_radius(dy, x, y, x); },
                               [](S dy, O y, O x, S) { return -over_squared_radius(dy, y, y, x); }};

/// In float64, since the terms of its logarithm cancel.
Expr gamma_density_formula(X given_a, X given_x) {
  const Expr a = given_a.cast(DType::float64);
  const Expr x = given_x.cast(DType::float64);
  const Expr density = math::exp(math::select(a - 1, (a - 1) * math::log(x), 0) - x - math::lgamma(a));
  return math::select((a > 0) * (x >= 0), density, std::numeric_limits<double>::quiet_NaN());
}

constexpr BinaryFunction gamma_density{{.broadcast = "_gamma_density"},
                                       "b^(a - 1) e^-b / gamma(a).",
                                       floating,
                                       gamma_density_formula,
                                       nullptr,
                                       [](S dy, O a, O x, S y) { return dy * y * ((a - 1) / x - 1); }};

Symbol lower_gamma_by_x(S dy, O a, O x, S /*y*/) {
  return dy * apply_broadcast(gamma_density, *a.symbol, *x.symbol, {});
}

constexpr BinaryFunction lower_gamma{
    {.broadcast = "igamma"},
    "The regularised lower incomplete gamma function P(a, b); NaN unless a > 0 and b >= 0. Only b has a gradient.",
    floating,
    math::igamma,
    nullptr,
    lower_gamma_by_x};

constexpr BinaryFunction upper_gamma{{.broadcast = "igammac"},
                                     "1 - igamma(a, b), accurate where that is tiny.",
                                     floating,
                                     math::igammac,
                                     nullptr,
                                     [](S dy, O a, O x, S y) { return -lower_gamma_by_x(dy, a, x, y); }};

struct QuadraticOp : Quadratic, core::SameType<floating> {
  static constexpr std::string_view name = "_contrib_quadratic", doc = "a x^2 + b x + c.";

  void fields(Fields& f) {
    f("a", a, "The coefficient of x^2.");
    f("b", b, "The coefficient of x.");
    f("c", c, "The constant.");
  }
  Symbol expand(const Expansion& e) const {
    const Symbol x = core::widen(e.input());
    return core::as(e.input().dtype(), (x * a + b) * x + c);
  }
};

}  // namespace

Symbol atan2(S y, S x, Name name) { return apply_broadcast(angle, y, x, name); }
Symbol igamma(S a, S x, Name name) { return apply_broadcast(lower_gamma, a, x, name); }
Symbol igammac(S a, S x, Name name) { return apply_broadcast(upper_gamma, a, x, name); }
Symbol quadratic(S x, const Quadratic& attributes, Name name) { return make(QuadraticOp{attributes}, {x}, name); }

void add_special_function_ops(Registry& ops) {
  for (const BinaryFunction* function : {&angle, &lower_gamma, &upper_gamma}) add_binary_function(ops, *function);
  ops.add<QuadraticOp>();
}

}  // namespace symgraph

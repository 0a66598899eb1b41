// Rounding, trigonometry and the other functions of a maths library.

#include "symgraph/ops/math.hpp"

#include <numbers>

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/elementwise/binary.hpp"
#include "symgraph/ops/elementwise/unary.hpp"

namespace symgraph {
namespace {

using X = const Expr&;
using S = const Symbol&;
using O = const Operand&;
using std::numbers::ln10, std::numbers::ln2, std::numbers::inv_sqrtpi;

constexpr double one_degree = std::numbers::pi / 180;

constexpr UnaryFunction trigamma{"_trigamma", "The derivative of digamma.", floating, math::trigamma,
                                 [](S, S, S) -> Symbol { fail("the gamma function has only two derivatives here"); }};

constexpr UnaryFunction digamma{"_digamma", "The derivative of gammaln.", floating, math::digamma,
                                [](S dy, S x, S) { return dy * make(UnaryOp(trigamma), {x}); }};

/// 1 - x^2, accurate where x is near 1 or -1.
Symbol one_minus_square(S x) { return (1 - x) * (1 + x); }

Expr round_halves_down(X x) { return math::ceil(x) - (math::ceil(x) - x >= 0.5); }

Expr softplus(X x) { return math::maximum(x, 0) + math::log1p(math::exp(-math::abs(x))); }

Symbol mish_derivative(S dy, S narrow, S /*y*/) {
  const Symbol x = core::widen(narrow);
  const Symbol gate = tanh(-log_sigmoid(-x));
  return core::as(dy.dtype(), core::widen(dy) * (gate + x * sigmoid(x) * one_minus_square(gate)));
}

constexpr auto math_functions = std::to_array<UnaryFunction>({
    {"ceil _npi_ceil", "The least integer that is at least x.", numeric, rounded<math::ceil>, nullptr},
    {"trunc fix _npi_trunc _npi_fix", "Rounds toward zero.", numeric, rounded<math::trunc>, nullptr},
    {"round", "The nearest integer; halves go away from zero.", numeric, rounded<math::round>, nullptr},
    {"rint _npi_rint", "The nearest integer; halves go down.", numeric, rounded<round_halves_down>, nullptr},
    {"_contrib_round_ste", "round, with the gradient of the identity.", floating, math::round,
     [](S dy, S, S) { return dy; }},
    {"_contrib_sign_ste", "sign, with the gradient of the identity.", floating, [](X x) { return (x > 0) - (x < 0); },
     [](S dy, S, S) { return dy; }},
    {"reciprocal _npi_reciprocal", "1 / x.", floating, [](X x) { return 1 / x; },
     [](S dy, S, S y) { return -(dy * y * y); }},
    {"cbrt _npi_cbrt", "The cube root.", floating, math::cbrt, [](S dy, S, S y) { return dy / (square(y) * 3); }},
    {"rcbrt", "1 / cbrt(x).", floating, [](X x) { return 1 / math::cbrt(x); },
     [](S dy, S x, S y) { return dy * (y / x / -3); }},
    {"log2 _npi_log2", "The logarithm to base 2.", floating, math::log2, [](S dy, S x, S) { return dy / x / ln2; }},
    {"log10 _npi_log10", "The logarithm to base 10.", floating, math::log10,
     [](S dy, S x, S) { return dy / x / ln10; }},
    {"sin _npi_sin", "The sine.", floating, math::sin, [](S dy, S x, S) { return dy * cos(x); }},
    {"cos _npi_cos", "The cosine.", floating, math::cos, [](S dy, S x, S) { return -(dy * sin(x)); }},
    {"tan _npi_tan", "The tangent.", floating, math::tan, [](S dy, S, S y) { return dy * (square(y) + 1); }},
    {"arcsin _npi_arcsin", "The inverse sine.", floating, math::asin,
     [](S dy, S x, S) { return dy * rsqrt(one_minus_square(x)); }},
    {"arccos _npi_arccos", "The inverse cosine.", floating, math::acos,
     [](S dy, S x, S) { return -(dy * rsqrt(one_minus_square(x))); }},
    {"arctan _npi_arctan", "The inverse tangent.", floating, math::atan,
     [](S dy, S x, S) { return dy / (square(x) + 1); }},
    {"sinh _npi_sinh", "The hyperbolic sine.", floating, math::sinh, [](S dy, S x, S) { return dy * cosh(x); }},
    {"cosh _npi_cosh", "The hyperbolic cosine.", floating, math::cosh, [](S dy, S x, S) { return dy * sinh(x); }},
    {"arcsinh _npi_arcsinh", "The inverse hyperbolic sine.", floating, math::asinh,
     [](S dy, S x, S) { return dy / hypot(x, 1); }},
    {"arccosh _npi_arccosh", "The inverse hyperbolic cosine.", floating, math::acosh,
     [](S dy, S x, S) { return dy * rsqrt(x - 1) * rsqrt(x + 1); }},
    {"arctanh _npi_arctanh", "The inverse hyperbolic tangent.", floating, math::atanh,
     [](S dy, S x, S) { return dy / one_minus_square(x); }},
    {"degrees _npi_degrees", "Radians as degrees.", floating, [](X x) { return x / one_degree; },
     [](S dy, S, S) { return dy / one_degree; }},
    {"radians _npi_radians", "Degrees as radians.", floating, [](X x) { return x * one_degree; },
     [](S dy, S, S) { return dy * one_degree; }},
    {"erfinv _npx_erfinv", "The inverse of the error function.", floating, math::erfinv,
     [](S dy, S, S y) { return dy * exp(square(y)) / (2 * inv_sqrtpi); }},
    {"gamma _npx_gamma", "The gamma function.", floating, math::tgamma,
     [](S dy, S x, S y) { return dy * y * make(UnaryOp(digamma), {x}); }},
    {"gammaln _npx_gammaln", "The logarithm of the gamma function's magnitude.", floating, math::lgamma,
     [](S dy, S x, S) { return dy * make(UnaryOp(digamma), {x}); }},
    {"log_sigmoid", "log(sigmoid(x)), without overflow.", floating, [](X x) { return -softplus(-x); },
     [](S dy, S x, S) { return dy * sigmoid(-x); }},
    {"mish", "x tanh(log(1 + e^x)).", floating, [](X x) { return x * math::tanh(softplus(x)); }, mish_derivative},
});

struct HardSigmoidOp : HardSigmoid, core::SameType<floating> {
  static constexpr std::string_view name = "hard_sigmoid",
                                    doc = "alpha x + beta, limited to [0, 1]. The gradient is 0 at both limits.";

  void fields(Fields& f) {
    f("alpha", alpha, "The slope.");
    f("beta", beta, "The value at 0.");
  }
  Expr prepare(const Binder& b) const { return math::minimum(math::maximum(Expr(b.input()) * alpha + beta, 0), 1); }
  void gradient(Backward& g) const {
    const Symbol line = core::widen(g.input()) * alpha + beta;
    g.set(0, core::masked(greater(line, 0) * less(line, 1), g.output_grad() * alpha));
  }
};

Expr floored_remainder(X a, X b) {
  const Expr rest = math::fmod(a, b);
  const Expr has_wrong_sign = math::select(b < 0, rest > 0, rest < 0);
  return math::select(b, math::select(has_wrong_sign, rest + b, rest), 0);
}

constexpr BinaryFunction modulo{{"_mod _Mod", "broadcast_mod", "_mod_scalar _ModScalar", "_rmod_scalar _RModScalar"},
                                "The remainder of a / b, with the sign of b; 0 for a zero divisor.",
                                numeric,
                                floored_remainder,
                                [](S dy, O, O, S) { return dy; },
                                [](S dy, O a, O b, S y) { return core::masked(*b.symbol, dy * round((y - a) / b)); }};

constexpr BinaryFunction hypotenuse{
    {"_hypot _Hypot", "broadcast_hypot _npi_hypot", "_hypot_scalar _HypotScalar _npi_hypot_scalar"},
    "sqrt(a^2 + b^2), without overflow. Its gradient at the origin is 0.",
    floating,
    math::hypot,
    [](S dy, O a, O, S y) { return core::masked(y, dy * (a / y)); },
    [](S dy, O, O b, S y) { return core::masked(y, dy * (b / y)); }};

}  // namespace

Symbol ceil(S x, Name name) { return make(UnaryOp(row_of(math_functions, "ceil")), {x}, name); }
Symbol trunc(S x, Name name) { return make(UnaryOp(row_of(math_functions, "trunc")), {x}, name); }
Symbol round(S x, Name name) { return make(UnaryOp(row_of(math_functions, "round")), {x}, name); }
Symbol rint(S x, Name name) { return make(UnaryOp(row_of(math_functions, "rint")), {x}, name); }
Symbol reciprocal(S x, Name name) { return make(UnaryOp(row_of(math_functions, "reciprocal")), {x}, name); }
Symbol cbrt(S x, Name name) { return make(UnaryOp(row_of(math_functions, "cbrt")), {x}, name); }
Symbol rcbrt(S x, Name name) { return make(UnaryOp(row_of(math_functions, "rcbrt")), {x}, name); }
Symbol log2(S x, Name name) { return make(UnaryOp(row_of(math_functions, "log2")), {x}, name); }
Symbol log10(S x, Name name) { return make(UnaryOp(row_of(math_functions, "log10")), {x}, name); }
Symbol sin(S x, Name name) { return make(UnaryOp(row_of(math_functions, "sin")), {x}, name); }
Symbol cos(S x, Name name) { return make(UnaryOp(row_of(math_functions, "cos")), {x}, name); }
Symbol tan(S x, Name name) { return make(UnaryOp(row_of(math_functions, "tan")), {x}, name); }
Symbol arcsin(S x, Name name) { return make(UnaryOp(row_of(math_functions, "arcsin")), {x}, name); }
Symbol arccos(S x, Name name) { return make(UnaryOp(row_of(math_functions, "arccos")), {x}, name); }
Symbol arctan(S x, Name name) { return make(UnaryOp(row_of(math_functions, "arctan")), {x}, name); }
Symbol sinh(S x, Name name) { return make(UnaryOp(row_of(math_functions, "sinh")), {x}, name); }
Symbol cosh(S x, Name name) { return make(UnaryOp(row_of(math_functions, "cosh")), {x}, name); }
Symbol arcsinh(S x, Name name) { return make(UnaryOp(row_of(math_functions, "arcsinh")), {x}, name); }
Symbol arccosh(S x, Name name) { return make(UnaryOp(row_of(math_functions, "arccosh")), {x}, name); }
Symbol arctanh(S x, Name name) { return make(UnaryOp(row_of(math_functions, "arctanh")), {x}, name); }
Symbol degrees(S x, Name name) { return make(UnaryOp(row_of(math_functions, "degrees")), {x}, name); }
Symbol radians(S x, Name name) { return make(UnaryOp(row_of(math_functions, "radians")), {x}, name); }
Symbol erfinv(S x, Name name) { return make(UnaryOp(row_of(math_functions, "erfinv")), {x}, name); }
Symbol gamma(S x, Name name) { return make(UnaryOp(row_of(math_functions, "gamma")), {x}, name); }
Symbol gammaln(S x, Name name) { return make(UnaryOp(row_of(math_functions, "gammaln")), {x}, name); }
Symbol log_sigmoid(S x, Name name) { return make(UnaryOp(row_of(math_functions, "log_sigmoid")), {x}, name); }
Symbol mish(S x, Name name) { return make(UnaryOp(row_of(math_functions, "mish")), {x}, name); }

Symbol hard_sigmoid(S x, const HardSigmoid& attributes, Name name) {
  return make(HardSigmoidOp{attributes}, {x}, name);
}

Symbol mod(O lhs, O rhs, Name name) { return apply_binary(modulo, lhs, rhs, name); }
Symbol hypot(O lhs, O rhs, Name name) { return apply_binary(hypotenuse, lhs, rhs, name); }

void add_math_ops(Registry& ops) {
  add_unary_functions(ops, math_functions);
  ops.add<HardSigmoidOp>();
  add_binary_function(ops, modulo);
  add_binary_function(ops, hypotenuse);
}

}  // namespace symgraph

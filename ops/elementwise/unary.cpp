#include "symgraph/ops/elementwise/unary.hpp"

#include <numbers>

#include "symgraph/ops/core/families.hpp"

namespace symgraph {
namespace {

using X = const Expr&;
using S = const Symbol&;

// Derivatives use the output where they can, so that the input need not be kept.
constexpr std::array<UnaryFunction, 16> functions{{
    {"negative _npi_negative", "-x.", numeric, [](X x) { return -x; }, [](S dy, S, S) { return -dy; }},
    {"abs _npi_absolute _npi_abs", "|x|.", numeric, math::abs, [](S dy, S x, S) { return dy * sign(x); }},
    {"sign _npi_sign", "-1, 0 or 1.", numeric, [](X x) { return (x > 0) - (x < 0); }, nullptr},
    {"floor _npi_floor", "The greatest integer that is at most x.", numeric, rounded<math::floor>, nullptr},
    {"square _npi_square", "x^2.", numeric, [](X x) { return x * x; }, [](S dy, S x, S) { return dy * (x * 2); }},
    {"sqrt _npi_sqrt", "The square root.", floating, math::sqrt, [](S dy, S, S y) { return dy / (y * 2); }},
    {"rsqrt", "1 / sqrt(x).", floating, [](X x) { return 1 / math::sqrt(x); },
     [](S dy, S x, S y) { return dy * (y / x * -0.5); }},
    {"exp _npi_exp", "e^x.", floating, math::exp, [](S dy, S, S y) { return dy * y; }},
    {"expm1 _npi_expm1", "e^x - 1, accurate near 0.", floating, math::expm1, [](S dy, S, S y) { return dy * (y + 1); }},
    {"log _npi_log", "The natural logarithm.", floating, math::log, [](S dy, S x, S) { return dy / x; }},
    {"log1p _npi_log1p", "log(1 + x), accurate near 0.", floating, math::log1p,
     [](S dy, S x, S) { return dy / (x + 1); }},
    {"erf _npx_erf", "The error function.", floating, math::erf,
     [](S dy, S x, S) { return dy * (exp(-square(x)) * (2 * std::numbers::inv_sqrtpi)); }},
    {"relu _npx_relu", "max(x, 0). Its gradient at 0 is 0.", numeric, [](X x) { return math::maximum(x, 0); },
     [](S dy, S, S y) { return core::masked(y, dy); }},
    {"sigmoid _npx_sigmoid", "1 / (1 + e^-x).", floating, [](X x) { return 1 / (1 + math::exp(-x)); },
     [](S dy, S, S y) { return dy * (y * (1 - y)); }},
    {"tanh _npi_tanh", "The hyperbolic tangent.", floating, math::tanh,
     [](S dy, S, S y) { return dy * (1 - square(y)); }},
    {"softsign", "x / (1 + |x|).", floating, [](X x) { return x / (1 + math::abs(x)); },
     [](S dy, S x, S) { return dy / square(1 + abs(x)); }},
}};

}  // namespace

Symbol negative(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "negative")), {x}, name); }
Symbol abs(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "abs")), {x}, name); }
Symbol sign(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "sign")), {x}, name); }
Symbol floor(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "floor")), {x}, name); }
Symbol square(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "square")), {x}, name); }
Symbol sqrt(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "sqrt")), {x}, name); }
Symbol rsqrt(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "rsqrt")), {x}, name); }
Symbol exp(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "exp")), {x}, name); }
Symbol expm1(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "expm1")), {x}, name); }
Symbol log(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "log")), {x}, name); }
Symbol log1p(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "log1p")), {x}, name); }
Symbol erf(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "erf")), {x}, name); }
Symbol relu(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "relu")), {x}, name); }
Symbol sigmoid(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "sigmoid")), {x}, name); }
Symbol tanh(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "tanh")), {x}, name); }
Symbol softsign(const Symbol& x, Name name) { return make(UnaryOp(row_of(functions, "softsign")), {x}, name); }

Symbol operator-(const Operand& x) { return negative(x.symbol.value_or(Symbol()), x.where); }

void add_unary_ops(Registry& ops) { add_unary_functions(ops, functions); }

}  // namespace symgraph

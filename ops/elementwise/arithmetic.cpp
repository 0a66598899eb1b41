#include <cmath>

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/elementwise/binary.hpp"

namespace symgraph {
namespace {

using X = const Expr&;
using S = const Symbol&;
using O = const Operand&;

constexpr BinaryFunction addition{
    {"elemwise_add _plus _Plus _add _grad_add", "broadcast_add broadcast_plus", "_plus_scalar _PlusScalar"},
    "a + b.",
    numeric,
    [](X a, X b) { return a + b; },
    [](S dy, O, O, S) { return dy; },
    [](S dy, O, O, S) { return dy; },
    true};

constexpr BinaryFunction subtraction{{"elemwise_sub _minus _Minus _sub", "broadcast_sub broadcast_minus",
                                      "_minus_scalar _MinusScalar", "_rminus_scalar _RMinusScalar"},
                                     "a - b.",
                                     numeric,
                                     [](X a, X b) { return a - b; },
                                     [](S dy, O, O, S) { return dy; },
                                     [](S dy, O, O, S) { return -dy; },
                                     true};

constexpr BinaryFunction multiplication{{"elemwise_mul _mul _Mul", "broadcast_mul", "_mul_scalar _MulScalar"},
                                        "a * b.",
                                        numeric,
                                        [](X a, X b) { return a * b; },
                                        [](S dy, O, O b, S) { return dy * b; },
                                        [](S dy, O a, O, S) { return dy * a; },
                                        true};

constexpr BinaryFunction division{
    {"elemwise_div _div _Div", "broadcast_div", "_div_scalar _DivScalar", "_rdiv_scalar _RDivScalar"},
    "a / b. Integers truncate, and give 0 for a zero divisor.",
    numeric,
    [](X a, X b) { return a / b; },
    [](S dy, O, O b, S) { return dy / b; },
    [](S dy, O, O b, S y) { return -(dy * y / b); },
    true};

Symbol power_by_base(S dy, O a, O b, S /*y*/) {
  if (b.symbol) return core::masked(*b.symbol, dy * b * power(a, b - 1));
  return b.number == 0 ? core::full_like(dy, 0) : dy * b * power(a, b.number - 1);
}

Symbol power_by_exponent(S dy, O a, O /*b*/, S y) {
  return core::masked(y, dy * y * (a.symbol ? Operand(log(*a.symbol)) : Operand(std::log(a.number))));
}

constexpr BinaryFunction exponentiation{
    {"_power _Power", "broadcast_power", "_power_scalar _PowerScalar", "_rpower_scalar _RPowerScalar"},
    "a to the power b.",
    numeric,
    math::power,
    power_by_base,
    power_by_exponent};

constexpr BinaryFunction larger{
    {"_maximum _Maximum", "broadcast_maximum _npi_maximum", "_maximum_scalar _MaximumScalar _npi_maximum_scalar"},
    "The larger of a and b. At a tie a gets the gradient.",
    numeric,
    math::maximum,
    [](S dy, O a, O b, S) { return core::masked(greater_equal(a, b), dy); },
    [](S dy, O a, O b, S) { return core::masked(less(a, b), dy); }};

constexpr BinaryFunction smaller{
    {"_minimum _Minimum", "broadcast_minimum _npi_minimum", "_minimum_scalar _MinimumScalar _npi_minimum_scalar"},
    "The smaller of a and b. At a tie a gets the gradient.",
    numeric,
    math::minimum,
    [](S dy, O a, O b, S) { return core::masked(less_equal(a, b), dy); },
    [](S dy, O a, O b, S) { return core::masked(greater(a, b), dy); }};

constexpr BinaryFunction are_equal{{"_equal _Equal", "broadcast_equal", "_equal_scalar _EqualScalar"},
                                   "1 where a = b, else 0.",
                                   any_dtype,
                                   [](X a, X b) { return a == b; }};
constexpr BinaryFunction are_unequal{
    {"_not_equal _Not_Equal", "broadcast_not_equal", "_not_equal_scalar _NotEqualScalar"},
    "0 where a = b, else 1.",
    any_dtype,
    [](X a, X b) { return a != b; }};
constexpr BinaryFunction is_greater{{"_greater _Greater", "broadcast_greater", "_greater_scalar _GreaterScalar"},
                                    "1 where a > b, else 0.",
                                    any_dtype,
                                    [](X a, X b) { return a > b; }};
constexpr BinaryFunction is_at_least{
    {"_greater_equal _Greater_Equal", "broadcast_greater_equal", "_greater_equal_scalar _GreaterEqualScalar"},
    "1 where a >= b, else 0.",
    any_dtype,
    [](X a, X b) { return a >= b; }};
constexpr BinaryFunction is_less{{"_lesser _Lesser", "broadcast_lesser", "_lesser_scalar _LesserScalar"},
                                 "1 where a < b, else 0.",
                                 any_dtype,
                                 [](X a, X b) { return a < b; }};
constexpr BinaryFunction is_at_most{
    {"_lesser_equal _Lesser_Equal", "broadcast_lesser_equal", "_lesser_equal_scalar _LesserEqualScalar"},
    "1 where a <= b, else 0.",
    any_dtype,
    [](X a, X b) { return a <= b; }};

}  // namespace

Symbol add(O lhs, O rhs, Name name) { return apply_binary(addition, lhs, rhs, name); }
Symbol subtract(O lhs, O rhs, Name name) { return apply_binary(subtraction, lhs, rhs, name); }
Symbol multiply(O lhs, O rhs, Name name) { return apply_binary(multiplication, lhs, rhs, name); }
Symbol divide(O lhs, O rhs, Name name) { return apply_binary(division, lhs, rhs, name); }
Symbol power(O lhs, O rhs, Name name) { return apply_binary(exponentiation, lhs, rhs, name); }
Symbol maximum(O lhs, O rhs, Name name) { return apply_binary(larger, lhs, rhs, name); }
Symbol minimum(O lhs, O rhs, Name name) { return apply_binary(smaller, lhs, rhs, name); }

Symbol operator+(O lhs, O rhs) { return add(lhs, rhs, rhs.where); }
Symbol operator-(O lhs, O rhs) { return subtract(lhs, rhs, rhs.where); }
Symbol operator*(O lhs, O rhs) { return multiply(lhs, rhs, rhs.where); }
Symbol operator/(O lhs, O rhs) { return divide(lhs, rhs, rhs.where); }

Symbol equal(O lhs, O rhs, Name name) { return apply_binary(are_equal, lhs, rhs, name); }
Symbol not_equal(O lhs, O rhs, Name name) { return apply_binary(are_unequal, lhs, rhs, name); }
Symbol greater(O lhs, O rhs, Name name) { return apply_binary(is_greater, lhs, rhs, name, &is_less); }
Symbol greater_equal(O lhs, O rhs, Name name) { return apply_binary(is_at_least, lhs, rhs, name, &is_at_most); }
Symbol less(O lhs, O rhs, Name name) { return apply_binary(is_less, lhs, rhs, name, &is_greater); }
Symbol less_equal(O lhs, O rhs, Name name) { return apply_binary(is_at_most, lhs, rhs, name, &is_at_least); }

Symbol broadcast_add(S lhs, S rhs, Name name) { return apply_broadcast(addition, lhs, rhs, name); }
Symbol broadcast_sub(S lhs, S rhs, Name name) { return apply_broadcast(subtraction, lhs, rhs, name); }
Symbol broadcast_mul(S lhs, S rhs, Name name) { return apply_broadcast(multiplication, lhs, rhs, name); }
Symbol broadcast_div(S lhs, S rhs, Name name) { return apply_broadcast(division, lhs, rhs, name); }
Symbol broadcast_power(S lhs, S rhs, Name name) { return apply_broadcast(exponentiation, lhs, rhs, name); }
Symbol broadcast_maximum(S lhs, S rhs, Name name) { return apply_broadcast(larger, lhs, rhs, name); }
Symbol broadcast_minimum(S lhs, S rhs, Name name) { return apply_broadcast(smaller, lhs, rhs, name); }

void add_binary_ops(Registry& ops) {
  for (const BinaryFunction* function :
       {&addition, &subtraction, &multiplication, &division, &exponentiation, &larger, &smaller, &are_equal,
        &are_unequal, &is_greater, &is_at_least, &is_less, &is_at_most}) {
    add_binary_function(ops, *function);
  }
}

}  // namespace symgraph

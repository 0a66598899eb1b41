#pragma once

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

// Functions of each element. Those without a comment are as in <cmath>, or as their names say.
Symbol negative(const Symbol& x, Name name = {});
Symbol abs(const Symbol& x, Name name = {});
Symbol sign(const Symbol& x, Name name = {});
Symbol floor(const Symbol& x, Name name = {});
Symbol square(const Symbol& x, Name name = {});
Symbol sqrt(const Symbol& x, Name name = {});
/// 1 / sqrt(x)
Symbol rsqrt(const Symbol& x, Name name = {});
Symbol exp(const Symbol& x, Name name = {});
Symbol expm1(const Symbol& x, Name name = {});
Symbol log(const Symbol& x, Name name = {});
Symbol log1p(const Symbol& x, Name name = {});
Symbol erf(const Symbol& x, Name name = {});
Symbol relu(const Symbol& x, Name name = {});
Symbol sigmoid(const Symbol& x, Name name = {});
Symbol tanh(const Symbol& x, Name name = {});
/// x / (1 + |x|)
Symbol softsign(const Symbol& x, Name name = {});

struct Quadratic {
  double a = 0;
  double b = 0;
  double c = 0;
};
/// a x^2 + b x + c
Symbol quadratic(const Symbol& x, const Quadratic& attributes, Name name = {});

/// Limits each element to [low, high].
Symbol clip(const Symbol& x, double low, double high, Name name = {});
/// Converts to a dtype; to an integer one by truncating.
Symbol cast(const Symbol& x, DType dtype, Name name = {});
/// x, as a node of its own.
Symbol identity(const Symbol& x, Name name = {});
/// x, with no gradient flowing back through it.
Symbol stop_gradient(const Symbol& x, Name name = {});
/// x, with the gradient that flows back through it multiplied by `factor`.
/// In JSON: _contrib_gradientmultiplier.
Symbol scale_gradient(const Symbol& x, double factor, Name name = {});
/// x, which must have the shape and dtype of `other`. Inference can then work either out from the other.
/// In JSON: _identity_with_attr_like_rhs.
Symbol identity_like(const Symbol& x, const Symbol& other, Name name = {});
/// x where the condition is not zero, and y elsewhere.
Symbol where(const Symbol& condition, const Symbol& x, const Symbol& y, Name name = {});
/// The same, where all three broadcast as in NumPy.
/// In JSON: _npi_where.
Symbol broadcast_where(const Symbol& condition, const Symbol& x, const Symbol& y, Name name = {});
/// The sum of any number of tensors of one shape.
Symbol add_n(const std::vector<Symbol>& terms, Name name = {});

/// One side of an arithmetic operator: a symbol or a number. It also records the calling line.
struct Operand {
  Operand(Symbol symbol, std::source_location where = std::source_location::current())
      : symbol(std::move(symbol)), where(where) {}
  Operand(double number, std::source_location where = std::source_location::current()) : number(number), where(where) {}

  std::optional<Symbol> symbol;
  double number = 0;
  std::source_location where;
};

// Element-wise arithmetic. Two symbols must have one shape, which lets shapes flow backward and catches accidental
// broadcasts. Only inside a gradient or an expansion, where shapes are settled, do these broadcast.
Symbol operator+(const Operand& lhs, const Operand& rhs);
Symbol operator-(const Operand& lhs, const Operand& rhs);
Symbol operator*(const Operand& lhs, const Operand& rhs);
Symbol operator/(const Operand& lhs, const Operand& rhs);
Symbol operator-(const Operand& x);
/// In JSON: elemwise_add, _plus_scalar.
Symbol add(const Operand& lhs, const Operand& rhs, Name name = {});
/// In JSON: elemwise_sub, _minus_scalar, _rminus_scalar.
Symbol subtract(const Operand& lhs, const Operand& rhs, Name name = {});
/// In JSON: elemwise_mul, _mul_scalar.
Symbol multiply(const Operand& lhs, const Operand& rhs, Name name = {});
/// In JSON: elemwise_div, _div_scalar, _rdiv_scalar.
Symbol divide(const Operand& lhs, const Operand& rhs, Name name = {});
Symbol power(const Operand& lhs, const Operand& rhs, Name name = {});
Symbol maximum(const Operand& lhs, const Operand& rhs, Name name = {});
Symbol minimum(const Operand& lhs, const Operand& rhs, Name name = {});

// Comparisons give 1 or 0 in the operands' dtype.
Symbol equal(const Operand& lhs, const Operand& rhs, Name name = {});
Symbol not_equal(const Operand& lhs, const Operand& rhs, Name name = {});
Symbol greater(const Operand& lhs, const Operand& rhs, Name name = {});
Symbol greater_equal(const Operand& lhs, const Operand& rhs, Name name = {});
/// In JSON: _lesser.
Symbol less(const Operand& lhs, const Operand& rhs, Name name = {});
/// In JSON: _lesser_equal.
Symbol less_equal(const Operand& lhs, const Operand& rhs, Name name = {});

// Logic takes whatever is not zero as true, and gives 1 or 0 in the operands' dtype.
Symbol logical_and(const Operand& lhs, const Operand& rhs, Name name = {});
Symbol logical_or(const Operand& lhs, const Operand& rhs, Name name = {});
Symbol logical_xor(const Operand& lhs, const Operand& rhs, Name name = {});
Symbol logical_not(const Symbol& x, Name name = {});

// Arithmetic with NumPy's broadcasting.
Symbol broadcast_add(const Symbol& lhs, const Symbol& rhs, Name name = {});
Symbol broadcast_sub(const Symbol& lhs, const Symbol& rhs, Name name = {});
Symbol broadcast_mul(const Symbol& lhs, const Symbol& rhs, Name name = {});
Symbol broadcast_div(const Symbol& lhs, const Symbol& rhs, Name name = {});
Symbol broadcast_power(const Symbol& lhs, const Symbol& rhs, Name name = {});
Symbol broadcast_maximum(const Symbol& lhs, const Symbol& rhs, Name name = {});
Symbol broadcast_minimum(const Symbol& lhs, const Symbol& rhs, Name name = {});
/// Whether the operands are equal, as bool.
Symbol is_equal(const Symbol& lhs, const Symbol& rhs, Name name = {});
Symbol atan2(const Symbol& y, const Symbol& x, Name name = {});
/// The regularised lower incomplete gamma function P(a, x). Its gradient holds `a` constant.
Symbol igamma(const Symbol& a, const Symbol& x, Name name = {});
/// 1 - P(a, x)
Symbol igammac(const Symbol& a, const Symbol& x, Name name = {});

/// Makes each training `forward` overwrite the variable `target`, which becomes an auxiliary state, with `value`.
/// The result is an empty tensor; it must be among the graph's outputs for the write to happen.
Symbol assign(const Symbol& target, const Symbol& value, Name name = {});

}  // namespace SYMGRAPH_API symgraph

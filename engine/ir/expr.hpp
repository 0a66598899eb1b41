#pragma once

#include <initializer_list>
#include <memory>

#include "symgraph/engine/ir/formula.hpp"

namespace symgraph {

/// An element-wise expression over views, which broadcast. Writing `1 / (1 + exp(-x))` once gives the CPU's vector
/// code and the GPU's source. Views are widened to their compute type; mixed types meet at the wider one.
class Expr {
 public:
  Expr(const View& view);
  /// A number takes the type of what it is combined with.
  Expr(double number);
  Expr(Primitive primitive, std::initializer_list<Expr> arguments);

  /// A compute type.
  DType dtype() const;
  const Shape& shape() const;

  /// Rounded or wrapped as if it were stored in that dtype.
  Expr cast(DType dtype) const;

  /// Appends the code to a formula, and returns the instruction that has the value in the given dtype.
  int emit(Formula& formula, DType dtype) const;

 private:
  struct Term;

  explicit Expr(std::shared_ptr<const Term> term) : term_(std::move(term)) {}
  Expr converted(DType dtype) const;

  std::shared_ptr<const Term> term_;
};

inline Expr operator-(const Expr& x) { return {Primitive::negate, {x}}; }
inline Expr operator+(const Expr& a, const Expr& b) { return {Primitive::add, {a, b}}; }
inline Expr operator-(const Expr& a, const Expr& b) { return {Primitive::subtract, {a, b}}; }
inline Expr operator*(const Expr& a, const Expr& b) { return {Primitive::multiply, {a, b}}; }
inline Expr operator/(const Expr& a, const Expr& b) { return {Primitive::divide, {a, b}}; }
inline Expr operator==(const Expr& a, const Expr& b) { return {Primitive::equal, {a, b}}; }
inline Expr operator!=(const Expr& a, const Expr& b) { return {Primitive::not_equal, {a, b}}; }
inline Expr operator<(const Expr& a, const Expr& b) { return {Primitive::less, {a, b}}; }
inline Expr operator<=(const Expr& a, const Expr& b) { return {Primitive::less_equal, {a, b}}; }
inline Expr operator>(const Expr& a, const Expr& b) { return b < a; }
inline Expr operator>=(const Expr& a, const Expr& b) { return b <= a; }

/// The functions of expressions. They have a namespace because graph operators have the same names.
namespace math {

inline Expr abs(const Expr& x) { return {Primitive::abs, {x}}; }
inline Expr power(const Expr& a, const Expr& b) { return {Primitive::power, {a, b}}; }
inline Expr maximum(const Expr& a, const Expr& b) { return {Primitive::maximum, {a, b}}; }
inline Expr minimum(const Expr& a, const Expr& b) { return {Primitive::minimum, {a, b}}; }
inline Expr multiply_add(const Expr& a, const Expr& b, const Expr& c) { return {Primitive::multiply_add, {a, b, c}}; }
inline Expr floor(const Expr& x) { return {Primitive::floor, {x}}; }
inline Expr sqrt(const Expr& x) { return {Primitive::sqrt, {x}}; }
inline Expr exp(const Expr& x) { return {Primitive::exp, {x}}; }
inline Expr expm1(const Expr& x) { return {Primitive::expm1, {x}}; }
inline Expr log(const Expr& x) { return {Primitive::log, {x}}; }
inline Expr log1p(const Expr& x) { return {Primitive::log1p, {x}}; }
inline Expr tanh(const Expr& x) { return {Primitive::tanh, {x}}; }
inline Expr erf(const Expr& x) { return {Primitive::erf, {x}}; }
inline Expr ceil(const Expr& x) { return {Primitive::ceil, {x}}; }
inline Expr trunc(const Expr& x) { return {Primitive::trunc, {x}}; }
/// Halves go away from zero.
inline Expr round(const Expr& x) { return {Primitive::round, {x}}; }
/// Halves go to the even neighbour.
inline Expr rint(const Expr& x) { return {Primitive::rint, {x}}; }
inline Expr cbrt(const Expr& x) { return {Primitive::cbrt, {x}}; }
inline Expr log2(const Expr& x) { return {Primitive::log2, {x}}; }
inline Expr log10(const Expr& x) { return {Primitive::log10, {x}}; }
inline Expr sin(const Expr& x) { return {Primitive::sin, {x}}; }
inline Expr cos(const Expr& x) { return {Primitive::cos, {x}}; }
inline Expr tan(const Expr& x) { return {Primitive::tan, {x}}; }
inline Expr asin(const Expr& x) { return {Primitive::asin, {x}}; }
inline Expr acos(const Expr& x) { return {Primitive::acos, {x}}; }
inline Expr atan(const Expr& x) { return {Primitive::atan, {x}}; }
inline Expr sinh(const Expr& x) { return {Primitive::sinh, {x}}; }
inline Expr cosh(const Expr& x) { return {Primitive::cosh, {x}}; }
inline Expr asinh(const Expr& x) { return {Primitive::asinh, {x}}; }
inline Expr acosh(const Expr& x) { return {Primitive::acosh, {x}}; }
inline Expr atanh(const Expr& x) { return {Primitive::atanh, {x}}; }
inline Expr erfc(const Expr& x) { return {Primitive::erfc, {x}}; }
inline Expr tgamma(const Expr& x) { return {Primitive::tgamma, {x}}; }
inline Expr lgamma(const Expr& x) { return {Primitive::lgamma, {x}}; }
inline Expr digamma(const Expr& x) { return {Primitive::digamma, {x}}; }
inline Expr trigamma(const Expr& x) { return {Primitive::trigamma, {x}}; }
inline Expr erfinv(const Expr& x) { return {Primitive::erfinv, {x}}; }
/// The remainder with the sign of `a`.
inline Expr fmod(const Expr& a, const Expr& b) { return {Primitive::fmod, {a, b}}; }
inline Expr hypot(const Expr& a, const Expr& b) { return {Primitive::hypot, {a, b}}; }
inline Expr atan2(const Expr& a, const Expr& b) { return {Primitive::atan2, {a, b}}; }
/// The regularised lower incomplete gamma function, and its complement.
inline Expr igamma(const Expr& a, const Expr& b) { return {Primitive::igamma, {a, b}}; }
inline Expr igammac(const Expr& a, const Expr& b) { return {Primitive::igammac, {a, b}}; }

/// `a` where the condition is not zero, and `b` elsewhere. The condition's type does not affect the result's.
Expr select(const Expr& condition, const Expr& a, const Expr& b);

/// A number in [0, 1) of a floating dtype's compute type, which depends only on the key and the counter.
Expr uniform(const Expr& key, const Expr& counter, DType dtype);

}  // namespace math
}  // namespace symgraph

#pragma once

// Element-wise functions beyond the everyday ones of elementwise.hpp.

#include "symgraph/ops/elementwise.hpp"

namespace SYMGRAPH_API symgraph {

Symbol ceil(const Symbol& x, Name name = {});
Symbol trunc(const Symbol& x, Name name = {});
/// Halves go away from zero.
Symbol round(const Symbol& x, Name name = {});
/// Halves go down, as in MXNet.
Symbol rint(const Symbol& x, Name name = {});
Symbol reciprocal(const Symbol& x, Name name = {});
Symbol cbrt(const Symbol& x, Name name = {});
/// 1 / cbrt(x)
Symbol rcbrt(const Symbol& x, Name name = {});
Symbol log2(const Symbol& x, Name name = {});
Symbol log10(const Symbol& x, Name name = {});
Symbol sin(const Symbol& x, Name name = {});
Symbol cos(const Symbol& x, Name name = {});
Symbol tan(const Symbol& x, Name name = {});
Symbol arcsin(const Symbol& x, Name name = {});
Symbol arccos(const Symbol& x, Name name = {});
Symbol arctan(const Symbol& x, Name name = {});
Symbol sinh(const Symbol& x, Name name = {});
Symbol cosh(const Symbol& x, Name name = {});
Symbol arcsinh(const Symbol& x, Name name = {});
Symbol arccosh(const Symbol& x, Name name = {});
Symbol arctanh(const Symbol& x, Name name = {});
/// From radians, and the reverse.
Symbol degrees(const Symbol& x, Name name = {});
Symbol radians(const Symbol& x, Name name = {});
/// The inverse of `erf`.
Symbol erfinv(const Symbol& x, Name name = {});
Symbol gamma(const Symbol& x, Name name = {});
/// log |gamma(x)|
Symbol gammaln(const Symbol& x, Name name = {});
Symbol log_sigmoid(const Symbol& x, Name name = {});
/// x tanh(log(1 + e^x))
Symbol mish(const Symbol& x, Name name = {});

struct HardSigmoid {
  double alpha = 0.2;
  double beta = 0.5;
};
/// alpha x + beta, limited to [0, 1].
Symbol hard_sigmoid(const Symbol& x, const HardSigmoid& attributes = {}, Name name = {});

/// The remainder with the sign of `rhs`, or 0 if that is zero.
Symbol mod(const Operand& lhs, const Operand& rhs, Name name = {});
/// sqrt(lhs^2 + rhs^2), without overflow.
Symbol hypot(const Operand& lhs, const Operand& rhs, Name name = {});

}  // namespace SYMGRAPH_API symgraph

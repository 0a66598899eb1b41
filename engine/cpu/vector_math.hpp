// The functions of float32 vectors that both formulas and recurrent cells use.
// It is included once for each instruction set, after Highway.

#if defined(SYMGRAPH_CPU_VECTOR_MATH) == defined(HWY_TARGET_TOGGLE)
#ifdef SYMGRAPH_CPU_VECTOR_MATH
#undef SYMGRAPH_CPU_VECTOR_MATH
#else
#define SYMGRAPH_CPU_VECTOR_MATH
#endif

#include <hwy/contrib/math/math-inl.h>

#include <numbers>

#include "symgraph/engine/cpu/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace symgraph::host::HWY_NAMESPACE {

template <class D, class V, class... Rest>
HWY_INLINE V polynomial(D d, V x, float constant, Rest... higher) {
  if constexpr (sizeof...(higher) == 0) {
    return hn::Set(d, constant);
  } else {
    return hn::MulAdd(polynomial(d, x, higher...), x, hn::Set(d, constant));
  }
}

/// 2^n times a short series in what is left of x. The power is applied in halves, so that it overflows or fades out
/// as the result does.
template <class D, class V>
HWY_INLINE V exp(D d, V x) {
  const hn::RebindToSigned<D> integers;
  const V limited = at_most(hn::Set(d, 89.0F), at_least(hn::Set(d, -104.0F), x));
  const auto n = hn::NearestInt(hn::Mul(limited, hn::Set(d, std::numbers::log2e_v<float>)));
  const V steps = hn::ConvertTo(d, n);
  // The first part of log 2 has so few bits that its multiples are exact.
  const V rest = hn::MulAdd(steps, hn::Set(d, 2.12194440e-4F), hn::NegMulAdd(steps, hn::Set(d, 0.693359375F), limited));
  const V series = polynomial(d, rest, 1.0F, 1.0F, 1.0F / 2, 1.0F / 6, 1.0F / 24, 1.0F / 120, 1.0F / 720, 1.0F / 5040);
  const auto exponents = hn::Add(n, hn::Set(integers, 2 * 127));
  const auto half = hn::ShiftRight<1>(exponents);
  return hn::Mul(hn::Mul(series, hn::BitCast(d, hn::ShiftLeft<23>(half))),
                 hn::BitCast(d, hn::ShiftLeft<23>(hn::Sub(exponents, half))));
}

/// Highway's is wrong for large arguments and for NaN.
template <class D, class V>
HWY_INLINE V tanh(D d, V x) {
  return hn::IfThenElse(hn::IsNaN(x), x, hn::Tanh(d, hn::Clamp(x, hn::Set(d, -10.0F), hn::Set(d, 10.0F))));
}

}  // namespace symgraph::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif

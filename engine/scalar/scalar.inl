// The primitives of formulas, on one element of a compute type. Compiled for the host and, as text, for GPUs.
// This file is what they mean; the CPU has vector versions of the common ones.

/// Integers wrap around instead of overflowing.
template <class T>
inline T wrapping(T x) {
  return x;
}
inline uint64_t wrapping(int64_t x) { return static_cast<uint64_t>(x); }

// clang-format off
template <class T> inline T op_negate(T x) { return static_cast<T>(-wrapping(x)); }
template <class T> inline T op_abs(T x) { return x < 0 ? op_negate(x) : x + 0; }
template <class T> inline T op_add(T a, T b) { return static_cast<T>(wrapping(a) + wrapping(b)); }
template <class T> inline T op_subtract(T a, T b) { return static_cast<T>(wrapping(a) - wrapping(b)); }
template <class T> inline T op_multiply(T a, T b) { return static_cast<T>(wrapping(a) * wrapping(b)); }
template <class T> inline T op_divide(T a, T b) { return a / b; }
template <class T> inline T op_power(T a, T b) { return pow(a, b); }
template <class T> inline T op_maximum(T a, T b) { return a > b || a != a ? a : b; }
template <class T> inline T op_minimum(T a, T b) { return a < b || a != a ? a : b; }
template <class T> inline T op_equal(T a, T b) { return a == b ? 1 : 0; }
template <class T> inline T op_not_equal(T a, T b) { return a != b ? 1 : 0; }
template <class T> inline T op_less(T a, T b) { return a < b ? 1 : 0; }
template <class T> inline T op_less_equal(T a, T b) { return a <= b ? 1 : 0; }
template <class T> inline T op_select(T condition, T a, T b) { return condition != 0 ? a : b; }
template <class T> inline T op_multiply_add(T a, T b, T c) { return fma(a, b, c); }
template <class T> inline T op_floor(T x) { return floor(x); }
template <class T> inline T op_sqrt(T x) { return sqrt(x); }
template <class T> inline T op_exp(T x) { return exp(x); }
template <class T> inline T op_expm1(T x) { return expm1(x); }
template <class T> inline T op_log(T x) { return log(x); }
template <class T> inline T op_log1p(T x) { return log1p(x); }
template <class T> inline T op_tanh(T x) { return tanh(x); }
template <class T> inline T op_erf(T x) { return erf(x); }
template <class T> inline T op_ceil(T x) { return ceil(x); }
template <class T> inline T op_trunc(T x) { return trunc(x); }
template <class T> inline T op_round(T x) { return round(x); }
template <class T> inline T op_rint(T x) { return rint(x); }
template <class T> inline T op_cbrt(T x) { return cbrt(x); }
template <class T> inline T op_log2(T x) { return log2(x); }
template <class T> inline T op_log10(T x) { return log10(x); }
template <class T> inline T op_sin(T x) { return sin(x); }
template <class T> inline T op_cos(T x) { return cos(x); }
template <class T> inline T op_tan(T x) { return tan(x); }
template <class T> inline T op_asin(T x) { return asin(x); }
template <class T> inline T op_acos(T x) { return acos(x); }
template <class T> inline T op_atan(T x) { return atan(x); }
template <class T> inline T op_sinh(T x) { return sinh(x); }
template <class T> inline T op_cosh(T x) { return cosh(x); }
template <class T> inline T op_asinh(T x) { return asinh(x); }
template <class T> inline T op_acosh(T x) { return acosh(x); }
template <class T> inline T op_atanh(T x) { return atanh(x); }
template <class T> inline T op_erfc(T x) { return erfc(x); }
template <class T> inline T op_tgamma(T x) { return tgamma(x); }
template <class T> inline T op_fmod(T a, T b) { return fmod(a, b); }
template <class T> inline T op_hypot(T a, T b) { return hypot(a, b); }
template <class T> inline T op_atan2(T a, T b) { return atan2(a, b); }
// clang-format on

/// Truncates toward zero. Dividing by zero gives 0.
template <>
inline int64_t op_divide(int64_t a, int64_t b) {
  if (b == -1) return op_negate(a);
  return b == 0 ? 0 : a / b;
}

/// What `op_divide` leaves over, so it has the sign of `a`. Dividing by zero gives 0.
template <>
inline int64_t op_fmod(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? 0 : a % b;
}

/// Truncates toward zero, so negative powers are 0 unless the base is 1 or -1.
template <>
inline int64_t op_power(int64_t a, int64_t b) {
  if (b < 0) return op_divide<int64_t>(1, a == 1 || a == -1 ? (b % 2 == 0 ? 1 : a) : 0);
  int64_t result = 1;
  for (; b > 0; b /= 2, a = op_multiply(a, a)) result = op_multiply<int64_t>(result, b % 2 == 1 ? a : 1);
  return result;
}

/// 64 random bits for each key and counter: a step of SplitMix64.
template <class T>
inline T op_random_bits(T key, T counter) {
  uint64_t bits = wrapping(key) + (wrapping(counter) + 1) * 0x9e3779b97f4a7c15;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
  return static_cast<T>(bits ^ bits >> 31);
}

/// The top `count` bits, from 1 to 64.
template <class T>
inline T op_high_bits(T bits, T count) {
  return static_cast<T>(wrapping(bits) >> (64 - count));
}

template <class T>
inline T op_bit_and(T a, T b) {
  return a & b;
}

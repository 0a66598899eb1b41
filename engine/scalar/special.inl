// The primitives that the C maths library lacks: the gamma family and the inverse error function.
// Compiled for the host and, as text, for GPUs. They work in double, whatever the compute type.

inline double not_a_number() { return same_bits<double>(0x7ff8000000000000ULL); }
inline double infinity() { return same_bits<double>(0x7ff0000000000000ULL); }

/// ln |gamma(x)|. The host's `lgamma` writes a global, which threads would race for.
inline double log_gamma(double x) {
#ifdef __CUDACC__
  return lgamma(x);
#else
  int sign = 0;
  return lgamma_r(x, &sign);
#endif
}

/// Reflects a negative argument, and raises a small one until the asymptotic series is accurate.
inline double digamma(double x) {
  const double pi = 3.141592653589793;
  if (x < 0 && x == floor(x)) return not_a_number();
  double total = 0;
  if (x < 0) {
    total = -pi / tan(pi * (x - round(x)));
    x = 1 - x;
  }
  while (x < 16) total -= 1 / x++;
  const double s = 1 / (x * x);
  return total + log(x) - 0.5 / x - s * (1.0 / 12 - s * (1.0 / 120 - s * (1.0 / 252 - s * (1.0 / 240 - s / 132))));
}

/// The derivative of `digamma`, by the same steps.
inline double trigamma(double x) {
  const double pi = 3.141592653589793;
  double total = 0;
  double z = x < 0 ? 1 - x : x;
  while (z < 20) {
    total += 1 / (z * z);
    ++z;
  }
  const double s = 1 / (z * z);
  total += 0.5 * s + (1 + s * (1.0 / 6 - s * (1.0 / 30 - s * (1.0 / 42 - s * (1.0 / 30 - s * 5 / 66))))) / z;
  const double sine = sin(pi * (x - round(x)));
  return x < 0 ? pi * pi / (sine * sine) - total : total;
}

/// Winitzki's approximation, which has three digits, refined by Halley's method.
inline double inverse_erf(double x) {
  const double size = fabs(x);
  if (!(size < 1)) return size == 1 ? x * infinity() : not_a_number();
  const double logarithm = log1p(-size) + log1p(size);
  const double middle = 4.3307467508 + logarithm / 2;
  double y = sqrt(fmax(sqrt(middle * middle - logarithm / 0.147) - middle, 0.0));
  for (int step = 0; step < 3; ++step) {
    const double excess = size < 0.5 ? erf(y) - size : 1 - size - erfc(y);
    y -= excess / (1.1283791670955126 * exp(-y * y) + y * excess);
  }
  return copysign(y, x);
}

/// P(a, x) over x^a e^-x / gamma(a), as a series that converges quickly for x < a + 1.
inline double lower_gamma_series(double a, double x) {
  double term = 1 / a;
  double total = term;
  for (int n = 1; term > total * 1e-17; ++n) {
    term *= x / (a + n);
    total += term;
  }
  return total;
}

/// Q(a, x) over the same factor, as Legendre's continued fraction, for x >= a + 1.
inline double upper_gamma_fraction(double a, double x) {
  double b = x + 1 - a;
  double numerators = infinity();
  double denominators = 1 / b;
  double total = denominators;
  for (int n = 1; n < 10000; ++n) {
    const double coefficient = n * (a - n);
    b += 2;
    numerators = b + coefficient / numerators;
    denominators = 1 / (b + coefficient * denominators);
    total *= numerators * denominators;
    if (fabs(numerators * denominators - 1) < 1e-15) break;
  }
  return total;
}

/// Temme's uniform expansion, for an `a` so large that the others would take thousands of terms.
inline double incomplete_gamma_asymptotic(double a, double x, bool upper) {
  const double excess = (x - a) / a;
  const double eta = copysign(sqrt(2 * fmax(excess - log1p(excess), 0.0)), excess);
  const double z = eta * sqrt(a / 2);
  if (fabs(z) > 28) return (z < 0) == upper ? 1 : 0;
  const double leading = -1.0 / 3 + eta * (1.0 / 12 + eta * (-2.0 / 135 + eta * (1.0 / 864 + eta / 2835)));
  const double rest = exp(-z * z) / (2.5066282746310002 * sqrt(a)) * (leading - (1.0 / 540 + eta / 288) / a);
  return upper ? erfc(z) / 2 + rest : erfc(-z) / 2 - rest;
}

/// The regularised incomplete gamma function P(a, x), or Q = 1 - P if `upper`. NaN unless a > 0 and x >= 0.
inline double incomplete_gamma(double a, double x, bool upper) {
  if (!(a > 0 && x >= 0) || (a == infinity() && x == infinity())) return not_a_number();
  if (x == 0 || a == infinity()) return upper ? 1 : 0;
  if (x == infinity()) return upper ? 0 : 1;
  if (a > 1e5) return incomplete_gamma_asymptotic(a, x, upper);
  const double factor = exp(a * log(x) - x - log_gamma(a));
  const bool finds_upper = x >= a + 1;
  const double found = fmin(factor * (finds_upper ? upper_gamma_fraction(a, x) : lower_gamma_series(a, x)), 1.0);
  return finds_upper == upper ? found : 1 - found;
}

// clang-format off
template <class T> inline T op_lgamma(T x) { return static_cast<T>(log_gamma(x)); }
template <class T> inline T op_digamma(T x) { return static_cast<T>(digamma(x)); }
template <class T> inline T op_trigamma(T x) { return static_cast<T>(trigamma(x)); }
template <class T> inline T op_erfinv(T x) { return static_cast<T>(inverse_erf(x)); }
template <class T> inline T op_igamma(T a, T x) { return static_cast<T>(incomplete_gamma(a, x, false)); }
template <class T> inline T op_igammac(T a, T x) { return static_cast<T>(incomplete_gamma(a, x, true)); }
// clang-format on

// How elements are stored and converted. Compiled for the host and, as text, for GPUs, where NVRTC is given no headers.
// That is why the half types are converted here and not by a library: both devices must round alike.

struct Half {
  uint16_t bits;
};

struct BFloat16 {
  uint16_t bits;
};

/// A bool in memory, where any byte may turn up.
struct Bool {
  uint8_t bits;
};

template <class To, class From>
inline To same_bits(From from) {
  To to;
  memcpy(&to, &from, sizeof(to));
  return to;
}

/// An element in its compute type.
inline float widen(float x) { return x; }
inline double widen(double x) { return x; }
inline int64_t widen(int8_t x) { return x; }
inline int64_t widen(uint8_t x) { return x; }
inline int64_t widen(int16_t x) { return x; }
inline int64_t widen(uint16_t x) { return x; }
inline int64_t widen(int32_t x) { return x; }
inline int64_t widen(uint32_t x) { return x; }
inline int64_t widen(int64_t x) { return x; }
inline int64_t widen(Bool x) { return x.bits != 0 ? 1 : 0; }
inline float widen(BFloat16 x) { return same_bits<float>(static_cast<uint32_t>(x.bits) << 16); }
inline float widen(Half x) {
  const uint32_t sign = static_cast<uint32_t>(x.bits & 0x8000) << 16;
  const uint32_t magnitude = x.bits & 0x7fff;
  if (magnitude >= 0x7c00) return same_bits<float>(sign | 0x7f800000 | magnitude << 13);
  if (magnitude >= 0x400) return same_bits<float>(sign | ((magnitude << 13) + 0x38000000));
  return same_bits<float>(sign | same_bits<uint32_t>(static_cast<float>(magnitude) * 0x1p-24F));
}

/// Truncates toward zero. NaN becomes 0, and what is out of range saturates.
inline int64_t to_integer(int64_t x) { return x; }
inline int64_t to_integer(double x) {
  const int64_t largest = 0x7fffffffffffffff;
  if (x >= 0x1p63) return largest;
  if (x <= -0x1p63) return -largest - 1;
  return x == x ? static_cast<int64_t>(x) : 0;
}
inline int64_t to_integer(float x) { return to_integer(static_cast<double>(x)); }

/// Stores a value of a compute type. Floats round to nearest even; integers wrap.
template <class To, class From>
inline void narrow(From x, To& to) {
  to = static_cast<To>(to_integer(x));
}
template <class From>
inline void narrow(From x, float& to) {
  to = static_cast<float>(x);
}
template <class From>
inline void narrow(From x, double& to) {
  to = static_cast<double>(x);
}
template <class From>
inline void narrow(From x, Bool& to) {
  to.bits = x != 0 ? 1 : 0;
}
template <class From>
inline void narrow(From x, BFloat16& to) {
  const auto bits = same_bits<uint32_t>(static_cast<float>(x));
  const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
  to.bits = static_cast<uint16_t>(is_nan ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}
template <class From>
inline void narrow(From x, Half& to) {
  const auto bits = same_bits<uint32_t>(static_cast<float>(x));
  const uint32_t magnitude = bits & 0x7fffffff;
  uint32_t half = 0;
  if (magnitude >= 0x47800000) {
    half = magnitude > 0x7f800000 ? 0x7e00 : 0x7c00;
  } else if (magnitude >= 0x38800000) {
    half = (magnitude - 0x38000000 + 0xfff + (magnitude >> 13 & 1)) >> 13;
  } else {  // Adding 0.5 leaves a subnormal half's bits, rounded, at the bottom of the float.
    half = same_bits<uint32_t>(same_bits<float>(magnitude) + 0.5F) - 0x3f000000;
  }
  to.bits = static_cast<uint16_t>(half | (bits >> 16 & 0x8000));
}

template <class To, class From>
inline To convert(From x) {
  To to;
  narrow(widen(x), to);
  return to;
}

struct Levels {
  double lowest;
  double highest;
};

/// Shifts a range so that 0 is one of its levels. Every step rounds to T. Refuses a range that does not rise.
template <class T>
inline bool nudge_range(int64_t i, const Levels& p, const T* min, const T* max, T* low, T* high, T* scale) {
  const auto lowest = static_cast<T>(p.lowest);
  const auto highest = static_cast<T>(p.highest);
  scale[i] = (max[i] - min[i]) / (highest - lowest);
  const T zero = floor(op_minimum(op_maximum(lowest - min[i] / scale[i], lowest), highest) + static_cast<T>(0.5));
  low[i] = (lowest - zero) * scale[i];
  high[i] = (highest - zero) * scale[i];
  return min[i] < max[i];
}

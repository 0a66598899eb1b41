/// Data of (batch, extent, inner), taps of (batch or 1, taps, points), and sums of (batch, points, inner).
struct TapGeometry {
  int64_t extent;
  int64_t inner;
  int64_t taps;
  int64_t points;
  /// From one sample's taps to the next one's.
  int64_t tap_stride;
  /// How much of the inner axis one index writes.
  int64_t run;
};

/// With a fixed count and local totals, compilers use vectors.
template <int count, class T>
inline void sum_block(const TapGeometry& g, const T* data, const int64_t* indices, const T* weights, T* sums) {
  T totals[count] = {};
  for (int64_t tap = 0; tap < g.taps * g.points; tap += g.points) {
    if (indices[tap] < 0 || indices[tap] >= g.extent) continue;
    const T* row = data + indices[tap] * g.inner;
    for (int i = 0; i < count; ++i) totals[i] += weights[tap] * row[i];
  }
  for (int i = 0; i < count; ++i) sums[i] = totals[i];
}

/// Writes one run of one point.
template <class T>
inline void sum_taps(int64_t index, const TapGeometry& g, const T* data, const int64_t* indices, const T* weights,
                     T* sums) {
  const int64_t runs = (g.inner + g.run - 1) / g.run;
  const int64_t row = index / runs;
  const int64_t taps = row / g.points * g.tap_stride + row % g.points;
  const T* source = data + row / g.points * g.extent * g.inner;
  T* target = sums + row * g.inner;
  int64_t i = index % runs * g.run;
  const int64_t end = op_minimum(i + g.run, g.inner);
  for (; i + 8 <= end; i += 8) sum_block<8>(g, source + i, indices + taps, weights + taps, target + i);
  for (; i < end; ++i) sum_block<1>(g, source + i, indices + taps, weights + taps, target + i);
}

/// Each filter writes one element of the (taps, to) indices and weights that resize an axis.
struct Resizing {
  int64_t from;
  int64_t to;
  int64_t taps;
};

inline void mean_taps(int64_t index, const Resizing& r, int64_t* indices, double* weights) {
  const int64_t begin = index % r.to * r.from / r.to;
  const int64_t end = ((index % r.to + 1) * r.from + r.to - 1) / r.to;
  const int64_t entry = begin + index / r.to;
  indices[index] = entry < end ? entry : -1;
  weights[index] = 1 / static_cast<double>(end - begin);
}

inline void area_taps(int64_t index, const Resizing& r, int64_t* indices, double* weights) {
  // In units that make an old entry `to` long, and a new one `from`.
  const int64_t begin = index % r.to * r.from;
  const int64_t entry = begin / r.to + index / r.to;
  const int64_t overlap = op_minimum(begin + r.from, (entry + 1) * r.to) - op_maximum(begin, entry * r.to);
  indices[index] = overlap > 0 ? entry : -1;
  weights[index] = static_cast<double>(overlap) / static_cast<double>(r.from);
}

/// Where the centre of a new entry lies among the old ones.
inline double centre_of(int64_t index, const Resizing& r) {
  return (static_cast<double>(index % r.to) + 0.5) * static_cast<double>(r.from) / static_cast<double>(r.to) - 0.5;
}

/// Stores the index of a tap of a window around `centre`, with the edges repeated, and returns its signed distance.
inline double place_tap(int64_t index, const Resizing& r, double centre, int64_t* indices) {
  const int64_t entry = to_integer(floor(centre)) + index / r.to + 1 - r.taps / 2;
  indices[index] = op_minimum(op_maximum<int64_t>(entry, 0), r.from - 1);
  return static_cast<double>(entry) - centre;
}

inline void fixed_point_linear_taps(int64_t index, const Resizing& r, int64_t* indices, double* weights) {
  const double centre = static_cast<float>(centre_of(index, r));
  weights[index] = rint((1 - fabs(place_tap(index, r, centre, indices))) * 2048);
}

/// Keys's cubic with a = -3/4.
inline void cubic_taps(int64_t index, const Resizing& r, int64_t* indices, double* weights) {
  const double d = fabs(place_tap(index, r, centre_of(index, r), indices));
  weights[index] = d <= 1 ? (1.25 * d - 2.25) * d * d + 1 : -0.75 * (d - 1) * (d - 2) * (d - 2);
}

inline double sinc(double x) { return x == 0 ? 1 : sin(3.141592653589793 * x) / (3.141592653589793 * x); }

inline void lanczos_taps(int64_t index, const Resizing& r, int64_t* indices, double* weights) {
  const double distance = place_tap(index, r, centre_of(index, r), indices);
  const int64_t own = index / r.to;
  const double lobes = static_cast<double>(r.taps) / 2;
  double total = 0;
  for (int64_t tap = 0; tap < r.taps; ++tap) {
    const double d = distance + static_cast<double>(tap - own);
    total += sinc(d) * sinc(d / lobes);
  }
  weights[index] = sinc(distance) * sinc(distance / lobes) / total;
}

/// Always three spatial axes; the leading ones have an extent of 1 when fewer are used.
struct WindowGeometry {
  int64_t input[3];
  int64_t output[3];
  int64_t kernel[3];
  int64_t stride[3];
  int64_t dilate[3];
  int64_t pad[3];
  double fill;
};

inline int64_t volume(const int64_t* extents) { return extents[0] * extents[1] * extents[2]; }

/// Writes one element of (planes, kernel elements, windows).
template <class T>
inline void unfold(int64_t index, const WindowGeometry& g, const T* data, T* columns) {
  int64_t window = index % volume(g.output);
  int64_t tap = index / volume(g.output) % volume(g.kernel);
  int64_t source = index / volume(g.output) / volume(g.kernel) * volume(g.input);
  int64_t step = 1;
  bool inside = true;
  for (int axis = 2; axis >= 0; --axis) {
    const int64_t at = window % g.output[axis] * g.stride[axis] + tap % g.kernel[axis] * g.dilate[axis] - g.pad[axis];
    inside = inside && at >= 0 && at < g.input[axis];
    source += inside ? at * step : 0;
    step *= g.input[axis];
    window /= g.output[axis];
    tap /= g.kernel[axis];
  }
  columns[index] = inside ? data[source] : convert<T>(g.fill);
}

/// The elements of the kernel that some window may lay on one position of an axis.
struct Readers {
  int64_t padded;
  int64_t stride;
  int64_t dilate;
  int64_t first_tap;
  int64_t last_tap;

  Readers(const WindowGeometry& g, int axis, int64_t at)
      : padded(at + g.pad[axis]), stride(g.stride[axis]), dilate(g.dilate[axis]) {
    const int64_t into_last_window = padded - (g.output[axis] - 1) * stride;
    first_tap = into_last_window > 0 ? (into_last_window - 1) / dilate + 1 : 0;
    last_tap = op_minimum(padded / dilate, g.kernel[axis] - 1);
  }

  /// The window that reads the position with that element, or -1.
  int64_t window(int64_t tap) const {
    const int64_t start = padded - tap * dilate;
    return start % stride == 0 ? start / stride : -1;
  }
};

/// Writes one element of the data: the sum of all that `unfold` would have copied it to.
template <class T>
inline void fold(int64_t index, const WindowGeometry& g, const T* columns, T* data) {
  const T* plane = columns + index / volume(g.input) * volume(g.kernel) * volume(g.output);
  const Readers deep(g, 0, index / g.input[2] / g.input[1] % g.input[0]);
  const Readers down(g, 1, index / g.input[2] % g.input[1]);
  const Readers across(g, 2, index % g.input[2]);
  T total = 0;
  for (int64_t i = deep.first_tap; i <= deep.last_tap; ++i) {
    const int64_t d = deep.window(i);
    for (int64_t j = down.first_tap; d >= 0 && j <= down.last_tap; ++j) {
      const int64_t h = down.window(j);
      for (int64_t k = across.first_tap; h >= 0 && k <= across.last_tap; ++k) {
        const int64_t w = across.window(k);
        const int64_t tap = (i * g.kernel[1] + j) * g.kernel[2] + k;
        if (w >= 0) total += plane[tap * volume(g.output) + (d * g.output[1] + h) * g.output[2] + w];
      }
    }
  }
  data[index] = total;
}

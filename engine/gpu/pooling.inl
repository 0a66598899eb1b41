// Pooling on channels-last data. The gradients gather, so they need no atomics. A thread takes `lanes` channels of
// one place, and counts in 32 bits, since a GPU divides 64-bit numbers slowly.

/// Always three spatial axes; the leading ones have an extent of 1 when fewer are used.
struct PoolGeometry {
  /// Of channels, at each place.
  int32_t vectors;
  int32_t input[3];
  int32_t output[3];
  int32_t kernel[3];
  int32_t stride[3];
  int32_t pad[3];
  bool counts_padding;
};

/// A place in a channels-last tensor.
struct Place {
  int32_t sample;
  int32_t at[3];
  int32_t vector;
};

/// A block of places, from `first` up to `last`.
struct Block {
  int32_t first[3];
  int32_t last[3];
};

inline Place place_of(int64_t index, const int32_t* extents, int32_t vectors) {
  auto rest = static_cast<uint32_t>(index);
  const auto take = [&](uint32_t extent) {
    if (extent == 1) return 0;
    const auto remainder = static_cast<int32_t>(rest % extent);
    rest /= extent;
    return remainder;
  };
  Place place{};
  place.vector = take(vectors);
  for (int axis = 2; axis >= 0; --axis) place.at[axis] = take(extents[axis]);
  place.sample = static_cast<int32_t>(rest);
  return place;
}

/// Calls `visit(at, position, index)` for each place of a block: its position in the plane, and its vector's index in
/// the tensor.
template <class Visit>
inline void visit_block(const Block& block, const Place& near, const int32_t* extents, int32_t vectors, Visit visit) {
  int32_t at[3];
  for (at[0] = block.first[0]; at[0] < block.last[0]; ++at[0]) {
    for (at[1] = block.first[1]; at[1] < block.last[1]; ++at[1]) {
      for (at[2] = block.first[2]; at[2] < block.last[2]; ++at[2]) {
        const int32_t position = (at[0] * extents[1] + at[1]) * extents[2] + at[2];
        visit(at, position, (near.sample * extents[0] * extents[1] * extents[2] + position) * vectors + near.vector);
      }
    }
  }
}

/// The data that the window at `at` holds.
inline Block window_at(const PoolGeometry& g, const int32_t* at) {
  Block block{};
  for (int axis = 0; axis < 3; ++axis) {
    const int32_t start = at[axis] * g.stride[axis] - g.pad[axis];
    block.first[axis] = op_maximum(start, 0);
    block.last[axis] = op_minimum(start + g.kernel[axis], g.input[axis]);
  }
  return block;
}

/// The windows that hold the data at `at`.
inline Block windows_holding(const PoolGeometry& g, const int32_t* at) {
  Block block{};
  for (int axis = 0; axis < 3; ++axis) {
    const int32_t padded = at[axis] + g.pad[axis];
    block.first[axis] = padded < g.kernel[axis] ? 0 : (padded - g.kernel[axis]) / g.stride[axis] + 1;
    block.last[axis] = op_minimum(padded / g.stride[axis] + 1, g.output[axis]);
  }
  return block;
}

/// A window's first NaN or, if it has none, its first maximum. `winner` gets its position in the plane.
template <class T, int lanes>
inline Vector<float, lanes> maximum_of(int64_t index, const PoolGeometry& g, const Vector<T, lanes>* data,
                                       Vector<int32_t, lanes>& winner) {
  const Place window = place_of(index, g.output, g.vectors);
  Vector<float, lanes> best{};
  bool is_first = true;
  visit_block(window_at(g, window.at), window, g.input, g.vectors, [&](const int32_t*, int32_t position, int32_t i) {
    const Vector<T, lanes> values = data[i];
    for (int lane = 0; lane < lanes; ++lane) {
      const float value = widen(values.lane[lane]);
      if (!is_first && (value <= best.lane[lane] || best.lane[lane] != best.lane[lane])) continue;
      best.lane[lane] = value;
      winner.lane[lane] = position;
    }
    is_first = false;
  });
  return best;
}

template <class T, int lanes>
inline void find_maximum(int64_t index, const PoolGeometry& g, const Vector<T, lanes>* data,
                         Vector<int32_t, lanes>* winners) {
  Vector<int32_t, lanes> winner{};
  maximum_of(index, g, data, winner);
  winners[index] = winner;
}

template <class T, int lanes>
inline Vector<T, lanes> narrowed(const Vector<float, lanes>& totals) {
  Vector<T, lanes> result;
  for (int lane = 0; lane < lanes; ++lane) result.lane[lane] = convert<T>(totals.lane[lane]);
  return result;
}

template <class T, int lanes>
inline void max_pool(int64_t index, const PoolGeometry& g, const Vector<T, lanes>* data, Vector<T, lanes>* result) {
  Vector<int32_t, lanes> winner{};
  result[index] = narrowed<T>(maximum_of(index, g, data, winner));
}

template <class T, int lanes>
inline void max_pool_gradient(int64_t index, const PoolGeometry& g, const Vector<T, lanes>* gradient,
                              const Vector<int32_t, lanes>* winners, Vector<T, lanes>* result) {
  const Place place = place_of(index, g.input, g.vectors);
  const int32_t position = (place.at[0] * g.input[1] + place.at[1]) * g.input[2] + place.at[2];
  Vector<float, lanes> totals{};
  visit_block(windows_holding(g, place.at), place, g.output, g.vectors, [&](const int32_t*, int32_t, int32_t i) {
    const Vector<int32_t, lanes> winner = winners[i];
    const Vector<T, lanes> values = gradient[i];
    for (int lane = 0; lane < lanes; ++lane)
      totals.lane[lane] += winner.lane[lane] == position ? widen(values.lane[lane]) : 0;
  });
  result[index] = narrowed<T>(totals);
}

template <class T, int lanes>
inline void average_pool_gradient(int64_t index, const PoolGeometry& g, const Vector<T, lanes>* gradient,
                                  Vector<T, lanes>* result) {
  const Place place = place_of(index, g.input, g.vectors);
  Vector<float, lanes> totals{};
  visit_block(windows_holding(g, place.at), place, g.output, g.vectors, [&](const int32_t* at, int32_t, int32_t i) {
    const Block window = window_at(g, at);
    float count = 1;
    for (int axis = 0; axis < 3; ++axis)
      count *= static_cast<float>(g.counts_padding ? g.kernel[axis] : window.last[axis] - window.first[axis]);
    const Vector<T, lanes> values = gradient[i];
    for (int lane = 0; lane < lanes; ++lane) totals.lane[lane] += widen(values.lane[lane]) / count;
  });
  result[index] = narrowed<T>(totals);
}

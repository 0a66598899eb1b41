// Non-maximum suppression. Each choice depends on those before it, so an index is a whole image.

struct Suppression {
  int64_t boxes;
  int64_t candidates;
  int64_t limit;
  /// The cells along each side of the grid.
  int64_t side;
  double threshold;
};

/// Writes the candidates that no earlier survivor suppresses, and then -1s.
template <class Survivors>
inline void keep_greedily(const Suppression& p, const int64_t* ranking, Survivors& survivors, int64_t* kept) {
  int64_t count = 0;
  for (int64_t rank = 0; rank < p.candidates && ranking[rank] >= 0 && count < p.limit; ++rank) {
    if (survivors.admit(ranking[rank], kept, count)) kept[count++] = ranking[rank];
  }
  for (; count < p.limit; ++count) kept[count] = -1;
}

template <class T>
struct OverlapTable {
  const T* overlaps;
  int64_t boxes;
  T threshold;

  bool admit(int64_t candidate, const int64_t* kept, int64_t count) const {
    for (int64_t i = 0; i < count; ++i) {
      if (overlaps[candidate * boxes + kept[i]] > threshold) return false;
    }
    return true;
  }
};

/// Survivors filed under the cell of their centre, so that a candidate meets only those that are near it. Where the
/// grid lies affects only the speed: its outer cells reach to infinity.
template <class T>
struct BoxGrid {
  const T* boxes;
  const int64_t* classes;
  /// A list for each cell: its newest box, and for each box the one before it.
  int64_t* newest;
  int64_t* previous;
  int64_t side;
  T threshold;
  double origin[2];
  double cells_per_unit[2];
  /// The greatest width and height among the survivors.
  double largest[2];

  double center(int64_t box, int axis) const { return 0.5 * boxes[4 * box + axis] + 0.5 * boxes[4 * box + axis + 2]; }
  double extent(int64_t box, int axis) const { return boxes[4 * box + axis + 2] - boxes[4 * box + axis]; }

  int64_t cell(double coordinate, int axis) const {
    const double position = (coordinate - origin[axis]) * cells_per_unit[axis];
    return position >= side ? side - 1 : position > 0 ? static_cast<int64_t>(position) : 0;
  }

  void spread_over(const int64_t* ranking, int64_t candidates) {
    for (int64_t i = 0; i < side * side; ++i) newest[i] = -1;
    for (int axis = 0; axis < 2; ++axis) {
      double low = 1e300;
      double high = -1e300;
      for (int64_t rank = 0; rank < candidates && ranking[rank] >= 0; ++rank) {
        const double at = center(ranking[rank], axis);
        if (at < low && at > -1e300) low = at;
        if (at > high && at < 1e300) high = at;
      }
      origin[axis] = low;
      cells_per_unit[axis] = high > low ? side / (high - low) : 0;
    }
  }

  /// How far from a box's centre that of a survivor can be, and still suppress it. Their intersection over union is
  /// at most that of their spans on one axis, i / u, and their centres are at most (u - i) / 2 apart.
  double reach(int64_t box, int axis) const {
    const double touching = (extent(box, axis) + largest[axis]) / 2;
    const double least = threshold - 1e-5;  // Rounding can lift a ratio over the threshold.
    return least > 0 ? op_minimum(touching, extent(box, axis) * (1 - least) / (2 * least)) : touching;
  }

  bool suppresses(int64_t survivor, int64_t candidate) const {
    if (classes[survivor] != classes[candidate]) return false;
    const T* a = boxes + 4 * survivor;
    const T* b = boxes + 4 * candidate;
    // The areas of large boxes overflow float32.
    const double intersection = static_cast<double>(shared_length(a, b)) * shared_length(a + 1, b + 1);
    const double both = extent(survivor, 0) * extent(survivor, 1) + extent(candidate, 0) * extent(candidate, 1);
    const T ratio = static_cast<T>(intersection / (both - intersection));
    return (ratio == ratio ? ratio : 0) > threshold;
  }

  static T shared_length(const T* a, const T* b) {
    const T length = (a[2] < b[2] ? a[2] : b[2]) - (a[0] > b[0] ? a[0] : b[0]);
    return (length + fabs(length)) / 2;  // Without a branch, which nothing could predict.
  }

  bool is_suppressed(int64_t candidate, const int64_t* kept, int64_t count) const {
    int64_t first[2];
    int64_t last[2];
    for (int axis = 0; axis < 2; ++axis) {
      first[axis] = cell(center(candidate, axis) - reach(candidate, axis), axis);
      last[axis] = cell(center(candidate, axis) + reach(candidate, axis), axis);
    }
    // Below 0, even boxes that do not touch suppress each other.
    if (threshold < 0 || (last[0] - first[0] + 1) * (last[1] - first[1] + 1) >= count) {
      for (int64_t i = 0; i < count; ++i) {
        if (suppresses(kept[i], candidate)) return true;
      }
      return false;
    }
    for (int64_t y = first[1]; y <= last[1]; ++y) {
      for (int64_t x = first[0]; x <= last[0]; ++x) {
        for (int64_t survivor = newest[y * side + x]; survivor >= 0; survivor = previous[survivor]) {
          if (suppresses(survivor, candidate)) return true;
        }
      }
    }
    return false;
  }

  bool admit(int64_t candidate, const int64_t* kept, int64_t count) {
    if (is_suppressed(candidate, kept, count)) return false;
    int64_t& head = newest[cell(center(candidate, 1), 1) * side + cell(center(candidate, 0), 0)];
    previous[candidate] = head;
    head = candidate;
    for (int axis = 0; axis < 2; ++axis) {
      if (extent(candidate, axis) > largest[axis]) largest[axis] = extent(candidate, axis);
    }
    return true;
  }
};

/// `lists` is working memory: for each image, an entry for each box and each cell.
template <class T>
inline void suppress_boxes(int64_t image, const Suppression& p, const int64_t* ranking, const T* boxes,
                           const int64_t* classes, int64_t* kept, int64_t* lists) {
  ranking += image * p.candidates;
  lists += image * (p.boxes + p.side * p.side);
  BoxGrid<T> grid{boxes + image * p.boxes * 4, classes + image * p.boxes, lists + p.boxes, lists, p.side,
                  static_cast<T>(p.threshold)};
  grid.spread_over(ranking, p.candidates);
  keep_greedily(p, ranking, grid, kept + image * p.limit);
}

template <class T>
inline void suppress_by_table(int64_t image, const Suppression& p, const int64_t* ranking, const T* overlaps,
                              int64_t* kept) {
  OverlapTable<T> table{overlaps + image * p.boxes * p.boxes, p.boxes, static_cast<T>(p.threshold)};
  keep_greedily(p, ranking + image * p.candidates, table, kept + image * p.limit);
}

struct Replacement {
  /// The rows before the axis, and how many of them share a position.
  int64_t rows_per_position;
  /// The elements of one entry of the axis, and of a row of the part and of the whole.
  int64_t entry;
  int64_t part_row;
  int64_t whole_row;
};

/// T is any type of the elements' size.
template <class T>
inline void replace_entries(int64_t i, const Replacement& p, const T* part, const int64_t* positions, T* whole) {
  const int64_t row = i / p.part_row;
  whole[row * p.whole_row + positions[row / p.rows_per_position] * p.entry + i % p.part_row] = part[i];
}

struct Lines {
  int64_t length;
  /// The distance between neighbours in a line.
  int64_t stride;
  int64_t backwards;
  /// How many pieces each line is cut into, and how long all but the last are.
  int64_t pieces;
  int64_t piece_length;
};

/// Calls `visit` with the offset of each element of piece `index`, in the order of summing. Pieces are numbered as an
/// array of (outer, pieces, stride).
template <class Visit>
void visit_piece(int64_t index, const Lines& lines, Visit visit) {
  const int64_t first = index / lines.stride / lines.pieces * lines.length * lines.stride + index % lines.stride;
  const int64_t begin = index / lines.stride % lines.pieces * lines.piece_length;
  const int64_t end = op_minimum(begin + lines.piece_length, lines.length);
  for (int64_t i = begin; i < end; ++i) visit(first + (lines.backwards != 0 ? lines.length - 1 - i : i) * lines.stride);
}

template <class T>
void piece_total(int64_t index, const Lines& lines, const T* data, T* totals) {
  T total = 0;
  visit_piece(index, lines, [&](int64_t at) { total = op_add(total, data[at]); });
  totals[index] = total;
}

/// `carried` has the running sums of the pieces' totals. It is not read if lines are in one piece.
template <class T>
void running_sums(int64_t index, const Lines& lines, const T* data, const T* carried, T* sums) {
  const T before = index / lines.stride % lines.pieces > 0 ? carried[index - lines.stride] : 0;
  // Added to `before` one by one, small terms would be rounded away.
  T total = 0;
  visit_piece(index, lines, [&](int64_t at) {
    total = op_add(total, data[at]);
    sums[at] = op_add(before, total);
  });
}

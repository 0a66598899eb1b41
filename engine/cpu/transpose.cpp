#include "symgraph/engine/cpu/transpose.hpp"

namespace symgraph::host {
namespace {

// The compiler's own vectors: four lanes need nothing beyond a processor's basic instruction set.
using Word [[gnu::may_alias]] = uint32_t;
using Quad [[gnu::vector_size(16), gnu::may_alias, gnu::aligned(4)]] = uint32_t;

void transpose_square(const Word* from, int64_t from_stride, Word* to, int64_t to_stride) {
  const auto row = [&](int i) { return *reinterpret_cast<const Quad*>(from + i * from_stride); };
  const Quad top_left = __builtin_shufflevector(row(0), row(1), 0, 4, 1, 5);
  const Quad top_right = __builtin_shufflevector(row(0), row(1), 2, 6, 3, 7);
  const Quad bottom_left = __builtin_shufflevector(row(2), row(3), 0, 4, 1, 5);
  const Quad bottom_right = __builtin_shufflevector(row(2), row(3), 2, 6, 3, 7);
  *reinterpret_cast<Quad*>(to) = __builtin_shufflevector(top_left, bottom_left, 0, 1, 4, 5);
  *reinterpret_cast<Quad*>(to + to_stride) = __builtin_shufflevector(top_left, bottom_left, 2, 3, 6, 7);
  *reinterpret_cast<Quad*>(to + 2 * to_stride) = __builtin_shufflevector(top_right, bottom_right, 0, 1, 4, 5);
  *reinterpret_cast<Quad*>(to + 3 * to_stride) = __builtin_shufflevector(top_right, bottom_right, 2, 3, 6, 7);
}

}  // namespace

void transpose(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t rows, int64_t columns) {
  const auto* source = static_cast<const Word*>(from);
  auto* target = static_cast<Word*>(to);
  if (rows < 4 || columns < 4) {
    for (int64_t row = 0; row < rows; ++row) {
      for (int64_t column = 0; column < columns; ++column) {
        target[column * to_stride + row] = source[row * from_stride + column];
      }
    }
    return;
  }
  // The last square of each side overlaps the one before it.
  for (int64_t left = 0; left < columns; left += 4) {
    const int64_t column = left + 4 <= columns ? left : columns - 4;
    for (int64_t top = 0; top < rows; top += 4) {
      const int64_t row = top + 4 <= rows ? top : rows - 4;
      transpose_square(source + row * from_stride + column, from_stride, target + column * to_stride + row, to_stride);
    }
  }
}

}  // namespace symgraph::host

#pragma once

#include <cstdint>

namespace symgraph::host {

/// to[column][row] = from[row][column], for elements of four bytes. Strides count elements.
void transpose(const void* from, int64_t from_stride, void* to, int64_t to_stride, int64_t rows, int64_t columns);

}  // namespace symgraph::host

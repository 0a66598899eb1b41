#pragma once

#include "symgraph/engine/tensor.hpp"
#include "symgraph/io/files/allowance.hpp"

namespace symgraph {

/// Row i of `values` is row `rows[i]` of the result; the other rows are zero.
Tensor dense_from_rows(const Shape& shape, const Tensor& values, const Tensor& rows, Allowance& allowance);

/// Compressed sparse rows: row r has the values and columns from `row_starts[r]` up to `row_starts[r + 1]`.
Tensor dense_from_csr(const Shape& shape, const Tensor& values, const Tensor& row_starts, const Tensor& columns,
                      Allowance& allowance);

}  // namespace symgraph

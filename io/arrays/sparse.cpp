#include "symgraph/io/arrays/sparse.hpp"

#include <algorithm>
#include <cstring>
#include <vector>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {
namespace {

/// The indices, each checked to lie from 0 to `highest`.
std::vector<int64_t> read_indices(const Tensor& indices, int64_t highest) {
  require(!is_floating(indices.dtype()), "the indices of a sparse array are integers, not {}", indices.dtype());
  std::vector<int64_t> values = indices.to_vector<int64_t>();
  for (const int64_t index : values) {
    require(0 <= index && index <= highest, "the sparse index {} is not between 0 and {}", index, highest);
  }
  return values;
}

/// Block i of `values` goes to block `positions[i]` of a tensor of zeros.
Tensor scatter(const Shape& shape, const Tensor& values, const std::vector<int64_t>& positions) {
  Tensor dense = Tensor::zeros(shape, values.dtype());
  auto* to = static_cast<char*>(dense.mutable_data());
  if (values.elements() == 0) return dense;
  std::vector<int64_t> sorted = positions;
  std::ranges::sort(sorted);
  require(std::ranges::adjacent_find(sorted) == sorted.end(), "a sparse array gives one position twice");

  const auto* from = static_cast<const char*>(values.data());
  const size_t block = values.bytes() / positions.size();
  for (size_t i = 0; i < positions.size(); ++i) std::memcpy(to + positions[i] * block, from + i * block, block);
  return dense;
}

}  // namespace

Tensor dense_from_rows(const Shape& shape, const Tensor& values, const Tensor& rows, Allowance& allowance) {
  require(!shape.empty() && shape.complete(), "a row-sparse array cannot have the shape {}", shape);
  allowance.inflate(TensorType{shape, values.dtype()}.bytes());
  Shape stored = shape;
  stored[0] = rows.elements();
  require(values.elements() == stored.elements(), "{} rows of a sparse array of shape {} cannot have the shape {}",
          stored[0], shape, values.shape());
  return scatter(shape, values, read_indices(rows, shape[0] - 1));
}

Tensor dense_from_csr(const Shape& shape, const Tensor& values, const Tensor& row_starts, const Tensor& columns,
                      Allowance& allowance) {
  require(shape.rank() == 2 && shape.complete(), "a CSR array cannot have the shape {}", shape);
  allowance.inflate(TensorType{shape, values.dtype()}.bytes());
  require(columns.elements() == values.elements(), "a CSR array has {} values but {} columns", values.elements(),
          columns.elements());
  // MXNet stores no row starts for a matrix of zeros.
  if (values.elements() == 0 || shape.elements() == 0) return scatter(shape, Tensor::zeros({0}, values.dtype()), {});

  const std::vector<int64_t> starts = read_indices(row_starts, values.elements());
  require(std::ssize(starts) - 1 == shape[0] && starts.front() == 0 && starts.back() == values.elements() &&
              std::ranges::is_sorted(starts),
          "the row starts of a CSR array do not divide its {} values into {} rows", values.elements(), shape[0]);
  std::vector<int64_t> positions = read_indices(columns, shape[1] - 1);
  for (int64_t row = 0; row < shape[0]; ++row) {
    for (int64_t i = starts[row]; i < starts[row + 1]; ++i) positions[i] += row * shape[1];
  }
  return scatter(shape, values, positions);
}

}  // namespace symgraph

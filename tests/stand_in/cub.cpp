// Takes the place of engine/cuda/cub.cu.

#include "symgraph/engine/cuda/cub.hpp"

#include <algorithm>
#include <numeric>

#include "tests/stand_in/array.hpp"
#include "tests/stand_in/streams.hpp"

namespace symgraph::cuda {
namespace {

using stand_in::Access;

/// CUB's protocol: a call without scratch memory asks how much is needed.
cudaError_t run(void* scratch, size_t& scratch_bytes, size_t needed, cudaStream_t stream, stand_in::Work work) {
  if (scratch == nullptr) {
    scratch_bytes = needed;
    return cudaSuccess;
  }
  if (scratch_bytes < needed) return cudaErrorInvalidValue;
  return stand_in::launch(stream, [=, work = std::move(work)](Access& access) {
    stand_in::use_workspace(access, scratch, needed, 1);
    work(access);
  });
}

void open(Access& access, int64_t count, std::initializer_list<const void*> arrays) {
  for (const void* array : arrays) access.open(array, count * sizeof(int64_t), sizeof(int64_t));
}

}  // namespace

cudaError_t cub_scan(void* scratch, size_t& scratch_bytes, const int64_t* counts, int64_t* sums, int64_t count,
                     cudaStream_t stream) {
  return run(scratch, scratch_bytes, 511 + count, stream, [=](Access& access) {
    open(access, count, {counts, sums});
    std::inclusive_scan(counts, counts + count, sums);
  });
}

cudaError_t cub_sort(void* scratch, size_t& scratch_bytes, const RowSort& rows, cudaStream_t stream) {
  const int64_t elements = rows.count * rows.length;
  return run(scratch, scratch_bytes, 255 + 16 * elements, stream, [=](Access& access) {
    open(access, elements, {rows.keys, rows.values, rows.sorted_keys, rows.sorted_values});
    open(access, rows.count + 1, {rows.row_starts});
    stand_in::expect(rows.keys != rows.sorted_keys && rows.values != rows.sorted_values, "CUB does not sort in place");
    std::vector<int64_t> order(elements);
    std::iota(order.begin(), order.end(), 0);
    for (int64_t row = 0; row < rows.count; ++row) {
      std::ranges::stable_sort(order.begin() + rows.row_starts[row], order.begin() + rows.row_starts[row + 1], {},
                               [&](int64_t i) { return rows.keys[i] << (64 - rows.key_bits); });
    }
    for (int64_t i = 0; i < elements; ++i) {
      rows.sorted_keys[i] = rows.keys[order[i]];
      rows.sorted_values[i] = rows.values[order[i]];
    }
  });
}

}  // namespace symgraph::cuda

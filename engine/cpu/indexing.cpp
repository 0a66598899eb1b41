// Gather and its adjoint: y[j] = x[index[j]], and dx[index[j]] += dy[j].
//
// Where one index picks a whole row, as in an embedding, the row is copied or added as a block.

#include "symgraph/engine/scalar/indexing.hpp"

#include "symgraph/engine/cpu/cpu_backend.hpp"
#include "symgraph/engine/system/threads.hpp"
#include "symgraph/engine/tensor/convert.hpp"

namespace symgraph::host {
namespace {

using symgraph_kernel::indexed_offset;
using symgraph_kernel::IndexedShape;

/// Scattered access, against a vector loop's element.
constexpr double element_cost = 4;

/// Where one index serves a whole row, the row moves at once.
int64_t run_length(const IndexedShape& s, int64_t available) { return s.index_strides[2] == 0 ? available : 1; }

template <size_t element_bytes>
void gather_rows(const IndexedShape& s, void* const* operands, int64_t begin, int64_t end) {
  const auto* data = static_cast<const std::byte*>(operands[0]);
  const auto* indices = static_cast<const int64_t*>(operands[1]);
  const int64_t run = run_length(s, s.inner);
  for (int64_t row = begin; row < end; ++row) {
    for (int64_t i = 0; i < s.inner; i += run) {
      std::byte* target = static_cast<std::byte*>(operands[2]) + (row * s.inner + i) * element_bytes;
      const int64_t source = indexed_offset(s, indices, row, i);
      if (source < 0) {
        std::memset(target, 0, run * element_bytes);
      } else if (run == 1) {
        std::memcpy(target, data + source * element_bytes, element_bytes);
      } else {
        std::memcpy(target, data + source * element_bytes, run * element_bytes);
      }
    }
  }
}

/// Fills the columns of the result from `begin` up to `end`, of outer * inner in all. No two threads share a column, so
/// sums are in a fixed order.
template <class T>
void scatter_columns(const IndexedShape& s, void* const* operands, int64_t begin, int64_t end) {
  const auto* values = static_cast<const T*>(operands[0]);
  const auto* indices = static_cast<const int64_t*>(operands[1]);
  auto* result = static_cast<T*>(operands[2]);
  while (begin < end) {
    const int64_t outer = begin / s.inner;
    const int64_t first = begin % s.inner;
    const int64_t width = std::min(end - begin, s.inner - first);
    const int64_t run = run_length(s, width);
    for (int64_t entry = 0; entry < s.extent; ++entry)
      std::fill_n(result + (outer * s.extent + entry) * s.inner + first, width, T{0});
    for (int64_t row = outer * s.count; row < (outer + 1) * s.count; ++row) {
      for (int64_t i = first; i < first + width; i += run) {
        const int64_t target = indexed_offset(s, indices, row, i);
        if (target < 0) continue;
#pragma omp simd
        for (int64_t k = 0; k < run; ++k)
          result[target + k] = symgraph_kernel::op_add(result[target + k], values[row * s.inner + i + k]);
      }
    }
    begin += width;
  }
}

using Columns = void (*)(const IndexedShape&, void* const*, int64_t, int64_t);

Kernel indexing_kernel(const char* name, Columns range, const IndexedShape& shape, int64_t tasks, int workers) {
  return {name, [=](const Call& call) {
            parallel_ranges(workers, tasks, [&](int /*worker*/, int64_t begin, int64_t end) {
              range(shape, call.operands, begin, end);
            });
          }};
}

}  // namespace

View CpuBackend::gather(Program& program, const View& data, const View& indices) const {
  constexpr std::array by_size{&gather_rows<1>, &gather_rows<2>, &gather_rows<4>, &gather_rows<8>};
  const View chosen = program.dense(indices);
  const IndexedShape shape = indexed_shape(data.shape, chosen);
  View result = program.allocate(data.dtype, {shape.outer, shape.count, shape.inner});
  program.launch(
      indexing_kernel("gather", by_size.at(__builtin_ctzll(size_of(data.dtype))), shape, shape.outer * shape.count,
                      threads_for(element_cost * static_cast<double>(result.elements()), threads_)),
      {program.dense(data), chosen}, {result});
  return result;
}

View CpuBackend::scatter_add(Program& program, const View& values, const View& indices, int64_t extent) const {
  const View chosen = program.dense(indices);
  const View result = program.allocate(compute_type(values.dtype), {values.shape[0], extent, values.shape[2]});
  const IndexedShape shape = indexed_shape(result.shape, chosen);
  const Columns real = values.dtype == DType::float64 ? &scatter_columns<double> : &scatter_columns<float>;
  program.launch(
      indexing_kernel("scatter add", is_floating(values.dtype) ? real : &scatter_columns<int64_t>, shape,
                      shape.outer * shape.inner,
                      threads_for(element_cost * static_cast<double>(values.elements() + result.elements()), threads_)),
      {program.plain(values), chosen}, {result});
  return program.convert(result, values.dtype);
}

}  // namespace symgraph::host

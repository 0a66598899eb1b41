#include "symgraph/engine/scalar/indexing.hpp"

#include "symgraph/engine/gpu/plans.hpp"
#include "symgraph/engine/ir/functor.hpp"

namespace symgraph_kernel {
#include "symgraph/engine/gpu/indexing.inl"
}

namespace symgraph::grid {
namespace {

constexpr std::string_view indexing_source =
#include "symgraph/engine/scalar/indexing.inl.text"
// That comes first.
#include "symgraph/engine/gpu/indexing.inl.text"
    ;

}  // namespace

View gather(Program& program, const View& data, const View& indices) {
  const std::array by_size{SYMGRAPH_FUNCTOR(indexing_source, gather_element<uint8_t>),
                           SYMGRAPH_FUNCTOR(indexing_source, gather_element<uint16_t>),
                           SYMGRAPH_FUNCTOR(indexing_source, gather_element<uint32_t>),
                           SYMGRAPH_FUNCTOR(indexing_source, gather_element<uint64_t>)};
  const View chosen = program.dense(indices);
  View result = program.allocate(data.dtype, {data.shape[0], indices.shape[1], data.shape[2]});
  program.for_each(
      {by_size.at(__builtin_ctzll(size_of(data.dtype))), result.elements(), indexed_shape(data.shape, chosen)},
      {program.dense(data), chosen}, {result});
  return result;
}

View scatter_add(Program& program, const View& values, const View& indices, int64_t extent) {
  const View chosen = program.dense(indices);
  const View result = program.allocate(compute_type(values.dtype), {values.shape[0], extent, values.shape[2]});
  program.store(0, result);
  program.for_each({SYMGRAPH_TYPED_FUNCTOR(indexing_source, scatter_element, values.dtype), values.elements(),
                    indexed_shape(result.shape, chosen)},
                   {program.plain(values), chosen}, {result});
  return program.convert(result, values.dtype);
}

View sort_keys(Program& program, const View& values, bool descending) {
  View keys = program.allocate(DType::int64, values.shape);
  const uint64_t used_bits = compute_type(values.dtype) == DType::float32 ? UINT32_MAX : UINT64_MAX;
  program.for_each({SYMGRAPH_TYPED_FUNCTOR(indexing_source, write_sort_key, values.dtype), values.elements(),
                    symgraph_kernel::KeyOrder{descending ? used_bits : 0}},
                   {program.plain(values)}, {keys});
  return keys;
}

}  // namespace symgraph::grid

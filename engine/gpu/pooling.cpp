#include <algorithm>

#include "symgraph/engine/gpu/plans.hpp"
#include "symgraph/engine/ir/functor.hpp"

namespace symgraph_kernel {
#include "symgraph/engine/gpu/vector.inl"
// That comes first.
#include "symgraph/engine/gpu/pooling.inl"
}  // namespace symgraph_kernel

// NOLINTBEGIN(bugprone-macro-parentheses): a template's name cannot be parenthesised.
#define SYMGRAPH_POOLING_FUNCTOR(function, dtype, lanes)                                                   \
  ((dtype) == DType::float16    ? ((lanes) == 1 ? SYMGRAPH_FUNCTOR(pooling_source, function<Half, 1>)      \
                                                : SYMGRAPH_FUNCTOR(pooling_source, function<Half, 4>))     \
   : (dtype) == DType::bfloat16 ? ((lanes) == 1 ? SYMGRAPH_FUNCTOR(pooling_source, function<BFloat16, 1>)  \
                                                : SYMGRAPH_FUNCTOR(pooling_source, function<BFloat16, 4>)) \
                                : ((lanes) == 1 ? SYMGRAPH_FUNCTOR(pooling_source, function<float, 1>)     \
                                                : SYMGRAPH_FUNCTOR(pooling_source, function<float, 4>)))
// NOLINTEND(bugprone-macro-parentheses)

namespace symgraph::grid {
namespace {

using symgraph_kernel::BFloat16;
using symgraph_kernel::Half;

constexpr std::string_view pooling_source =
#include "symgraph/engine/gpu/pooling.inl.text"
    ;

/// Whether 32 bits can count the vectors, and can hold the sum of an extent, a pad and a window.
bool fits_32_bits(const PoolingSpec& spec, const Shape& data, int lanes) {
  const Window& w = spec.window;
  const int64_t longest = std::max(
      {std::ranges::max(data), std::ranges::max(w.kernel), std::ranges::max(w.stride), std::ranges::max(w.pad_begin)});
  return longest <= INT32_MAX / 4 && std::max(data.elements(), spec.output.elements()) / lanes <= INT32_MAX;
}

symgraph_kernel::PoolGeometry geometry_of(const PoolingSpec& spec, const Shape& data, int lanes) {
  symgraph_kernel::PoolGeometry g{static_cast<int32_t>(data[1] / lanes),
                                  {1, 1, 1},
                                  {1, 1, 1},
                                  {1, 1, 1},
                                  {1, 1, 1},
                                  {0, 0, 0},
                                  spec.kind == PoolingSpec::Kind::average_with_padding};
  for (size_t axis = 0; axis < spec.window.kernel.size(); ++axis) {
    const size_t slot = 3 - spec.window.kernel.size() + axis;
    g.input[slot] = static_cast<int32_t>(data[axis + 2]);
    g.output[slot] = static_cast<int32_t>(spec.output[axis + 2]);
    g.kernel[slot] = static_cast<int32_t>(spec.window.kernel[axis]);
    g.stride[slot] = static_cast<int32_t>(spec.window.stride[axis]);
    g.pad[slot] = static_cast<int32_t>(spec.window.pad_begin[axis]);
  }
  return g;
}

}  // namespace

std::optional<View> max_pool(Program& program, const PoolingSpec& spec, const View& data) {
  const int lanes = data.shape[1] % 4 == 0 ? 4 : 1;
  if (data.dtype == DType::float64 || !fits_32_bits(spec, data.shape, lanes)) return std::nullopt;
  const AxisOrder order = channels_last(data.rank());
  View result = program.allocate(data.dtype, spec.output, order);
  program.for_each(FunctorCall(SYMGRAPH_POOLING_FUNCTOR(max_pool, data.dtype, lanes), result.elements() / lanes,
                               geometry_of(spec, data.shape, lanes))
                       .costing(spec.window.kernel.elements()),
                   {aligned(program, data, order)}, {result});
  return result;
}

std::optional<View> pool_gradient(Program& program, const PoolingSpec& spec, const View& gradient, const View& data) {
  const int lanes = data.shape[1] % 4 == 0 ? 4 : 1;
  if (data.dtype == DType::float64 || !fits_32_bits(spec, data.shape, lanes)) return std::nullopt;
  const AxisOrder order = channels_last(data.rank());
  const symgraph_kernel::PoolGeometry geometry = geometry_of(spec, data.shape, lanes);
  const View dy = aligned(program, gradient, order);
  View result = program.allocate(data.dtype, data.shape, order);
  const int64_t places = result.elements() / lanes;
  if (spec.kind != PoolingSpec::Kind::max) {
    program.for_each({SYMGRAPH_POOLING_FUNCTOR(average_pool_gradient, data.dtype, lanes), places, geometry}, {dy},
                     {result});
    return result;
  }
  const View winners = program.allocate(DType::int32, spec.output, order);
  program.for_each({SYMGRAPH_POOLING_FUNCTOR(find_maximum, data.dtype, lanes), winners.elements() / lanes, geometry},
                   {aligned(program, data, order)}, {winners});
  program.for_each({SYMGRAPH_POOLING_FUNCTOR(max_pool_gradient, data.dtype, lanes), places, geometry}, {dy, winners},
                   {result});
  return result;
}

}  // namespace symgraph::grid

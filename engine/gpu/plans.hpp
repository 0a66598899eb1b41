#pragma once

// The plans of a GPU back end that need no library. Most mean what their namesakes in Backend do.

#include "symgraph/engine/ir/backend.hpp"

namespace symgraph::grid {

/// Dense in that order, and aligned as vector loads and the libraries need; a copy if need be.
View aligned(Program& program, const View& view, const AxisOrder& order);
/// Whether it starts at such an address.
bool is_aligned(const Program& program, const View& view);

View gather(Program& program, const View& data, const View& indices);
/// Sums are atomic, so their order, and with it their rounding, can differ from run to run.
View scatter_add(Program& program, const View& values, const View& indices, int64_t extent);
/// The CPU too uses these two, for the maxima that it has no vector kernel for.
std::optional<View> max_pool(Program& program, const PoolingSpec& spec, const View& data);
std::optional<View> pool_gradient(Program& program, const PoolingSpec& spec, const View& gradient, const View& data);

/// Unsigned 64-bit keys that ascend in the wanted order. Those of float32 and the half types use the low 32 bits.
View sort_keys(Program& program, const View& values, bool descending);

}  // namespace symgraph::grid

#pragma once

#include "symgraph/ops/nn/window.hpp"

namespace symgraph::core {

/// Pooling with channels second, on the back end's kernels.
Symbol pool(const PoolingSpec& spec, const Symbol& data);

// The same from unfolded windows, which works for any geometry and dtype. Results are (N, C, 1, windows).

Symbol window_sums(const Symbol& data, const Window& window);
Symbol window_norms(const Symbol& data, const Window& window, double p);
/// An empty window gives the dtype's lowest value.
Symbol window_maxima(const Symbol& data, const Window& window);
/// How many elements of a tensor of that shape each window holds, or 1 if none.
Symbol window_counts(const Shape& data, const Window& window, DType dtype);

}  // namespace symgraph::core

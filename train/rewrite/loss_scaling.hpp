#pragma once

#include "symgraph/graph/symbol.hpp"

namespace symgraph {

/// Whether a node is a loss layer whose gradient is the same whatever the head gradient is.
bool ignores_head_gradient(const Symbol& node);

/// The attribute that marks an output which `with_head_gradients` made. Its first input blocks the loss layer.
constexpr std::string_view scaled_layer_key = "scaled_layer";

/// The loss layer behind such an output. Any other is returned as it is.
Symbol without_scaling(const Symbol& output);

/// Throws if a gradient of the graph would not be proportional to the head gradients.
void require_head_gradients(const Symbol& graph);

}  // namespace symgraph

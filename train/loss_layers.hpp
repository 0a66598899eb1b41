#pragma once

#include "symgraph/graph/symbol.hpp"

namespace symgraph {

/// Whether a node is one of MXNet's loss layers, which make their own gradient.
bool ignores_head_gradient(const Symbol& node);

/// The attribute that marks an output which `with_head_gradients` made. Its first input blocks the loss layer.
constexpr std::string_view scaled_layer_key = "scaled_layer";

/// Throws if a gradient of the graph would not be proportional to the head gradients.
void require_head_gradients(const Symbol& graph);

}  // namespace symgraph

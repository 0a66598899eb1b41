#include "symgraph/train/rewrite/loss_scaling.hpp"

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"

namespace symgraph {

bool ignores_head_gradient(const Symbol& node) {
  const Traits traits = traits_of(node);
  return traits.is_loss_layer && !traits.uses_head_gradient;
}

Symbol without_scaling(const Symbol& output) {
  const bool wraps = !output.inputs().empty() && traits_of(output.inputs()[0]).blocks_gradient;
  return wraps && output.attribute(scaled_layer_key) ? output.inputs()[0].inputs()[0] : output;
}

void require_head_gradients(const Symbol& graph) {
  const auto blocks = [](const Node& node) { return traits_of(node).blocks_gradient; };
  for (const Symbol& node : topological_order({&graph, 1}, blocks)) {
    if (ignores_head_gradient(node)) {
      fail("{} ignores head gradients, and so the loss scale; bind with_head_gradients(graph) instead",
           describe(node.node()));
    }
    if (traits_of(node).adds_gradient) fail("{} adds a gradient that loss scaling cannot reach", describe(node.node()));
  }
}

}  // namespace symgraph

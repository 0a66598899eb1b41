#include "symgraph/train/rewrite/loss_scaling.hpp"

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/train/loop/batch_means.hpp"

namespace symgraph {

bool ignores_head_gradient(const Symbol& node) { return is_loss_layer(node) && node.attribute("out_grad") != "True"; }

Symbol without_scaling(const Symbol& output) {
  const bool wraps = output.op() == "elemwise_add" && output.inputs()[0].op() == "BlockGrad";
  return wraps && output.attribute(scaled_layer_key) ? output.inputs()[0].inputs()[0] : output;
}

void require_head_gradients(const Symbol& graph) {
  const auto blocks = [](const Node& node) { return node.op && node.op->name() == "BlockGrad"; };
  for (const Symbol& node : topological_order({&graph, 1}, blocks)) {
    if (ignores_head_gradient(node)) {
      fail("{} ignores head gradients, and so the loss scale; bind with_head_gradients(graph) instead",
           describe(node.node()));
    }
    if (node.op() == "IdentityAttachKLSparseReg")
      fail("{} adds a gradient that loss scaling cannot reach", describe(node.node()));
  }
}

}  // namespace symgraph

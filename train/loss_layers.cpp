#include "symgraph/train/loss_layers.hpp"

#include <algorithm>
#include <array>

#include "symgraph/engine/fail.hpp"
#include "symgraph/graph/traversal.hpp"

namespace symgraph {

bool ignores_head_gradient(const Symbol& node) {
  constexpr auto layers =
      std::to_array<std::string_view>({"LinearRegressionOutput", "LogisticRegressionOutput", "MAERegressionOutput",
                                       "SVMOutput", "MakeLoss", "make_loss"});
  if (node.op() == "SoftmaxOutput") return node.attribute("out_grad") != "True";
  return std::ranges::find(layers, node.op()) != layers.end();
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

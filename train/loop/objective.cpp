#include "symgraph/train/loop/objective.hpp"

#include <algorithm>
#include <unordered_set>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/ops/elementwise.hpp"
#include "symgraph/train/loop/batch_means.hpp"
#include "symgraph/train/rewrite/loss_scaling.hpp"

namespace symgraph {
namespace {

bool has_label(const Symbol& node) {
  return !node.node().is_variable() &&
         std::ranges::count(node.node().signature->inputs, Port::Role::label, &Port::role) > 0;
}

Symbol first_input(const Executor& net, const std::vector<Symbol>& order) {
  const auto found = std::ranges::find_if(
      order, [&](const Symbol& node) { return node.node().is_variable() && net.inputs().contains(node.name()); });
  require(found != order.end(), "the graph has no inputs to give batches to");
  return *found;
}

/// Scores for several classes are the usual thing to find here, and minimising them would be nonsense.
void require_loss_shape(const Executor& net) {
  Known known;
  for (const auto& [name, type] : net.inputs()) known.shapes[name] = type.shape;
  for (const auto& [name, parameter] : net.parameters()) known.shapes[name] = parameter.shape();
  const Inferred first = infer_partial(net.graph(), known).outputs[0];
  const Shape shape = first.shape.value_or(Shape());
  require(shape.rank() < 2 || std::all_of(shape.begin() + 1, shape.end(), [](int64_t extent) { return extent == 1; }),
          "the graph has no loss: its output \"{}\" has the shape {}. End it with a loss layer, such as SoftmaxOutput, "
          "cross_entropy or MakeLoss, or add one by with_loss (--loss)",
          first.name, shape);
}

}  // namespace

Objective::Objective(const Executor& net) {
  std::vector<Symbol> outputs = net.graph().outputs();
  for (Symbol& output : outputs) output = without_scaling(output);
  const Symbol batch = first_input(net, topological_order(outputs));
  std::unordered_set<const Node*> trained;
  const auto blocks = [](const Node& node) { return traits_of(node).blocks_gradient; };
  for (const Symbol& node : topological_order(outputs, blocks)) trained.insert(&node.node());

  Rewriter rewrite([&](const Node& original, const Symbol& node) -> std::vector<Symbol> {
    if (!accuracy) accuracy = accuracy_of(node);
    require(original.subgraphs.empty() || !traits_of(original).adds_gradient,
            "the loss of a loss layer inside {} cannot be measured; apply the layer to its outputs",
            describe(original));
    if (!traits_of(node).is_loss_layer) return all_outputs(node);
    if (const auto loss = trained.contains(&original) ? implied_loss(net, node, batch) : std::nullopt)
      losses.push_back(*loss);
    // A later loss that read this layer would set off its gradient a second time.
    return {stop_gradient(node)};
  });
  const std::vector<Symbol> rewritten = rewrite(outputs);

  if (losses.empty() && !traits_of(rewritten[0]).blocks_gradient && std::ranges::none_of(rewritten, has_label)) {
    require_loss_shape(net);
    losses.push_back(mean_loss(net, rewritten[0], batch));
  }
  for (const Symbol& output : rewritten) {
    if (has_label(output)) losses.push_back(mean_loss(net, output, batch));
  }
  require(!losses.empty(), "the graph has no loss that passes on a gradient");
}

}  // namespace symgraph

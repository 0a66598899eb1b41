#include "symgraph/train/export.hpp"

#include <algorithm>
#include <set>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/io/graph_file.hpp"
#include "symgraph/io/tensor_file.hpp"
#include "symgraph/ops/elementwise.hpp"
#include "symgraph/train/rewrite/loss_scaling.hpp"

namespace symgraph {
namespace {

using Names = std::set<std::string, std::less<>>;

/// Its first input is the prediction, and the others are labels.
bool compares_with_labels(const Node& node) {
  if (node.kind != Node::Kind::operation || !node.subgraphs.empty()) return false;
  const auto is_label = [](const Port& port) { return port.role == Port::Role::label; };
  return traits_of(node).compares_with_labels || std::ranges::any_of(node.signature->inputs, is_label);
}

Names variables_of(std::span<const Symbol> values) {
  Names names;
  for (const VariableUse& use : list_variables(topological_order(values))) names.insert(use.variable.name());
  return names;
}

Names labels_of(const Symbol& graph) {
  std::vector<Symbol> predictions;
  std::vector<Symbol> targets;
  for (const Symbol& node : topological_order({&graph, 1})) {
    if (node.op().empty() && node.name().ends_with("label")) targets.push_back(node);
    if (!compares_with_labels(node.node())) continue;
    predictions.push_back(node.inputs()[0]);
    targets.insert(targets.end(), node.inputs().begin() + 1, node.inputs().end());
  }
  Names labels = variables_of(targets);
  for (const std::string& name : variables_of(predictions)) labels.erase(name);
  return labels;
}

/// What a node that only matters to training outputs, or an undefined Symbol for any other.
Symbol value_in_inference(const Symbol& node) {
  const Traits traits = traits_of(node);
  if (traits.prediction) return traits.prediction(node.inputs()[0], node.name());
  if (ignores_head_gradient(node)) return identity(node.inputs()[0], node.name());
  if (traits.blocks_gradient && node.inputs()[0].op().empty()) return node.inputs()[0];
  const Symbol unscaled = without_scaling(node);
  return unscaled.is(node) ? Symbol() : unscaled;
}

/// The predictions of the losses that an output is made of, or else the output itself.
std::vector<Symbol> predictions_behind(const Symbol& output) {
  std::vector<Symbol> predictions;
  topological_order({&output, 1}, [&](const Node& node) {
    if (!compares_with_labels(node)) return false;
    predictions.push_back(node.inputs[0]);
    return true;
  });
  return predictions.empty() ? std::vector{output} : predictions;
}

}  // namespace

Symbol inference_graph(const Symbol& graph) {
  Rewriter strip([](const Node&, const Symbol& rebuilt) {
    const Symbol value = value_in_inference(rebuilt);
    return value.defined() ? std::vector{value} : all_outputs(rebuilt);
  });
  const Names labels = labels_of(graph);
  const auto is_label = [&](const std::string& name) { return labels.contains(name); };
  std::vector<Symbol> kept;
  for (const Symbol& output : strip(graph.outputs())) {
    for (const Symbol& prediction : predictions_behind(output)) {
      const bool is_new = std::ranges::none_of(kept, [&](const Symbol& other) { return other.is(prediction); });
      if (is_new && std::ranges::none_of(variables_of({&prediction, 1}), is_label)) kept.push_back(prediction);
    }
  }
  require(!kept.empty(), "every output needs a label ({}); pick the prediction from internals(), and save that",
          quoted_list(std::vector(labels.begin(), labels.end())));
  return group(kept);
}

void export_model(const Executor& net, const std::string& graph_path, const std::string& weights_path) {
  const Symbol graph = inference_graph(net.graph());
  save_weights(graph, net.parameters(), weights_path);
  save(graph, graph_path);
}

}  // namespace symgraph

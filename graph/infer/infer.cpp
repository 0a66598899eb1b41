#include "symgraph/graph/infer.hpp"

#include <algorithm>
#include <array>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/infer/solution.hpp"

namespace symgraph {
namespace {

Inferred named(Solution& solution, const Symbol& value) {
  Inferred found = solution[value];
  found.name = output_name(value);
  return found;
}

Inference report(Solution& solution, const Symbol& graph) {
  Inference inference;
  for (const auto& [variable, role] : solution.variables()) {
    (role == Port::Role::state ? inference.auxiliary : inference.arguments).push_back(named(solution, variable));
  }
  for (const Symbol& output : graph.outputs()) inference.outputs.push_back(named(solution, output));
  return inference;
}

std::optional<Shape> complete_shape(const Inferred& value) {
  return value.shape && value.shape->complete() ? value.shape : std::nullopt;
}

Layer describe_layer(Solution& solution, const Symbol& symbol, std::unordered_set<const Node*>& counted) {
  const Node& node = symbol.node();
  Layer layer{.name = node.name, .op = std::string(symbol.op()), .parameters = 0};
  std::vector<Shape> shapes;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Symbol& input = node.inputs[i];
    const std::optional<Shape> shape = complete_shape(solution[input]);
    if (shape) shapes.push_back(*shape);
    const Port::Role role = input.node().is_variable() ? node.signature->inputs[i].role : Port::Role::input;
    if (role != Port::Role::parameter && role != Port::Role::state) layer.inputs.push_back(input.name());
    if (role == Port::Role::parameter && counted.insert(&input.node()).second && layer.parameters) {
      layer.parameters = shape ? std::optional(*layer.parameters + shape->elements()) : std::nullopt;
    }
  }
  for (const Symbol& output : Node::sibling(symbol, Node::every_output).outputs())
    layer.outputs.push_back(named(solution, output));
  const std::optional<Shape> output = complete_shape(solution[symbol]);
  if (output && shapes.size() == node.inputs.size()) layer.flops = node.op->flops(shapes, *output);
  return layer;
}

}  // namespace

const Inferred& Inference::operator[](std::string_view name) const {
  const std::array lists{&arguments, &auxiliary, &outputs};
  for (const std::vector<Inferred>* list : lists) {
    if (const auto found = std::ranges::find(*list, name, &Inferred::name); found != list->end()) return *found;
  }
  std::vector<std::string> names;
  for (const std::vector<Inferred>* list : lists)
    std::ranges::transform(*list, std::back_inserter(names), &Inferred::name);
  fail("the graph has no variable or output \"{}\"{}", name, suggest(name, names));
}

Inference infer(const Symbol& graph, const Known& known) {
  Solution solution({&graph, 1}, known);
  solution.require_complete();
  return report(solution, graph);
}

Inference infer_partial(const Symbol& graph, const Known& known) {
  Solution solution({&graph, 1}, known);
  return report(solution, graph);
}

std::vector<Layer> list_layers(const Symbol& graph, const Known& known) {
  Solution solution({&graph, 1}, known);
  std::unordered_set<const Node*> counted;
  std::vector<Layer> layers;
  for (const Symbol& node : solution.order()) {
    if (!node.node().is_variable()) layers.push_back(describe_layer(solution, node, counted));
  }
  return layers;
}

}  // namespace symgraph

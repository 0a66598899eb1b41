// A solved graph as a table of layers, with their parameters and their arithmetic.

#include "symgraph/graph/infer/solution.hpp"

namespace symgraph {
namespace {

std::optional<Shape> complete_shape(const Inferred& value) {
  return value.shape && value.shape->complete() ? value.shape : std::nullopt;
}

}  // namespace

std::vector<Layer> Solution::layers() { return layers(graph_); }

std::vector<Layer> Solution::layers(const Scope& scope) {
  NodeSet counted;
  std::vector<Layer> all;
  for (const Symbol& node : scope.order) {
    if (!node.node().is_variable()) all.push_back(describe_layer(scope, node, counted));
  }
  return all;
}

Layer Solution::describe_layer(const Scope& scope, const Symbol& symbol, NodeSet& counted) {
  const Node& node = symbol.node();
  Layer layer{.name = node.name, .op = std::string(symbol.op()), .parameters = 0};
  std::vector<Shape> shapes;
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    const Symbol& input = node.inputs[i];
    const std::optional<Shape> shape = complete_shape(inferred(scope, input));
    if (shape) shapes.push_back(*shape);
    Port::Role role = input.node().is_variable() ? node.signature->inputs[i].role : Port::Role::input;
    if (role == Port::Role::input && is_initializer(input.node())) role = Port::Role::parameter;
    if (role != Port::Role::parameter && role != Port::Role::state) layer.inputs.push_back(input.name());
    if (role == Port::Role::parameter && counted.insert(&input.node()).second && layer.parameters) {
      layer.parameters = shape ? std::optional(*layer.parameters + shape->elements()) : std::nullopt;
    }
  }
  for (const Symbol& output : Node::sibling(symbol, Node::every_output).outputs())
    layer.outputs.emplace_back(inferred(scope, output)).name = output_name(output);
  const std::optional<Shape> output = complete_shape(inferred(scope, symbol));
  if (output && shapes.size() == node.inputs.size()) layer.flops = node.op->flops(shapes, *output);

  for (const Scope& subgraph : solver_.site(scope.sites.at(&node)).subgraphs) {
    const auto turns = static_cast<double>(solver_.value(subgraph.turns).value_or(0));
    for (const Layer& inner : layer.subgraphs.emplace_back(layers(subgraph)))
      layer.flops = layer.flops && inner.flops ? std::optional(*layer.flops + turns * *inner.flops) : std::nullopt;
  }
  // Those of an ONNX node have no shapes until it is expanded.
  for (const Symbol& subgraph : layer.subgraphs.empty() ? symbol.subgraphs() : std::vector<Symbol>()) {
    layer.subgraphs.push_back(list_layers(subgraph));
    layer.flops.reset();
  }
  return layer;
}

}  // namespace symgraph

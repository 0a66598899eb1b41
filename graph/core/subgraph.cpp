#include "symgraph/graph/core/subgraph.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/attributes.hpp"

namespace symgraph {
namespace {

std::string name_of_captured(const Symbol& value) {
  const Node& node = value.node();
  const bool has_name = node.is_variable() || value.index() < std::ssize(node.signature->outputs);
  return has_name ? output_name(value) : node.name + "_state";
}

}  // namespace

Symbol placeholder(std::string name, std::optional<TensorType> type) {
  auto node = std::make_shared<Node>();
  node->name = std::move(name);
  if (type) node->types = {std::move(*type)};
  return Node::output(std::move(node), 0);
}

Closure close_over(std::span<const Symbol> outputs, const std::function<bool(const Node&)>& is_outside) {
  NodeMap<Symbol> copies;
  std::map<std::pair<const Node*, int>, Symbol> stand_ins;
  NodeMap<Symbol> captured;
  std::set<std::string> names;
  const auto inner = [&](const Symbol& value) {
    if (const auto copy = copies.find(&value.node()); copy != copies.end())
      return Node::sibling(copy->second, value.index());
    Symbol& stand_in = stand_ins[{&value.node(), value.index()}];
    if (stand_in.defined()) return stand_in;
    std::string name = name_of_captured(value);
    while (!names.insert(name).second) name += fmt::format("_{}", names.size());
    stand_in = placeholder(name, value.node().is_typed() ? std::optional(value.type()) : std::nullopt);
    captured.emplace(&stand_in.node(), value);
    return stand_in;
  };
  const auto is_cut = [&](const Node& node) { return node.is_variable() || is_outside(node); };
  for (const Symbol& node : topological_order(outputs, is_cut)) {
    auto copy = std::make_shared<Node>(node.node());
    std::ranges::transform(copy->inputs, copy->inputs.begin(), inner);
    copies.emplace(&node.node(), Node::output(std::move(copy), 0));
  }

  Closure closure;
  std::ranges::transform(outputs, std::back_inserter(closure.subgraph.outputs), inner);
  for (const VariableUse& use : list_variables(topological_order(closure.subgraph.outputs))) {
    closure.subgraph.inputs.push_back(use.variable);
    closure.captured.push_back(captured.at(&use.variable.node()));
  }
  return closure;
}

std::vector<Symbol> instantiate(const Node& node, size_t subgraph, std::span<const Symbol> arguments) {
  const auto& [inputs, outputs] = node.subgraphs[subgraph];
  NodeMap<Symbol> given;
  for (size_t i = 0; i < inputs.size(); ++i)
    given.emplace(&inputs[i].node(), arguments[node.signature->subgraph_sources[subgraph][i]]);
  Rewriter rewrite([&](const Node& original, const Symbol& rebuilt) {
    if (original.is_variable()) return std::vector{given.at(&original)};
    auto copy = std::make_shared<Node>(rebuilt.node());
    copy->repeats = node.repeats;
    copy->recomputes = node.recomputes;
    return all_outputs(Node::output(std::move(copy), 0));
  });
  return rewrite(outputs);
}

void for_each_inner_node(const Node& node, const std::function<void(const Node&)>& visit) {
  for (const Subgraph& subgraph : node.subgraphs) {
    for (const Symbol& inner : topological_order(subgraph.outputs)) {
      visit(inner.node());
      for_each_inner_node(inner.node(), visit);
    }
  }
}

std::string subgraphs_key(const Node& node) {
  std::string key;
  for (const auto& [inputs, outputs] : node.subgraphs) {
    NodeMap<size_t> places;
    const auto add_values = [&](const std::vector<Symbol>& values) {
      for (const Symbol& value : values) key += fmt::format(" {}:{}", places.at(&value.node()), value.index());
    };
    for (const Symbol& input : inputs) places.emplace(&input.node(), places.size());
    key += '{';
    for (const Symbol& symbol : topological_order(outputs, &Node::is_variable)) {
      const Node& inner = symbol.node();
      places.emplace(&inner, places.size());
      key += fmt::format("{} {} {}", inner.op->name(), inner.op->identity(), inner.number);
      add_values(inner.inputs);
      key += attribute_key(*inner.op) + subgraphs_key(inner) + '\n';
    }
    add_values(outputs);
    key += '}';
  }
  return key;
}

Symbol make_holder(std::unique_ptr<Operator> op, std::vector<Subgraph> subgraphs, std::vector<Symbol> inputs,
                   const Name& name) {
  auto node = std::make_shared<Node>();
  node->name = name.text;
  node->where = name.where;
  node->inputs = std::move(inputs);
  node->subgraphs = std::move(subgraphs);
  return make_node(std::move(node), std::move(op), MissingInputs::refuse);
}

}  // namespace symgraph

#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/subgraph.hpp"
#include "symgraph/graph/mxnet/json.hpp"

namespace symgraph {
namespace {

constexpr int mxnet_version = 10901;

std::string quote(std::string_view text) {
  try {
    return nlohmann::json(text).dump();
  } catch (const nlohmann::json::type_error&) {
    fail("a name or an attribute is not valid UTF-8, which JSON requires");
  }
}

/// The members of a graph's object but its attributes, each on a line that starts with `margin`.
std::string graph_members(const Symbol& graph, ShapeDialect dialect, const std::string& margin) {
  std::unordered_map<const Node*, size_t> ids;
  const auto entries = [&](const std::vector<Symbol>& values) {
    std::string text;
    for (const Symbol& value : values) {
      text += fmt::format("{}[{}, {}, 0]", text.empty() ? "" : ", ", ids.at(&value.node()), value.index());
    }
    return text;
  };

  // One node to a line, so that files compare well.
  std::vector<std::string> nodes;
  std::vector<size_t> variables;
  std::vector<size_t> first_outputs{0};
  for (const Symbol& symbol : topological_order({&graph, 1})) {
    const Node& node = symbol.node();
    if (node.is_variable()) variables.push_back(nodes.size());
    first_outputs.push_back(first_outputs.back() + (node.is_variable() ? 1 : node.signature->outputs.size()));
    ids.emplace(&node, nodes.size());
    nodes.push_back(on_behalf_of(node, [&] {
      Attributes saved = saved_attributes(node, dialect);
      std::string_view op = node.is_variable() ? "null" : symbol.op();
      if (op.starts_with(custom_prefix))
        saved.emplace("op_type", std::exchange(op, "Custom").substr(custom_prefix.size()));
      std::string attributes;
      for (const auto& [key, value] : saved) {
        attributes += fmt::format("{}{}: {}", attributes.empty() ? "" : ", ", quote(key), quote(value));
      }
      std::vector<std::string> subgraphs;
      for (const Symbol& subgraph : symbol.subgraphs())
        subgraphs.push_back("{\n" + graph_members(subgraph, dialect, margin + "    ") + "}");
      return fmt::format(R"({{"op": {}, "name": {}, {}"inputs": [{}]{}}})", quote(op), quote(node.name),
                         attributes.empty() ? "" : "\"attrs\": {" + attributes + "}, ", entries(node.inputs),
                         subgraphs.empty() ? "" : fmt::format(R"(, "subgraphs": [{}])", fmt::join(subgraphs, ", ")));
    }));
  }
  return fmt::format(R"({0}"nodes": [
{0}  {1}
{0}],
{0}"arg_nodes": [{2}],
{0}"node_row_ptr": [{3}],
{0}"heads": [{4}])",
                     margin, fmt::join(nodes, ",\n  " + margin), fmt::join(variables, ", "),
                     fmt::join(first_outputs, ", "), entries(graph.outputs()));
}

}  // namespace

std::string write_json(const Symbol& graph) {
  bool numpy = false;
  const auto look_at = [&](const Node& node) { numpy = numpy || dialect_for(node) == ShapeDialect::numpy; };
  for (const Symbol& node : topological_order({&graph, 1})) {
    look_at(node.node());
    for_each_inner_node(node.node(), look_at);
  }
  return fmt::format(R"({{
{},
  "attrs": {{{}"mxnet_version": ["int", {}]}}
}}
)",
                     graph_members(graph, numpy ? ShapeDialect::numpy : ShapeDialect::classic, "  "),
                     numpy ? R"("is_np_shape": ["int", 1], )" : "", mxnet_version);
}

}  // namespace symgraph

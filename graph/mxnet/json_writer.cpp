#include <fmt/ranges.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"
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

}  // namespace

std::string write_json(const Symbol& graph) {
  const std::vector<Symbol> order = topological_order({&graph, 1});
  const bool numpy =
      std::ranges::any_of(order, [](const Symbol& s) { return dialect_for(s.node()) == ShapeDialect::numpy; });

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
  for (const Symbol& symbol : order) {
    const Node& node = symbol.node();
    if (node.is_variable()) variables.push_back(nodes.size());
    first_outputs.push_back(first_outputs.back() + (node.is_variable() ? 1 : node.signature->outputs.size()));
    ids.emplace(&node, nodes.size());
    nodes.push_back(on_behalf_of(node, [&] {
      Attributes saved = saved_attributes(node, numpy ? ShapeDialect::numpy : ShapeDialect::classic);
      std::string_view op = node.is_variable() ? "null" : symbol.op();
      if (op.starts_with(custom_prefix))
        saved.emplace("op_type", std::exchange(op, "Custom").substr(custom_prefix.size()));
      std::string attributes;
      for (const auto& [key, value] : saved) {
        attributes += fmt::format("{}{}: {}", attributes.empty() ? "" : ", ", quote(key), quote(value));
      }
      return fmt::format(R"({{"op": {}, "name": {}, {}"inputs": [{}]}})", quote(op), quote(node.name),
                         attributes.empty() ? "" : "\"attrs\": {" + attributes + "}, ", entries(node.inputs));
    }));
  }
  return fmt::format(R"({{
  "nodes": [
    {}
  ],
  "arg_nodes": [{}],
  "node_row_ptr": [{}],
  "heads": [{}],
  "attrs": {{{}"mxnet_version": ["int", {}]}}
}}
)",
                     fmt::join(nodes, ",\n    "), fmt::join(variables, ", "), fmt::join(first_outputs, ", "),
                     entries(graph.outputs()), numpy ? R"("is_np_shape": ["int", 1], )" : "", mxnet_version);
}

}  // namespace symgraph

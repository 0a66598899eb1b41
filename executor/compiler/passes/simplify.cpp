#include "symgraph/executor/compiler/passes/simplify.hpp"

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/attributes.hpp"
#include "symgraph/graph/core/traversal.hpp"

namespace symgraph {
namespace {

std::string identity_of(const Node& node) {
  std::string key = fmt::format("{} {} {}", node.op->name(), node.op->identity(), fmt::underlying(node.repeats));
  const auto add = [&](const std::vector<Symbol>& values) {
    for (const Symbol& value : values)
      fmt::format_to(std::back_inserter(key), " {}:{}", fmt::ptr(&value.node()), value.index());
  };
  add(node.inputs);
  for (const Subgraph& subgraph : node.subgraphs) add(subgraph.outputs);
  return key + attribute_key(*node.op);
}

}  // namespace

std::vector<Symbol> simplify(std::span<const Symbol> roots) {
  std::unordered_map<std::string, Symbol> first_of_kind;
  Rewriter rewrite([&](const Node& node, const Symbol& rebuilt) {
    return all_outputs(
        node.is_variable() ? rebuilt : first_of_kind.try_emplace(identity_of(rebuilt.node()), rebuilt).first->second);
  });
  return rewrite(roots);
}

}  // namespace symgraph

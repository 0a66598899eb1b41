#include "symgraph/graph/labels.hpp"

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"

namespace symgraph {

Symbol without_absent_labels(const Symbol& graph, const std::function<bool(const std::string&)>& has_value) {
  // For each node that cannot be computed, a variable that it lacks.
  std::unordered_map<const Node*, std::string> lacking;
  Rewriter rewrite([&](const Node& node, const Symbol& rebuilt) {
    if (node.is_variable() && !has_value(node.name)) lacking.emplace(&node, node.name);
    std::vector<Symbol> inputs = rebuilt.inputs();
    for (size_t i = 0; i < inputs.size(); ++i) {
      const auto found = lacking.find(&node.inputs[i].node());
      if (found == lacking.end()) continue;
      if (node.signature->inputs[i].role != Port::Role::label) {
        lacking.emplace(&node, found->second);
      } else if (!inputs[i].node().is_variable()) {
        inputs[i] = variable(fmt::format("{} (for {})", found->second, node.name));
      }
    }
    return all_outputs(with_inputs(rebuilt, std::move(inputs)));
  });
  return group(rewrite(graph.outputs()));
}

}  // namespace symgraph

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
  if (!solution.has_open_names()) solution.require_complete();
  return report(solution, graph);
}

Inference infer_partial(const Symbol& graph, const Known& known) {
  Solution solution({&graph, 1}, known);
  return report(solution, graph);
}

std::vector<Layer> list_layers(const Symbol& graph, const Known& known) {
  return Solution({&graph, 1}, known).layers();
}

}  // namespace symgraph

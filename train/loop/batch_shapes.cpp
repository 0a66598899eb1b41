#include "symgraph/train/loop/batch_shapes.hpp"

#include <algorithm>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/infer/solution.hpp"

namespace symgraph {

Known known_for_batch(const Executor& net, const Symbol& graph, int64_t samples) {
  Known known;
  for (const VariableUse& use : list_variables(topological_order({&graph, 1}))) {
    const std::string& name = use.variable.name();
    const bool is_input = net.inputs().contains(name);
    const TensorType& type = is_input ? net.inputs().at(name) : net.parameters().at(name).type();
    require(!is_input || !type.shape.empty(), "the input \"{}\" has no axis for the samples", name);
    known.dtypes[name] = type.dtype;
    known.shapes[name] = type.shape;
    if (is_input) known.shapes[name][0] = samples;
  }
  return known;
}

bool is_per_sample(const Executor& net, const Symbol& value) {
  const Shape& input = net.inputs().begin()->second.shape;
  const int64_t samples = input.empty() ? 1 : std::max<int64_t>(input[0], 1);
  Solution usual({&value, 1}, known_for_batch(net, value, samples));
  const std::optional<Shape> shape = usual[value].shape;
  // Only a selection from the data has a size that is left open.
  if (!shape || !shape->complete()) return true;

  // If the graph fixes the batch's size, as a Reshape to (32, -1) does, the value's own size is all there is to go by.
  const bool divides = samples > 1 && shape->elements() % samples == 0;
  std::optional<Solution> doubled;
  try {
    doubled.emplace(std::span(&value, 1), known_for_batch(net, value, 2 * samples));
  } catch (const Error&) {
    return divides;
  }
  const auto grows = [&](const Symbol& node) { return usual[node].shape != (*doubled)[node].shape; };
  const auto fixes_size = [&](const Symbol& node) {
    const Shape larger = (*doubled)[node].shape.value_or(Shape());
    return !larger.empty() && larger[0] == samples && grows(node);
  };
  return grows(value) || (divides && std::ranges::any_of(usual.order(), fixes_size));
}

}  // namespace symgraph

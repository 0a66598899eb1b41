// Turns the loops and branches of files into the two that the compiler knows. An auxiliary state that a subgraph
// updates becomes one more state of the loop, or one more output of the branch.

#include <algorithm>
#include <numeric>

#include "symgraph/graph/core/expansion.hpp"
#include "symgraph/ops/control/operators.hpp"
#include "symgraph/ops/control/primitives.hpp"
#include "symgraph/ops/core/core.hpp"

namespace symgraph::control {
namespace {

using core::append;
using Places = std::vector<size_t>;

std::vector<Symbol> at(const std::vector<Symbol>& values, const Places& places) {
  std::vector<Symbol> chosen;
  for (const size_t place : places) chosen.push_back(values[place]);
  return chosen;
}

std::vector<Symbol> placeholders_like(const std::vector<Symbol>& values) {
  std::vector<Symbol> all;
  std::ranges::transform(values, std::back_inserter(all), core::placeholder_like);
  return all;
}

/// The inputs that the subgraphs update. In inference they stay as they are, so work on them is done once.
Places updated_inputs(const Expansion& e) { return e.training() ? e.node().signature->states : Places(); }

/// The outputs of a subgraph, and then the new values of the inputs that it updates.
std::vector<Symbol> results_of(const Expansion& e, size_t subgraph, const std::vector<Symbol>& arguments) {
  Threaded threaded = thread_states(instantiate(e.node(), subgraph, arguments), at(arguments, updated_inputs(e)));
  append(threaded.outputs, threaded.updated);
  return expand_for_gradient(threaded.outputs, e.training());
}

Symbol condition_of(const Expansion& e, const std::vector<Symbol>& arguments) {
  return core::reshape_to(core::as(DType::boolean, instantiate(e.node(), 0, arguments)[0]), {});
}

/// The node's outputs from those of its loop or branch, which lack the auxiliary states in inference.
std::vector<Symbol> with_unchanged_states(const Expansion& e, std::vector<Symbol> outputs) {
  if (!e.training()) append(outputs, at(e.inputs(), e.node().signature->states));
  return outputs;
}

std::vector<Symbol> expand_loop(const Expansion& e, int64_t turns, const Places& sequences, Places states,
                                int64_t stacks) {
  std::vector<Symbol> inputs = e.inputs();
  std::vector<Symbol> arguments = placeholders_like(inputs);
  for (const size_t i : sequences) {
    if (inputs[i].rank() == 1) inputs[i] = core::reshape_to(inputs[i], {turns, 1});
    arguments[i] =
        placeholder(inputs[i].name(), TensorType{inputs[i].shape().sub(1, inputs[i].rank()), inputs[i].dtype()});
  }
  std::ranges::copy(updated_inputs(e), std::back_inserter(states));
  std::vector<Symbol> outputs;
  if (turns == 0) {
    for (int64_t i = 0; i < stacks; ++i)
      outputs.push_back(core::full(e.output_type(i).shape, 0, e.output_type(i).dtype));
    append(outputs, at(inputs, states));
    return with_unchanged_states(e, std::move(outputs));
  }

  Places order = states;
  std::ranges::copy(sequences, std::back_inserter(order));
  std::vector<bool> varies(inputs.size());
  for (const size_t i : order) varies[i] = true;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!varies[i]) order.push_back(i);
  }
  const size_t body = e.node().subgraphs.size() - 1;
  std::vector<Subgraph> subgraphs{{at(arguments, order), results_of(e, body, arguments)}};
  std::ranges::rotate(subgraphs[0].outputs, subgraphs[0].outputs.begin() + stacks);
  if (body > 0) subgraphs.push_back({at(arguments, order), {condition_of(e, arguments)}});
  const LoopSpec spec{.turns = turns,
                      .states = std::ssize(states),
                      .sequences = std::ssize(sequences),
                      .is_padded = std::vector<int64_t>(stacks, 1),
                      .stream = e.random_stream()};
  outputs = core::loop(spec, std::move(subgraphs), at(inputs, order));
  outputs.resize(states.size() + stacks);
  std::ranges::rotate(outputs, outputs.begin() + spec.states);
  return with_unchanged_states(e, std::move(outputs));
}

Places run_of(size_t first, size_t count) {
  Places places(count);
  std::iota(places.begin(), places.end(), first);
  return places;
}

}  // namespace

std::vector<Symbol> Foreach::expand(const Expansion& e) const {
  const size_t sequences = in_data_locs.size();
  return expand_loop(e, e.input().shape()[0], run_of(0, sequences), run_of(sequences, states()), num_out_data);
}

std::vector<Symbol> WhileLoop::expand(const Expansion& e) const {
  return expand_loop(e, max_iterations, {}, state_inputs(), num_out_data);
}

std::vector<Symbol> Cond::expand(const Expansion& e) {
  const std::vector<Symbol> arguments = placeholders_like(e.inputs());
  std::vector<Subgraph> sides{{arguments, results_of(e, 1, arguments)}, {arguments, results_of(e, 2, arguments)}};
  return with_unchanged_states(
      e, core::branch(condition_of(e, e.inputs()), std::move(sides), e.inputs(), e.random_stream()));
}

}  // namespace symgraph::control

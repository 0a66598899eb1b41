// The attributes of loops and branches, and how shapes and dtypes pass into and out of their subgraphs.

#include <algorithm>
#include <numeric>
#include <set>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/infer/solver.hpp"
#include "symgraph/ops/control/operators.hpp"
#include "symgraph/ops/control/primitives.hpp"
#include "symgraph/ops/core/families.hpp"

namespace symgraph::control {
namespace {

using Value = Solver::Value;
using Sources = std::vector<size_t>;

/// What a file may hold: each level takes four of its JSON's.
constexpr int deepest_nesting = 14;

int nesting_of(const Node& node) {
  int depth = 0;
  for (const Subgraph& subgraph : node.subgraphs) {
    for (const Symbol& inner : topological_order(subgraph.outputs))
      depth = std::max(depth, 1 + nesting_of(inner.node()));
  }
  return depth;
}

/// For the reference of operators, which asks a definition that has no subgraphs.
void name_ports(const Rule& r, int64_t inputs, int64_t outputs) {
  for (int64_t i = 0; i < inputs; ++i) r.input(fmt::format("arg{}", i), r.type(any_dtype), r.dims());
  for (int64_t i = 0; i < outputs; ++i) r.output(r.type(any_dtype), r.dims(), fmt::format("output{}", i));
}

template <class Definition>
const Node& holder_of(const Rule& r, const Definition& op, size_t subgraphs) {
  const Node& node = core::node_of(r);
  if (node.subgraphs.empty()) name_ports(r, op.num_args, op.num_outputs);
  require(node.subgraphs.size() == subgraphs,
          "it needs {} subgraphs, not {}; make it with scan, while_loop or cond, or load it", subgraphs,
          node.subgraphs.size());
  require(node.made_for || nesting_of(node) <= deepest_nesting, "loops and branches nest {} deep at most",
          deepest_nesting);
  return node;
}

Sources sources_of(const Node& node, size_t subgraph, const Locs& locs, std::string_view attribute) {
  const size_t inputs = node.subgraphs[subgraph].inputs.size();
  require(locs.size() == inputs, "{} has {} entries, but its subgraph has {} inputs", attribute, locs.size(), inputs);
  for (const int64_t loc : locs)
    require(loc < std::ssize(node.inputs), "{} names input {}, but there are {}", attribute, loc, node.inputs.size());
  return {locs.begin(), locs.end()};
}

/// States the node's inputs. Each is a weight, a label or an auxiliary state if a subgraph takes it as one.
std::vector<Value> relate_inputs(const Rule& r, const std::vector<Sources>& sources) {
  const Node& node = core::node_of(r);
  std::vector<Port::Role> roles(node.inputs.size(), Port::Role::input);
  for (size_t index = 0; index < sources.size(); ++index) {
    // The inputs of a subgraph are its variables, in this order.
    const std::vector<VariableUse> uses = list_variables(topological_order(node.subgraphs[index].outputs));
    for (size_t i = 0; i < uses.size(); ++i)
      roles[sources[index][i]] = std::max(roles[sources[index][i]], uses[i].role);
  }
  constexpr std::array declare{&Rule::input, &Rule::parameter, &Rule::label, &Rule::state};
  std::vector<Value> values;
  for (size_t i = 0; i < roles.size(); ++i) {
    const Value& value = values.emplace_back(r.dims(), r.type(any_dtype));
    (r.*declare.at(static_cast<size_t>(roles[i])))(fmt::format("arg{}", i), value.type, value.shape);
  }
  return values;
}

void require_captured_states(const Rule& r, const Sources& varying) {
  for (const size_t state : Solver::of(r).site().signature.states) {
    require(std::ranges::count(varying, state) == 0,
            "the auxiliary state \"{}\" must come from outside the loop, and not be a sequence or a state of it",
            core::node_of(r).inputs[state].name());
  }
}

void relate_condition(const Rule& r, const std::vector<Value>& inputs, Sources sources, Dim turns) {
  const Node& node = core::node_of(r);
  const std::vector<VariableUse> uses = list_variables(topological_order(node.subgraphs[0].outputs));
  require(std::ranges::count(uses, Port::Role::state, &VariableUse::role) == 0,
          "its condition cannot have auxiliary states");
  const std::vector<Value> outputs = Solver::of(r).relate_subgraph(inputs, std::move(sources), turns);
  require(outputs.size() == 1, "its condition gives {} values, not one", outputs.size());
  r.when_known(outputs[0].shape, [](const Rule&, const Shape& shape) {
    require(shape.elements() == 1, "its condition must have one element, but has the shape {}", shape);
  });
}

/// MXNet has no scalars, so the items of a vector have the shape (1), as those of a column do.
Dims item_of(const Rule& r, Dims sequence, Dim turns) {
  const Dims item = r.dims();
  const Dims rest = r.dims();
  r.same_shape(sequence, {turns, rest});
  r.when_ranked(rest, [=](const Rule& r, const std::vector<Dim>& axes) {
    r.same_shape(item, axes.empty() ? Pattern{1} : Pattern(rest));
  });
  r.when_ranked(item, [=](const Rule& r, const std::vector<Dim>& axes) {
    if (axes.size() != 1) return r.same_shape(item, rest);
    r.when_known(axes, [=](const Rule& r, const Shape& shape) {
      if (shape[0] != 1) r.same_shape(item, rest);
    });
  });
  return item;
}

void relate_loop_outputs(const Rule& r, const LoopCounts& counts, const std::vector<Value>& results,
                         const std::vector<Value>& states, Dim turns) {
  require(std::ssize(results) == counts.num_outputs && counts.states() == std::ssize(states),
          "its body gives {} values for {} states, but num_outputs is {} and num_out_data {}", results.size(),
          states.size(), counts.num_outputs, counts.num_out_data);
  r.advise("A state must keep its shape", "from turn to turn.");
  for (int64_t i = 0; i < counts.num_outputs; ++i) {
    const auto [shape, type] = results[i];
    const bool is_state = i >= counts.num_out_data;
    r.output(type, is_state ? Pattern(shape) : Pattern{turns, shape}, fmt::format("output{}", i));
    if (!is_state) continue;
    r.same(states[i - counts.num_out_data].type, type);
    r.same_shape(states[i - counts.num_out_data].shape, shape);
  }
}

void add_counts(Fields& f, int64_t& num_args, int64_t& num_outputs) {
  f("num_args", num_args, "The number of subgraphs and inputs.").required().between(1, Fields::most_ports);
  f("num_outputs", num_outputs, "The number of outputs.").required().between(1, Fields::most_ports);
}

}  // namespace

void LoopCounts::fields(Fields& f) {
  add_counts(f, num_args, num_outputs);
  f("num_out_data", num_out_data, "How many of the first outputs are stacked. The others are states.")
      .required()
      .at_least(0);
}

void Foreach::fields(Fields& f) {
  LoopCounts::fields(f);
  f("in_data_locs", in_data_locs, "For each sequence, its input of the subgraph.").required().at_least(0);
  f("in_state_locs", in_state_locs, "The same for each state.").required().at_least(0);
  f("remain_locs", remain_locs, "The same for each other input.").required().at_least(0);
}

void Foreach::relate(const Rule& r) const {
  const Node& node = holder_of(r, *this, 1);
  Locs all = in_data_locs;
  all.insert(all.end(), in_state_locs.begin(), in_state_locs.end());
  all.insert(all.end(), remain_locs.begin(), remain_locs.end());
  require(!in_data_locs.empty(), "it needs a sequence to run over");
  require(all.size() == node.inputs.size() && std::set(all.begin(), all.end()).size() == all.size(),
          "in_data_locs, in_state_locs and remain_locs must give each of its {} inputs a place of its own",
          node.inputs.size());
  const Sources places = sources_of(node, 0, all, "the list of locs");
  Sources sources(places.size());
  for (size_t i = 0; i < places.size(); ++i) sources[places[i]] = i;

  std::vector<Value> arguments = relate_inputs(r, {sources});
  Sources varying(in_data_locs.size() + in_state_locs.size());
  std::iota(varying.begin(), varying.end(), 0);
  require_captured_states(r, varying);
  const Dim turns = r.dim("the length of the sequences");
  for (size_t i = 0; i < in_data_locs.size(); ++i) arguments[i].shape = item_of(r, arguments[i].shape, turns);
  const std::vector<Value> states(arguments.begin() + std::ssize(in_data_locs),
                                  arguments.begin() + std::ssize(varying));
  relate_loop_outputs(r, *this, Solver::of(r).relate_subgraph(arguments, sources, turns), states, turns);
}

void WhileLoop::fields(Fields& f) {
  LoopCounts::fields(f);
  f("max_iterations", max_iterations, "The most turns.").required().between(1, INT32_MAX);
  f("cond_input_locs", cond_input_locs, "For each input of the condition, that of the node.").required().at_least(0);
  f("func_input_locs", func_input_locs, "The same for the body.").required().at_least(0);
  f("func_var_locs", func_var_locs, "For each state, its input of the body.").required().at_least(0);
}

std::vector<size_t> WhileLoop::state_inputs() const {
  Sources inputs;
  for (const int64_t loc : func_var_locs) {
    require(loc < std::ssize(func_input_locs), "func_var_locs names input {}, but the body has {}", loc,
            func_input_locs.size());
    inputs.push_back(func_input_locs[loc]);
  }
  require(std::set(inputs.begin(), inputs.end()).size() == inputs.size(), "two of its states are one input");
  return inputs;
}

void WhileLoop::relate(const Rule& r) const {
  const Node& node = holder_of(r, *this, 2);
  const std::vector sources{sources_of(node, 0, cond_input_locs, "cond_input_locs"),
                            sources_of(node, 1, func_input_locs, "func_input_locs")};
  const std::vector<Value> inputs = relate_inputs(r, sources);
  require_captured_states(r, state_inputs());
  const Dim turns = r.dim("max_iterations", max_iterations);
  relate_condition(r, inputs, sources[0], turns);
  std::vector<Value> states;
  for (const size_t input : state_inputs()) states.push_back(inputs[input]);
  relate_loop_outputs(r, *this, Solver::of(r).relate_subgraph(inputs, sources[1], turns), states, turns);
}

void Cond::fields(Fields& f) {
  add_counts(f, num_args, num_outputs);
  f("cond_input_locs", cond_input_locs, "For each input of the condition, that of the node.").required().at_least(0);
  f("then_input_locs", then_input_locs, "The same for the first branch.").required().at_least(0);
  f("else_input_locs", else_input_locs, "The same for the second.").required().at_least(0);
}

void Cond::relate(const Rule& r) const {
  const Node& node = holder_of(r, *this, 3);
  const std::vector sources{sources_of(node, 0, cond_input_locs, "cond_input_locs"),
                            sources_of(node, 1, then_input_locs, "then_input_locs"),
                            sources_of(node, 2, else_input_locs, "else_input_locs")};
  // Its nodes join the graph around it, where their random streams would be those of others.
  for (const Symbol& inner : topological_order(node.subgraphs[0].outputs))
    require(!traits_of(inner).is_random, "its condition cannot draw random numbers; draw them outside it");
  const std::vector<Value> inputs = relate_inputs(r, sources);
  relate_condition(r, inputs, sources[0], 1);
  const std::vector<Value> first = Solver::of(r).relate_subgraph(inputs, sources[1], 1);
  const std::vector<Value> second = Solver::of(r).relate_subgraph(inputs, sources[2], 1);
  require(first.size() == second.size(), "its branches give {} and {} values", first.size(), second.size());
  require(std::ssize(first) == num_outputs, "its branches give {} values, but it has {} outputs", first.size(),
          num_outputs);
  r.advise("Both branches must give", "values of the same shapes.");
  for (size_t i = 0; i < first.size(); ++i) {
    r.output(first[i].type, first[i].shape, fmt::format("output{}", i));
    r.same(first[i].type, second[i].type);
    r.same_shape(first[i].shape, second[i].shape);
  }
}

}  // namespace symgraph::control

namespace symgraph {

void add_control_ops(Registry& ops) {
  ops.add<control::Foreach>();
  ops.add<control::WhileLoop>();
  ops.add<control::Cond>();
}

}  // namespace symgraph

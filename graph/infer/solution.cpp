#include "symgraph/graph/infer/solution.hpp"

#include <algorithm>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/engine/system/poll.hpp"
#include "symgraph/graph/infer/explanation.hpp"

namespace symgraph {
namespace {

using Source = Solver::Fact::Source;

bool is_complete(const Inferred& value) { return value.shape && value.shape->complete(); }

bool waits_for_data(const Node& node) {
  return node.op && !node.is_typed() && (node.signature->dynamic || node.signature->feeds > 0);
}

}  // namespace

Solution::Solution(std::span<const Symbol> roots, const Known& known)
    : order_(topological_order(roots)), variables_(list_variables(order_)) {
  check_names(known);
  for (const Symbol& symbol : order_) {
    const Node& node = symbol.node();
    poll_interrupt();
    std::vector<Solver::Value> inputs;
    inputs.reserve(node.inputs.size());
    bool after_data = waits_for_data(node);
    for (const Symbol& input : node.inputs) {
      inputs.push_back(value_of(input));
      after_data = after_data || after_data_.contains(&input.node());
    }
    if (after_data) after_data_.insert(&node);
    sites_.emplace(&node, solver_.sites());
    Solver::Site& site = solver_.enter(node, std::move(inputs));
    if (node.is_typed()) {
      const Source source = node.is_variable() ? Source::caller : Source::rule;
      for (const TensorType& type : node.types)
        site.outputs.push_back(solver_.seed(type.shape, source, type.dtype, source));
    } else if (node.is_variable()) {
      site.outputs.push_back(seed_variable(node, known));
    } else {
      solver_.relate();
    }
  }
  solver_.finish();
}

void Solution::check_names(const Known& known) const {
  std::unordered_set<std::string_view> names(variables_.size());
  for (const VariableUse& use : variables_) names.insert(use.variable.name());
  const auto check = [&](const std::string& name) {
    if (names.contains(name)) return;
    std::vector<std::string> sorted(names.begin(), names.end());
    std::ranges::sort(sorted);
    fail("the graph has no variable \"{}\"{}", name, suggest(name, sorted));
  };
  for (const auto& [name, dtype] : known.dtypes) check(name);
  for (const auto& [name, shape] : known.shapes) {
    check(name);
    const bool valid = std::ranges::all_of(shape, [](int64_t extent) { return extent >= unknown_extent; });
    require(valid && shape.rank() <= max_rank, "\"{}\" cannot have the shape {}", name, shape);
  }
}

Solver::Value Solution::seed_variable(const Node& node, const Known& known) {
  const auto shape = known.shapes.find(node.name);
  const auto dtype = known.dtypes.find(node.name);
  const bool has_shape = shape != known.shapes.end();
  const bool has_dtype = dtype != known.dtypes.end();
  return solver_.seed(has_shape ? shape->second : node.hints.shape, has_shape ? Source::caller : Source::hint,
                      has_dtype ? dtype->second : node.hints.dtype, has_dtype ? Source::caller : Source::hint);
}

Solver::Value Solution::value_of(const Symbol& value) const {
  return solver_.site(sites_.at(&value.node())).outputs.at(value.index());
}

Inferred Solution::operator[](const Symbol& value) {
  Inferred found = solver_.inferred(value_of(value));
  if (found.shape && after_data_.contains(&value.node()))
    std::ranges::replace(*found.shape, unknown_extent, run_time_extent);
  return found;
}

void Solution::require_complete() {
  std::vector<std::string> open;
  std::vector<std::string> inputs;
  std::string example;
  for (const auto& [variable, role] : variables_) {
    const Inferred found = (*this)[variable];
    if (is_complete(found)) continue;
    if (open.empty()) example = fmt::format("\"{}\" is {}", variable.name(), to_string(found));
    open.push_back(variable.name());
    if (role == Port::Role::input) inputs.push_back(variable.name());
  }
  if (!open.empty()) {
    fail("cannot infer the shape of {} (so far {}); give the shape of \"{}\"", quoted_list(open), example,
         inputs.empty() ? open[0] : inputs[0]);
  }
  for (const Symbol& node : order_) {
    if (after_data_.contains(&node.node())) continue;
    for (const Symbol& output : all_outputs(node)) {
      const Inferred found = (*this)[output];
      if (is_complete(found)) continue;
      fail("cannot infer the shape of {}, so far {}: no variable settles it, so its attributes must",
           describe(node.node()), to_string(found));
    }
  }
}

void Solution::settle_dtypes() {
  for (const Symbol& node : order_) {
    for (const Solver::Value& output : solver_.site(sites_.at(&node.node())).outputs) solver_.settle(output.type);
  }
}

std::vector<TensorType> Solution::types_of(const Node& node) {
  std::vector<TensorType> types;
  for (const Solver::Value& output : solver_.site(sites_.at(&node)).outputs) {
    Inferred found = solver_.inferred(output);
    if (!found.shape || !found.shape->complete() || !found.dtype) return {};
    types.push_back({std::move(*found.shape), *found.dtype});
    on_behalf_of(node, [&] { return types.back().bytes(); });
  }
  return types;
}

std::vector<Symbol> Solution::typed(std::span<const Symbol> roots) {
  std::vector<Symbol> copies;
  copies.reserve(order_.size());
  const auto copies_of = [&](std::span<const Symbol> values) {
    std::vector<Symbol> copied;
    copied.reserve(values.size());
    for (const Symbol& value : values) copied.push_back(Node::sibling(copies[sites_.at(&value.node())], value.index()));
    return copied;
  };
  for (const Symbol& symbol : order_) {
    const Node& node = symbol.node();
    if (node.is_typed()) {
      copies.push_back(with_inputs(symbol, copies_of(node.inputs)));
      continue;
    }
    auto copy = std::make_shared<Node>(node);
    copy->inputs = copies_of(node.inputs);
    if (copy->number == 0) copy->number = std::ssize(copies) + 1;
    if (!after_data_.contains(&node)) copy->types = types_of(node);
    copies.push_back(Node::output(std::move(copy), 0));
  }
  return copies_of(roots);
}

}  // namespace symgraph

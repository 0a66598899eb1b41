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
    : graph_{topological_order(roots)}, variables_(list_variables(graph_.order)) {
  check_names(known);
  for (const Symbol& symbol : graph_.order) {
    const Node& node = symbol.node();
    poll_interrupt();
    const auto is_after_data = [&](const Symbol& input) { return after_data_.contains(&input.node()); };
    if (waits_for_data(node) || std::ranges::any_of(node.inputs, is_after_data)) after_data_.insert(&node);
    Solver::Site& site = solver_.enter(node, graph_);
    if (node.is_typed()) {
      solver_.seed_types();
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

Inferred Solution::operator[](const Symbol& value) { return inferred(graph_, value); }

Inferred Solution::inferred(const Scope& scope, const Symbol& value) {
  Inferred found = solver_.inferred(solver_.value_in(scope, value));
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
  require_complete(graph_);
}

void Solution::require_complete(const Scope& scope) {
  for (const Symbol& node : scope.order) {
    if (after_data_.contains(&node.node())) continue;
    for (const Scope& inner : solver_.site(scope.sites.at(&node.node())).subgraphs) require_complete(inner);
    for (const Symbol& output : all_outputs(node)) {
      const Inferred found = inferred(scope, output);
      if (is_complete(found)) continue;
      fail("cannot infer the shape of {}, so far {}: no variable settles it, so its attributes must",
           describe(node.node()), to_string(found));
    }
  }
}

void Solution::settle_dtypes() { settle_dtypes(graph_); }

void Solution::settle_dtypes(const Scope& scope) {
  for (const Symbol& node : scope.order) {
    const Solver::Site& site = solver_.site(scope.sites.at(&node.node()));
    for (const Scope& inner : site.subgraphs) settle_dtypes(inner);
    for (const Solver::Value& output : site.outputs) solver_.settle(output.type);
  }
}

std::vector<TensorType> Solution::types_of(const Solver::Site& site) {
  std::vector<TensorType> types;
  for (const Solver::Value& output : site.outputs) {
    Inferred found = solver_.inferred(output);
    if (!found.shape || !found.shape->complete() || !found.dtype) return {};
    types.push_back({std::move(*found.shape), *found.dtype});
    on_behalf_of(*site.node, [&] { return types.back().bytes(); });
  }
  return types;
}

std::vector<Symbol> Solution::typed(std::span<const Symbol> roots) {
  int64_t numbered = 0;
  return typed(graph_, roots, numbered);
}

std::vector<Symbol> Solution::typed(const Scope& scope, std::span<const Symbol> roots, int64_t& numbered) {
  NodeMap<Symbol> copies(scope.order.size());
  const auto copies_of = [&](std::span<const Symbol> values) {
    std::vector<Symbol> copied;
    copied.reserve(values.size());
    for (const Symbol& value : values) copied.push_back(Node::sibling(copies.at(&value.node()), value.index()));
    return copied;
  };
  for (const Symbol& symbol : scope.order) {
    const Node& node = symbol.node();
    ++numbered;
    if (node.is_typed()) {
      copies.emplace(&node, with_inputs(symbol, copies_of(node.inputs)));
      continue;
    }
    const Solver::Site& site = solver_.site(scope.sites.at(&node));
    auto copy = std::make_shared<Node>(node);
    copy->inputs = copies_of(node.inputs);
    if (copy->number == 0) copy->number = numbered;
    if (!after_data_.contains(&node)) copy->types = types_of(site);
    if (copy->is_typed()) copy->subgraphs = typed_subgraphs(site);
    copies.emplace(&node, Node::output(std::move(copy), 0));
  }
  return copies_of(roots);
}

std::vector<Subgraph> Solution::typed_subgraphs(const Solver::Site& site) {
  std::vector<Subgraph> subgraphs;
  int64_t numbered = 0;
  for (const auto& [inputs, outputs] : site.node->subgraphs) {
    std::vector<Symbol> all = inputs;
    all.insert(all.end(), outputs.begin(), outputs.end());
    all = typed(site.subgraphs[subgraphs.size()], all, numbered);
    const auto first_output = all.begin() + std::ssize(inputs);
    subgraphs.push_back({{all.begin(), first_output}, {first_output, all.end()}});
  }
  return subgraphs;
}

}  // namespace symgraph

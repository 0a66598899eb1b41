// Calls the user's functions, and makes subgraphs of the nodes that they made.

#include "symgraph/ops/control.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/names.hpp"
#include "symgraph/ops/control/operators.hpp"
#include "symgraph/ops/control/primitives.hpp"
#include "symgraph/ops/elementwise.hpp"

namespace symgraph {
namespace {

using control::Locs;

/// Builds one node. Whatever is made while it exists belongs to a subgraph, apart from variables.
class Recorder {
 public:
  Recorder(Name name, std::string_view op) : name_(std::move(name)) {
    if (name_.text.empty()) name_.text = automatic_name(op);
  }

  /// Makes each value an input of the node, and returns what the subgraphs see of it.
  std::vector<Symbol> bind(const std::vector<Symbol>& values, std::string_view what, bool are_sequences = false) {
    std::vector<Symbol> seen;
    for (const Symbol& value : values) {
      require_single(value, what, seen.size());
      std::optional<TensorType> type = value.node().is_typed() ? std::optional(value[0].type()) : std::nullopt;
      if (type && are_sequences) type->shape = value[0].rank() > 1 ? type->shape.sub(1, value[0].rank()) : Shape{1};
      seen.push_back(placeholder(fmt::format("{}_{}{}", name_.text, what, seen.size()), type));
      places_.emplace(std::pair(&seen.back().node(), 0), std::ssize(inputs_));
      inputs_.push_back(value[0]);
    }
    core::append(bound_, seen);
    return seen;
  }

  /// Adds the graph behind `outputs`, and returns the node's input for each of its own.
  Locs add_subgraph(std::vector<Symbol> outputs) {
    // In MXNet each output of a subgraph needs a node of its own.
    std::set<std::pair<const Node*, int>> seen;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const Node& node = outputs[i].node();
      if (node.is_variable() || is_outside(node) || !seen.emplace(&node, outputs[i].index()).second)
        outputs[i] =
            identity(outputs[i], {fmt::format("{}_result{}_{}", name_.text, subgraphs_.size(), i), name_.where});
    }
    Closure closure = close_over(outputs, [&](const Node& node) { return is_outside(node); });
    check_gradients(outputs, closure.captured);
    subgraphs_.push_back(std::move(closure.subgraph));
    Locs locs;
    for (const Symbol& value : closure.captured) {
      const auto [place, is_new] = places_.try_emplace({&value.node(), value.index()}, std::ssize(inputs_));
      if (is_new) inputs_.push_back(value);
      locs.push_back(place->second);
    }
    return locs;
  }

  /// The same for a loop's body. A file cannot have an item or a state that the body does not read, so such a one is
  /// stacked too; nothing reads that, and it is never computed.
  Locs add_body(const LoopValues& turn, size_t states, control::LoopCounts& counts) {
    require(turn.states.size() == states, "the body of \"{}\" gives {} states, but gets {}", name_.text,
            turn.states.size(), states);
    require(states + turn.outputs.size() > 0, "the body of \"{}\" gives no outputs and no states", name_.text);
    std::vector<Symbol> results;
    for (const Symbol& output : turn.outputs) results.push_back(require_single(output, "output", results.size())[0]);
    for (size_t i = 0; i < states; ++i) results.push_back(require_single(turn.states[i], "next state", i)[0]);

    NodeSet read;
    for (const Symbol& node : topological_order(results, [&](const Node& n) { return is_outside(n); }))
      read.insert(&node.node());
    for (const Symbol& given : bound_) {
      if (!read.contains(&given.node())) results.insert(results.end() - static_cast<int64_t>(states), given);
    }
    counts.num_outputs = std::ssize(results);
    counts.num_out_data = static_cast<int64_t>(results.size() - states);
    return add_subgraph(std::move(results));
  }

  Symbol require_single(const Symbol& value, std::string_view what, size_t index) const {
    require(value.defined() && value.size() == 1, "{} {} of \"{}\" must be one symbol, but {}", what, index, name_.text,
            value.defined() ? fmt::format("has {} outputs", value.size()) : "is undefined");
    return value;
  }

  template <class Definition>
  Symbol finish(Definition op) {
    op.num_args = std::ssize(inputs_) + std::ssize(subgraphs_);
    return make_holder(std::make_unique<Defined<Definition>>(std::move(op)), std::move(subgraphs_), std::move(inputs_),
                       name_);
  }

 private:
  bool is_outside(const Node& node) const { return node.serial.value < start_.value; }

  /// A gradient inside sees only the subgraph, and would miss a way from one captured value to another.
  void check_gradients(const std::vector<Symbol>& outputs, const std::vector<Symbol>& captured) const {
    for (const Symbol& node : topological_order(outputs, [&](const Node& n) { return is_outside(n); })) {
      if (!traits_of(node).is_gradient) continue;
      for (const Symbol& behind : topological_order(captured)) {
        for (const Symbol& read : behind.inputs()) {
          require(std::ranges::none_of(node.inputs(), [&](const Symbol& input) { return input.is(read); }),
                  "{} cannot follow \"{}\" through \"{}\", which is computed outside \"{}\"; compute that inside",
                  describe(node.node()), read.name(), behind.name(), name_.text);
        }
      }
    }
  }

  Name name_;
  Serial start_;
  std::vector<Symbol> inputs_;
  std::vector<Symbol> bound_;
  std::map<std::pair<const Node*, int>, int64_t> places_;
  std::vector<Subgraph> subgraphs_;
};

LoopValues values_of(const Symbol& loop, const LoopValues& turn) {
  const std::vector<Symbol> all = loop.outputs();
  return {{all.begin(), all.begin() + std::ssize(turn.outputs)}, {all.end() - std::ssize(turn.states), all.end()}};
}

/// For each of some inputs of a node, its place among those of a subgraph.
Locs places_in(const Locs& sources, size_t first, size_t end) {
  Locs places(end - first);
  for (size_t i = 0; i < sources.size(); ++i) {
    if (const auto source = static_cast<size_t>(sources[i]); source >= first && source < end)
      places[source - first] = static_cast<int64_t>(i);
  }
  return places;
}

}  // namespace

LoopValues scan(const std::function<LoopValues(const std::vector<Symbol>&, const std::vector<Symbol>&)>& body,
                const std::vector<Symbol>& sequences, const std::vector<Symbol>& states, Name name) {
  Recorder recorder(std::move(name), "scan");
  const std::vector<Symbol> items = recorder.bind(sequences, "item", true);
  const LoopValues turn = body(items, recorder.bind(states, "state"));
  control::Foreach op;
  const Locs sources = recorder.add_body(turn, states.size(), op);
  const size_t varying = sequences.size() + states.size();
  op.in_data_locs = places_in(sources, 0, sequences.size());
  op.in_state_locs = places_in(sources, sequences.size(), varying);
  op.remain_locs = places_in(sources, varying, sources.size());
  return values_of(recorder.finish(op), turn);
}

LoopValues while_loop(const std::function<Symbol(const std::vector<Symbol>&)>& condition,
                      const std::function<LoopValues(const std::vector<Symbol>&)>& body,
                      const std::vector<Symbol>& states, int64_t max_iterations, Name name) {
  Recorder recorder(std::move(name), "while_loop");
  const std::vector<Symbol> seen = recorder.bind(states, "state");
  control::WhileLoop op;
  op.max_iterations = max_iterations;
  op.cond_input_locs = recorder.add_subgraph({recorder.require_single(condition(seen), "condition", 0)[0]});
  const LoopValues turn = body(seen);
  op.func_input_locs = recorder.add_body(turn, states.size(), op);
  op.func_var_locs = places_in(op.func_input_locs, 0, states.size());
  return values_of(recorder.finish(op), turn);
}

Symbol cond(const Symbol& predicate, const std::function<Symbol()>& then, const std::function<Symbol()>& otherwise,
            Name name) {
  Recorder recorder(std::move(name), "cond");
  control::Cond op;
  op.cond_input_locs = recorder.add_subgraph({recorder.require_single(predicate, "predicate", 0)[0]});
  const Symbol first = then();
  op.num_outputs = static_cast<int64_t>(first.size());
  op.then_input_locs = recorder.add_subgraph(first.outputs());
  op.else_input_locs = recorder.add_subgraph(otherwise().outputs());
  return recorder.finish(op);
}

}  // namespace symgraph

// If, Loop and Scan. Unlike ours, their subgraphs may compute shapes, and change them from turn to turn. Where they do
// not, these become `cond`, `scan` and `while_loop`. Otherwise the graph takes in one branch or one turn at a time,
// with a new stage for each decision that depends on the data.

#include "symgraph/ops/control.hpp"

#include "symgraph/graph/core/node_budget.hpp"
#include "symgraph/graph/core/subgraph.hpp"
#include "symgraph/graph/infer/solution.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

bool are_typed(const Symbols& values) { return std::ranges::all_of(values, &Node::is_typed, &Symbol::node); }

Symbols joined_lists(Symbols first, const Symbols& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

Symbols part_of(const Symbols& all, size_t first, size_t count) {
  require(first + count <= all.size(), "its subgraph does not fit its inputs and outputs");
  return {all.begin() + static_cast<int64_t>(first), all.begin() + static_cast<int64_t>(first + count)};
}

/// The node's inputs from a slot on, without what its subgraphs capture.
Symbols own_inputs(C c, size_t slot) {
  const Symbols all = c.from(slot);
  const size_t captured = captured_values(c.expansion().node()).size();
  return part_of(all, 0, all.size() - std::min(captured, all.size()));
}

Symbol truth(bool value) { return constant_tensor(Tensor::full({}, value ? 1 : 0, DType::boolean)); }

std::optional<bool> known_truth(const Symbol& value) {
  const std::optional<Contents> known = constant_contents(value.node());
  return known && known->elements.size() == 1 ? std::optional(known->elements[0].number != 0) : std::nullopt;
}

/// A subgraph that is typed for some arguments, as far as they allow. Constants among them fold.
class Specialized {
 public:
  /// Copies of the node that differ in `salt` draw other random numbers.
  Specialized(C c, size_t index, Symbols arguments, int64_t salt = 0) {
    const Node& holder = c.expansion().node();
    const std::vector<int64_t> sources = subgraph_sources(holder, index);
    require(std::ssize(arguments) == c.integer("_formals"), "its subgraph takes {} values, not {}",
            c.integer("_formals"), arguments.size());
    arguments = joined_lists(arguments, captured_values(holder));
    arguments_ = arguments;
    for (size_t i = 0; i < arguments.size(); ++i) {
      Symbol& value = arguments[i];
      if (constant_contents(value.node())) continue;
      value = placeholder(value.name(), value.type());
      places_.emplace(&value.node(), i);
    }
    NodeMap<Symbol> given;
    for (size_t i = 0; i < sources.size(); ++i)
      given.emplace(&holder.subgraphs[index].inputs[i].node(), arguments[sources[i]]);
    uint64_t number = (static_cast<uint64_t>(holder.number) * 1'000'003 + salt) * 2 + index;
    const Symbols outputs = Rewriter([&](const Node& node, const Symbol& rebuilt) {
      if (node.is_variable()) return Symbols{given.at(&node)};
      NodeBudget::count_node();
      auto copy = std::make_shared<Node>(rebuilt.node());
      number = number * 6364136223846793005 + 1;
      copy->number = static_cast<int64_t>(number >> 14) + 1;
      copy->repeats = holder.repeats;
      copy->recomputes = holder.recomputes;
      return all_outputs(Node::output(std::move(copy), 0));
    })(holder.subgraphs[index].outputs);
    Solution solution(outputs, {});
    solution.settle_dtypes();
    outputs_ = solution.typed(outputs);
    stand_ins_ = std::move(arguments);
  }

  /// Absent if the subgraph cannot take these arguments, as a branch that is never run on them may not.
  static std::optional<Specialized> if_static(C c, size_t index, const Symbols& arguments) {
    try {
      Specialized trial(c, index, arguments);
      return are_typed(trial.outputs_) ? std::optional(std::move(trial)) : std::nullopt;
    } catch (const NodeError&) {
      return std::nullopt;
    }
  }

  /// On placeholders.
  const Symbols& outputs() const { return outputs_; }

  /// New nodes on the arguments, or on others of their types.
  Symbols operator()(const Symbols& others = {}) const {
    Rewriter rewrite([&](const Node& node, const Symbol& rebuilt) {
      if (const auto place = places_.find(&node); place != places_.end()) {
        const size_t i = place->second;
        return Symbols{i < others.size() ? reshape_to(others[i], arguments_[i].shape()) : arguments_[i]};
      }
      return all_outputs(node.is_variable() ? rebuilt : Node::output(std::make_shared<Node>(rebuilt.node()), 0));
    });
    return rewrite(outputs_);
  }

 private:
  Symbols arguments_;
  /// Keeps the addresses in `places_` from being reused.
  Symbols stand_ins_;
  NodeMap<size_t> places_;
  Symbols outputs_;
};

bool have_same_types(const Symbols& a, const Symbols& b) {
  return std::ranges::equal(a, b, {}, &Symbol::type, &Symbol::type);
}

/// The node again, with other attributes and other inputs of its own.
Symbol again(C c, const Application& application, Symbols inputs) {
  const Node& node = c.expansion().node();
  return application.apply(joined_lists(std::move(inputs), captured_values(node)), c.outputs(), {}, node.subgraphs);
}

Results conditional(C c) {
  if (const std::optional<bool> is_true = c.has("_taken") ? c.flag("_taken") : known_truth(c[0]))
    return Specialized(c, *is_true ? 0 : 1, {})();
  const std::optional<Specialized> first = Specialized::if_static(c, 0, {});
  const std::optional<Specialized> second = Specialized::if_static(c, 1, {});
  if (!first || !second || !have_same_types(first->outputs(), second->outputs()))
    return again(c, c.application(), {c[0], c[0]});
  return cond(c[0], [&] { return group((*first)()); }, [&] { return group((*second)()); });
}

Symbols placeholders_like(const Symbols& values) {
  Symbols all;
  for (const Symbol& value : values) all.push_back(placeholder(value.name(), value.type()));
  return all;
}

/// The body takes the turn's number, the condition and the states. It gives the condition, the states, and what is
/// stacked.
class LoopCall {
 public:
  explicit LoopCall(C c)
      : c_(&c),
        states_(own_inputs(c, 3)),
        limit_(c.has("M") ? c.unbounded_integers("M")[0] : INT64_MAX),
        heeds_condition_(c.given(1) || !c.has("M")),
        proceeds_(c.has("_proceeds") ? truth(c.flag("_proceeds"))
                  : c.given(1)       ? c[1]
                                     : truth(true)) {
    require(c.outputs() >= states_.size(), "it has fewer outputs than states");
  }

  Results results() {
    if (!c_->has("_proceeds")) {
      const Symbols arguments{placeholder("turn", TensorType{{}, DType::int64}), truth(true)};
      const auto body = Specialized::if_static(*c_, 0, joined_lists(arguments, placeholders_like(states_)));
      if (body && have_same_types(states_of(body->outputs()), states_)) return as_loop(*body);
    }
    return turn_by_turn();
  }

 private:
  size_t stacks() const { return c_->outputs() - states_.size(); }
  Symbols states_of(const Symbols& results) const { return part_of(results, 1, states_.size()); }
  Symbols items_of(const Symbols& results) const { return part_of(results, 1 + states_.size(), stacks()); }

  Results as_loop(const Specialized& body) const {
    const auto run = [&](const Symbol& turn, const Symbols& states) {
      return body(joined_lists({turn, turn}, states));
    };
    if (!heeds_condition_ || (known_truth(proceeds_) == true && known_truth(body.outputs()[0]) == true)) {
      require(limit_ <= INT32_MAX, "it never ends, or takes more than 2^31 turns");
      const auto turn = [&](const Symbols& number, const Symbols& states) {
        const Symbols results = run(number[0], states);
        return LoopValues{items_of(results), states_of(results)};
      };
      const LoopValues all = scan(turn, {positions({std::max<int64_t>(limit_, 0)})}, states_);
      return joined_lists(all.states, all.outputs);
    }
    // Stacks, and those that a gradient keeps, have room for every turn, so a long loop is first run to count them.
    constexpr int64_t most_uncounted = 4096;
    const auto goes_on = [&](const Symbols& now) { return as(DType::int64, now[1]) * less(now[0], real(limit_)); };
    const auto turn = [&](const Symbols& now) {
      const Symbols results = run(now[0], part_of(now, 2, states_.size()));
      Symbols next = joined_lists({now[0] + 1, as_scalar(results[0])}, states_of(results));
      for (size_t i = 0; i < next.size(); ++i) next[i] = identity_like(next[i], now[i]);
      return LoopValues{{}, next};
    };
    const Symbols first = joined_lists({scalar(0, DType::int64), as_scalar(proceeds_)}, states_);
    const Symbols last = while_loop(goes_on, turn, first, std::clamp<int64_t>(limit_, 1, INT32_MAX)).states;
    if (stacks() == 0 && limit_ <= most_uncounted) return part_of(last, 2, states_.size());
    return again(*c_, c_->application(), joined_lists({last[0], {}, {}}, states_));
  }

  Results turn_by_turn() {
    constexpr int64_t most_turns = 10'000;
    std::vector<Symbols> items(stacks());
    int64_t turn = c_->integer("_first", 0);
    for (; turn < limit_ && known_truth(proceeds_) == true && are_typed(states_); ++turn) {
      require(turn < most_turns, "a loop whose shapes change may take {} turns at most", most_turns);
      const Symbol number = constant_tensor(Tensor::full({}, real(turn), DType::int64));
      const Symbols results = Specialized(*c_, 0, joined_lists({number, proceeds_}, states_), turn)();
      states_ = states_of(results);
      if (heeds_condition_) proceeds_ = results[0];
      for (size_t i = 0; i < items.size(); ++i)
        items[i].push_back(apply_form("Unsqueeze", {items_of(results)[i]}, {{"axes", 0}}));
    }
    Symbols rest = states_;
    if (turn < limit_ && known_truth(proceeds_) != false) {
      const Application later = Application(c_->application()).set("_first", turn);
      rest =
          again(*c_, later, joined_lists({{}, heeds_condition_ ? proceeds_ : Symbol(), proceeds_}, states_)).outputs();
    }
    rest.resize(c_->outputs(), full({0}, 0, DType::float32));
    for (size_t i = 0; i < items.size(); ++i)
      rest[states_.size() + i] = apply_form("_Stack", joined_lists(items[i], {rest[states_.size() + i]}));
    return rest;
  }

  const Call* c_;
  Symbols states_;
  int64_t limit_;
  bool heeds_condition_;
  Symbol proceeds_;
};

/// Joins turns. A loop that took none cannot know the shape of its items, and gives an empty vector.
Results stacked_turns(C c) {
  Symbols parts = c.from(0);
  if (parts.size() > 1 && parts.back().shape() == Shape{0}) parts.pop_back();
  return concat(parts, 0);
}

Symbols scanned_once(C c, const Symbols& inputs) {
  const auto count = static_cast<size_t>(c.integer("num_scan_inputs", 1));
  require(count <= inputs.size() && inputs.size() - count <= c.outputs(), "num_scan_inputs does not fit its inputs");
  const Symbols states = part_of(inputs, 0, inputs.size() - count);
  const auto entry = [&](std::string_view list, size_t i) {
    return i < c.integers(list).size() ? c.integers(list)[i] : 0;
  };
  Symbols sequences = part_of(inputs, states.size(), count);
  Symbols arguments = placeholders_like(states);
  for (size_t i = 0; i < count; ++i) {
    Symbol& x = sequences[i];
    x = move_axis(x, normalize_axis(entry("scan_input_axes", i), x.rank()), 0);
    if (entry("scan_input_directions", i) != 0) x = flipped(x, 0);
    arguments.push_back(placeholder("item", TensorType{x.shape().sub(1, x.rank()), x.dtype()}));
  }
  const Specialized body(c, 0, arguments);
  require(are_typed(body.outputs()), "no shape in its body may depend on the data");
  const auto turn = [&](const Symbols& items, const Symbols& now) {
    const Symbols results = body(joined_lists(now, items));
    return LoopValues{part_of(results, states.size(), c.outputs() - states.size()), part_of(results, 0, states.size())};
  };
  LoopValues all = scan(turn, sequences, states);
  for (size_t i = 0; i < all.outputs.size(); ++i) {
    const Symbol x = entry("scan_output_directions", i) != 0 ? flipped(all.outputs[i], 0) : all.outputs[i];
    all.states.push_back(move_axis(x, 0, normalize_axis(entry("scan_output_axes", i), x.rank())));
  }
  return all.states;
}

/// In opset 8 all inputs and outputs have a batch axis first.
Results scanned(C c) {
  const Symbols inputs = own_inputs(c, 0);
  if (!c.flag("_batched")) return scanned_once(c, inputs);
  return scan([&](const Symbols& samples, const Symbols&) { return LoopValues{scanned_once(c, samples)}; }, inputs, {})
      .outputs;
}

constexpr Form holder_form(std::string_view signature, Results (*expand)(C)) {
  return {
      .signature = signature, .expand = expand, .traits = [](const Settings&, Traits& t) { t.takes_subgraphs = true; }};
}

}  // namespace

#define SYMGRAPH_HOLDER "_formals:int=0 _captured:int=0 _sources0:ints _sources1:ints"

std::span<const Form> control_forms() {
  static constexpr auto forms = std::to_array<Form>({
      holder_form("If cond _taken:flag? values* | " SYMGRAPH_HOLDER " | outputs*", conditional),
      holder_form("Loop M:int? cond? _proceeds:flag? values* | " SYMGRAPH_HOLDER " _first:int=0 | outputs*",
                  [](C c) { return LoopCall(c).results(); }),
      holder_form("Scan values* | " SYMGRAPH_HOLDER " _batched:int=0 num_scan_inputs:int! scan_input_axes:ints "
                  "scan_input_directions:ints scan_output_axes:ints scan_output_directions:ints | outputs*",
                  scanned),
      {"_Stack turns turns* | | stack", stacked_turns},
  });
  return forms;
}

#undef SYMGRAPH_HOLDER

}  // namespace symgraph::onnx

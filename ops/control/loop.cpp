// The loop, and its gradient: another loop, which runs backwards.
//
//     forward   h, y[t] = f(h, x[t], w)          also stacking r[t], the values that the gradient of f reads
//     backward  dh, dx[t], dw' = f'(dh, dy[t], r[t], w);  dw += dw'
//
// The forward loop with the added stacks is a new node, which `merge_loops` joins with the old one.

#include <algorithm>

#include "symgraph/graph/core/gradient_context.hpp"
#include "symgraph/graph/infer/solver.hpp"
#include "symgraph/ops/control/primitives.hpp"
#include "symgraph/ops/core/core.hpp"

namespace symgraph::core {
namespace {

/// The nodes behind `outputs` that depend on one of the sources, and those.
NodeSet dependents(std::span<const Symbol> outputs, std::span<const Symbol> sources) {
  NodeSet found;
  for (const Symbol& source : sources) found.insert(&source.node());
  const auto is_found = [&](const Symbol& input) { return found.contains(&input.node()); };
  for (const Symbol& node : topological_order(outputs)) {
    if (std::ranges::any_of(node.inputs(), is_found)) found.insert(&node.node());
  }
  return found;
}

class LoopGradient {
 public:
  LoopGradient(const LoopSpec& spec, Backward& g)
      : spec_(&spec),
        g_(&g),
        body_(&g.node().subgraphs.front()),
        states_(spec.states),
        varying_(spec.states + spec.sequences),
        heads_(body_->outputs.size()),
        gradients_(body_->inputs.size()) {
    differentiate_body();
  }

  void set_gradients() {
    std::vector<size_t> receivers;
    std::vector<Symbol> results = add_states(receivers);
    const auto states = std::ssize(receivers);
    for (size_t i = states_; i < varying_; ++i) {
      if (!gradients_[i].defined()) continue;
      receivers.push_back(i);
      results.push_back(gradients_[i]);
    }
    if (receivers.empty()) return;
    const std::vector<Symbol> outputs = backward_loop(results, states);
    for (size_t i = 0; i < receivers.size(); ++i)
      g_->set(receivers[i], as(g_->input(receivers[i]).dtype(), outputs[i]));
  }

 private:
  /// An input of the backward body, and what the backward loop gets for it.
  struct Binding {
    Symbol inner;
    Symbol outer;
  };

  /// The inputs whose gradient is wanted, and the states that come to depend on them.
  std::vector<size_t> wanted_inputs() const {
    std::vector<size_t> wanted;
    for (size_t i = 0; i < body_->inputs.size(); ++i) {
      if (g_->wants(i)) wanted.push_back(i);
    }
    for (size_t before = 0; before < wanted.size();) {
      before = wanted.size();
      const NodeSet reached = dependents(body_->outputs, inputs_at(wanted));
      for (size_t i = 0; i < states_; ++i) {
        const Symbol& next = body_->outputs[i];
        if (is_floating(next.dtype()) && reached.contains(&next.node()) && !reached.contains(&body_->inputs[i].node()))
          wanted.push_back(i);
      }
    }
    return wanted;
  }

  std::vector<Symbol> inputs_at(const std::vector<size_t>& places) const {
    std::vector<Symbol> inputs;
    for (const size_t place : places) inputs.push_back(body_->inputs[place]);
    return inputs;
  }

  /// A state that gets a gradient in one turn has a head gradient in the turn before. The others get none at all, since
  /// zeros times an infinite slope would be NaN.
  void differentiate_body() {
    const std::vector<size_t> wanted = wanted_inputs();
    for (size_t i = 0; i < heads_.size(); ++i) {
      const bool matters = i >= states_ || std::ranges::count(wanted, i) > 0;
      if (matters && g_->has_output_grad(i)) heads_[i] = placeholder_like(body_->outputs[i]);
    }
    for (bool has_new_head = true; std::exchange(has_new_head, false);) {
      const std::vector<Symbol> found =
          GradientContext::of(*g_).differentiate(body_->outputs, heads_, inputs_at(wanted));
      for (size_t k = 0; k < wanted.size(); ++k) {
        const size_t i = wanted[k];
        gradients_[i] = found[k];
        if (i >= states_ || !found[k].defined() || heads_[i].defined()) continue;
        heads_[i] = placeholder_like(body_->outputs[i]);
        has_new_head = true;
      }
    }
  }

  /// The backward loop carries the states' gradients, and a running sum for each input that stays the same. Returns
  /// their next values.
  std::vector<Symbol> add_states(std::vector<size_t>& receivers) {
    std::vector<Symbol> next;
    for (size_t i = 0; i < states_; ++i) {
      if (!heads_[i].defined()) continue;
      receivers.push_back(i);
      carried_.push_back({heads_[i], g_->output_grad(i)});
      next.push_back(gradients_[i].defined() ? gradients_[i] : full_like(heads_[i], 0));
    }
    for (size_t i = varying_; i < gradients_.size(); ++i) {
      if (!gradients_[i].defined()) continue;
      const Symbol term = widen(gradients_[i]);
      receivers.push_back(i);
      next.push_back(carried_.emplace_back(placeholder_like(term), full_like(term, 0)).inner + term);
    }
    return next;
  }

  /// Each of these values of the body, for all turns.
  std::vector<Symbol> stacked(const std::vector<Symbol>& residuals) const {
    if (residuals.empty()) return {};
    LoopSpec spec = *spec_;
    std::vector<Subgraph> subgraphs = g_->node().subgraphs;
    subgraphs[0].outputs.resize(states_);
    append(subgraphs[0].outputs, residuals);
    spec.is_padded.assign(residuals.size(), 0);
    const std::vector<Symbol> outputs = loop(spec, std::move(subgraphs), g_->inputs());
    return {outputs.begin() + spec.states, outputs.begin() + spec.states + std::ssize(residuals)};
  }

  std::vector<Symbol> backward_loop(const std::vector<Symbol>& results, int64_t states) const {
    // What is the same in every turn, as a dropout mask is given its key, is computed again rather than kept.
    const NodeSet varies = dependents(body_->outputs, std::span(body_->inputs).first(varying_));
    Closure body =
        close_over(results, [&](const Node& node) { return !g_->node().recomputes && varies.contains(&node); });

    NodeMap<Symbol> sequences;
    NodeMap<Symbol> constants;
    for (size_t i = states_; i < body_->inputs.size(); ++i)
      (i < varying_ ? sequences : constants).emplace(&body_->inputs[i].node(), g_->input(i));
    for (size_t i = states_; i < heads_.size(); ++i) {
      if (heads_[i].defined()) sequences.emplace(&heads_[i].node(), g_->output_grad(i));
    }

    std::vector<Binding> carried = carried_;
    std::vector<Binding> scanned;
    std::vector<Binding> invariant;
    std::vector<Symbol> residuals;
    std::vector<Symbol> their_items;
    for (size_t i = 0; i < body.captured.size(); ++i) {
      const Symbol& value = body.captured[i];
      const Symbol& inner = body.subgraph.inputs[i];
      const auto state = std::ranges::find_if(carried, [&](const Binding& each) { return each.inner.is(value); });
      if (state != carried.end()) {
        state->inner = inner;
      } else if (sequences.contains(&value.node())) {
        scanned.push_back({inner, sequences.at(&value.node())});
      } else if (constants.contains(&value.node())) {
        invariant.push_back({inner, constants.at(&value.node())});
      } else {
        residuals.push_back(value);
        their_items.push_back(inner);
      }
    }
    const std::vector<Symbol> stacks = stacked(residuals);
    for (size_t i = 0; i < stacks.size(); ++i) scanned.push_back({their_items[i], stacks[i]});

    std::vector<Symbol> inputs;
    body.subgraph.inputs.clear();
    for (const std::vector<Binding>* bindings : {&carried, &scanned, &invariant}) {
      std::ranges::transform(*bindings, std::back_inserter(body.subgraph.inputs), &Binding::inner);
      std::ranges::transform(*bindings, std::back_inserter(inputs), &Binding::outer);
    }
    const bool has_condition = g_->node().subgraphs.size() > 1;
    if (has_condition) inputs.push_back(g_->output(heads_.size()));
    if (spec_->is_limited) inputs.push_back(g_->inputs().back());
    const LoopSpec spec{.turns = spec_->turns,
                        .states = states,
                        .sequences = std::ssize(scanned),
                        .is_padded = std::vector<int64_t>(results.size() - states, 1),
                        .reverse = !spec_->reverse,
                        .is_limited = has_condition || spec_->is_limited,
                        .stream = spec_->stream};
    return loop(spec, {std::move(body.subgraph)}, std::move(inputs));
  }

  const LoopSpec* spec_;
  Backward* g_;
  const Subgraph* body_;
  size_t states_;
  /// How many of the body's first inputs differ from turn to turn.
  size_t varying_;
  /// By output and by input of the body; undefined where nothing flows.
  std::vector<Symbol> heads_;
  std::vector<Symbol> gradients_;
  std::vector<Binding> carried_;
};

struct LoopOp : LoopSpec {
  static constexpr std::string_view name = "_loop", doc = "Runs a typed subgraph again and again.";

  void traits(Traits& t) const {
    t.takes_subgraphs = true;
    t.loop = *this;
  }
  void fields(Fields& f) {
    f("turns", turns, "The most turns.");
    f("states", states, "How many values pass from turn to turn.");
    f("sequences", sequences, "How many inputs give an item to each turn.");
    f("is_padded", is_padded, "For each stack, whether turns that did not run leave zeros.");
    f("reverse", reverse, "Go from the last item to the first.");
    f("is_limited", is_limited, "The last input is the number of turns.");
    f("stream", stream, "The user's node.");
  }
  void relate(const Rule& r) const {
    const std::vector<Subgraph>& subgraphs = node_of(r).subgraphs;
    relate_any_inputs(r);
    for (int64_t i = 0; i < std::ssize(subgraphs[0].outputs); ++i) {
      auto [shape, dtype] = subgraphs[0].outputs[i].type();
      if (i >= states) shape.insert(shape.begin(), turns);
      r.output(r.type(dtype), shape, fmt::format("output{}", i));
    }
    if (subgraphs.size() > 1) r.output(r.type(DType::int64), Shape(), "turns");
  }
  std::vector<View> prepare(const Binder& b) const { return b.compiler().loop(b, *this); }
  void gradient(Backward& g) const { LoopGradient(*this, g).set_gradients(); }
};

}  // namespace

const Node& node_of(const Rule& r) { return *Solver::of(r).site().node; }

void relate_any_inputs(const Rule& r) {
  for (size_t i = 0; i < node_of(r).inputs.size(); ++i) r.input(fmt::format("arg{}", i), r.type(any_dtype), r.dims());
}

std::vector<Symbol> loop(const LoopSpec& spec, std::vector<Subgraph> subgraphs, std::vector<Symbol> inputs) {
  return make_holder(std::make_unique<Defined<LoopOp>>(LoopOp{spec}), std::move(subgraphs), std::move(inputs))
      .outputs();
}

}  // namespace symgraph::core

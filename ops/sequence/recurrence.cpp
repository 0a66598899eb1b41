// One recurrent layer and its gradient, as operators that a back end may have kernels for.

#include "symgraph/ops/sequence/recurrence.hpp"

#include <algorithm>

#include "symgraph/graph/core/gradient_context.hpp"
#include "symgraph/ops/control/primitives.hpp"

namespace symgraph::core {
namespace {

/// The inputs of both operators start with a layer's, those that it lacks left out.
struct LayerForm {
  CellKind cell = CellKind::lstm;
  bool is_masked = false;

  void fields(Fields& f) {
    f("cell", cell, {"relu", "tanh", "lstm", "gru"}, "The cell.");
    f("is_masked", is_masked, "Some steps are padding.");
  }

  static std::vector<Symbol> states_and_weight(const RecurrentLayer<Symbol>& layer) {
    std::vector<Symbol> inputs{layer.weight, layer.hidden};
    if (layer.memory) inputs.push_back(*layer.memory);
    if (layer.within) inputs.push_back(*layer.within);
    return inputs;
  }
  /// The reverse, which takes them off the list.
  template <class Value>
  RecurrentLayer<Value> take_layer(std::span<const Value>& inputs) const {
    RecurrentLayer<Value> layer{.cell = cell, .weight = take(inputs), .hidden = take(inputs)};
    if (cell == CellKind::lstm) layer.memory = take(inputs);
    if (is_masked) layer.within = take(inputs);
    return layer;
  }
  template <class Value>
  static const Value& take(std::span<const Value>& inputs) {
    return std::exchange(inputs, inputs.subspan(1)).front();
  }
};

struct RecurrenceGradient : LayerForm {
  static constexpr std::string_view name = "_recurrence_gradient", doc = "The gradient of a recurrent layer.";

  template <class Value>
  RecurrentHistory<Value> history_of(std::span<const Value> inputs) const {
    RecurrentHistory<Value> history{take_layer(inputs)};
    for (int i = 0; i < sequences_of(cell); ++i) history.sequences.push_back(take(inputs));
    history.d_hidden = take(inputs);
    if (!inputs.empty()) history.d_memory = take(inputs);
    return history;
  }
  void relate(const Rule& r) const {
    const RecurrentHistory<Symbol> history = history_of<Symbol>(node_of(r).inputs);
    const Type t = r.type(history.d_hidden.dtype());
    Shape gates = history.d_hidden.shape();
    gates.back() *= gates_of(cell);
    relate_any_inputs(r);
    r.output(t, gates, "input");
    r.output(t, history.layer.hidden.shape(), "hidden");
    if (cell == CellKind::lstm) r.output(t, history.layer.hidden.shape(), "memory");
    if (cell == CellKind::gru) r.output(t, gates, "recurrent");
  }
  std::vector<View> prepare(const Binder& b) const {
    return b.backend().recurrence_gradient(b.program(), history_of<View>(b.inputs()));
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    return recurrence_gradient_as_loop(history_of<Symbol>(e.inputs()));
  }
};

struct Recurrence : LayerForm {
  static constexpr std::string_view name = "_recurrence", doc = "All steps of a recurrent layer.";

  template <class Value>
  RecurrentLayer<Value> layer_of(std::span<const Value> inputs) const {
    RecurrentLayer<Value> layer = take_layer(inputs);
    layer.input = take(inputs);
    if (!inputs.empty()) layer.bias = take(inputs);
    return layer;
  }
  void relate(const Rule& r) const {
    auto [shape, dtype] = layer_of<Symbol>(node_of(r).inputs).input.type();
    shape.back() /= gates_of(cell);
    relate_any_inputs(r);
    for (int i = 0; i < sequences_of(cell); ++i) r.output(r.type(dtype), shape, fmt::format("output{}", i));
  }
  std::vector<View> prepare(const Binder& b) const {
    return b.backend().recurrence(b.program(), layer_of<View>(b.inputs()));
  }
  std::vector<Symbol> expand(const Expansion& e) const { return recurrence_as_loop(layer_of<Symbol>(e.inputs())); }

  /// The weight's gradient is one product over all steps, after the loop.
  void gradient(Backward& g) const {
    const RecurrentLayer<Symbol> layer = layer_of<Symbol>(g.inputs());
    const int states = layer.memory ? 2 : 1;
    for (int i = states; i < sequences_of(cell); ++i) {
      if (g.has_output_grad(i)) return through_loop(g);
    }
    std::vector<Symbol> inputs = states_and_weight(layer);
    const size_t input = inputs.size();
    for (int i = 0; i < sequences_of(cell); ++i) inputs.push_back(g.output(i));
    inputs.push_back(g.output_grad(0));
    if (layer.memory && g.has_output_grad(1)) inputs.push_back(g.output_grad(1));
    const std::vector<Symbol> d = make(RecurrenceGradient{*this}, std::move(inputs)).outputs();

    const auto by_direction = [](const Symbol& x) {
      return move_axis(reshape_to(x, {x.shape().sub(0, 2).elements(), x.shape()[2], x.shape()[3]}), 1, 0);
    };
    const Symbol d_product = by_direction(layer.bias ? d[2] : d[0]);
    g.set(0, matmul(d_product, by_direction(states_before(g.output(0), layer.hidden)), {.a = true}));
    g.set(1, d[1]);
    if (layer.memory) g.set(2, d[2]);
    g.set(input, d[0]);
    if (layer.bias) g.set(input + 1, reshape_to(sum_over(d_product, {1}), layer.bias->shape()));
  }

  /// Higher derivatives reach the gates too.
  void through_loop(Backward& g) const {
    // One value may be two of the inputs, and each must get its own share.
    std::vector<Symbol> inputs;
    for (const Symbol& input : g.inputs()) inputs.push_back(identity(input));
    std::vector<Symbol> heads(sequences_of(cell));
    for (size_t i = 0; i < heads.size(); ++i) heads[i] = g.has_output_grad(i) ? g.output_grad(i) : Symbol();
    const std::vector<Symbol> d =
        GradientContext::of(g).differentiate(recurrence_as_loop(layer_of<Symbol>(inputs)), heads, inputs);
    for (size_t i = 0; i < d.size(); ++i) {
      if (d[i].defined()) g.set(i, d[i]);
    }
  }
};

}  // namespace

std::vector<Symbol> recurrence(const RecurrentLayer<Symbol>& layer) {
  std::vector<Symbol> inputs = LayerForm::states_and_weight(layer);
  inputs.push_back(layer.input);
  if (layer.bias) inputs.push_back(*layer.bias);
  return make(Recurrence{{layer.cell, layer.within.has_value()}}, std::move(inputs)).outputs();
}

}  // namespace symgraph::core

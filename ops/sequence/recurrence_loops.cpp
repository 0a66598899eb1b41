// Recurrent layers and their gradients in terms of `scan`, for a GPU, float64, and higher derivatives. Within a step,
// values are (directions, batch, width).

#include <array>

#include "symgraph/ops/control.hpp"
#include "symgraph/ops/sequence/recurrence.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph::core {
namespace {

using Symbols = std::vector<Symbol>;

enum class Way : uint8_t { forward, backward };

/// Reverses time in each direction that runs against the loop. Directions are axis 1.
Symbol with_time_turned(const Symbol& x, Way way) {
  const int64_t steps = x.shape()[0];
  Symbols parts;
  for (int64_t direction = 0; direction < x.shape()[1]; ++direction) {
    const Symbol part = slice_along(x, 1, direction, 1);
    parts.push_back((direction == 1) == (way == Way::forward) ? slice_along(part, 0, steps - 1, steps, -1) : part);
  }
  return parts.size() == 1 ? parts[0] : concat(parts, 1);
}

Symbol to_turns(const Symbol& sequence, Way way) { return with_time_turned(move_axis(sequence, 2, 1), way); }
Symbol from_turns(const Symbol& stack, Way way) { return move_axis(with_time_turned(stack, way), 1, 2); }

/// As a sequence of width 1.
Symbol spread_within(const RecurrentLayer<Symbol>& layer) {
  const Shape& shape = layer.within.value().shape();
  return broadcast_to(reshape_to(*layer.within, {shape[0], shape[1], 1, 1}),
                      {shape[0], shape[1], layer.hidden.shape()[0], 1});
}

/// The states after one step, and then the other sequences' values.
Symbols cell_step(const RecurrentLayer<Symbol>& layer, const LstmExtras& extras, const Symbol& input,
                  const Symbols& states) {
  const Symbol product = matmul(states[0], layer.weight, {.b = true});
  const int64_t width = input.shape()[2] / gates_of(layer.cell);
  const auto gate = [&](const Symbol& all, int64_t index) { return slice_along(all, 2, index * width, width); };
  const auto recurrent = [&](int64_t index) {
    if (!layer.bias) return gate(product, index);
    return gate(product, index) + gate(reshape_to(*layer.bias, {input.shape()[0], 1, input.shape()[2]}), index);
  };
  const auto sum = [&](int64_t index) { return gate(input, index) + recurrent(index); };
  if (layer.cell == CellKind::relu) return {relu(sum(0))};
  if (layer.cell == CellKind::tanh) return {tanh(sum(0))};
  if (layer.cell == CellKind::gru) {
    const std::array<Symbol, 3> parts{sigmoid(sum(0)), sigmoid(sum(1)), recurrent(2)};
    const auto& [reset, update, past] = parts;
    const Symbol candidate = tanh(gate(input, 2) + reset * past);
    return {candidate + update * (states[0] - candidate), reset, update, candidate, past};
  }
  const std::array<Symbol, 4> parts{sigmoid(sum(0)), sigmoid(sum(1)), tanh(sum(2)), sigmoid(sum(3))};
  const auto& [in, forget, candidate, out] = parts;
  const Symbol memory = extras.clip_memory(forget * states[1] + in * candidate);
  return {extras.project(out * tanh(memory)), memory, in, forget, candidate, out};
}

/// A step's gradient is linear in dh and dc, with these coefficients, which are sequences and need no loop:
///
///     dc += dh * into_memory;  d_gates = gates * (dc, dc, dc, dh), or all dh without a memory
///     dh = d_gates * weight + dh * past_product;  dc *= forget
struct Slopes {
  Symbols gates;
  /// A GRU's differ from those of its recurrent product.
  Symbols inputs;
  Symbol past_product;
  Symbol into_memory;
  Symbol forget;
};

Slopes slopes_of(const RecurrentHistory<Symbol>& history) {
  const auto& [layer, values, d_hidden, d_memory] = history;
  const auto of_sigmoid = [](const Symbol& y) { return y * (1 - y); };
  const auto of_tanh = [](const Symbol& y) { return 1 - square(y); };
  const Symbol zeros = full_like(values[0], 0);
  if (layer.cell == CellKind::relu) return {{greater(values[0], 0)}, {}, zeros};
  if (layer.cell == CellKind::tanh) return {{of_tanh(values[0])}, {}, zeros};
  if (layer.cell == CellKind::gru) {
    const Symbol candidate = (1 - values[2]) * of_tanh(values[3]);
    const Symbol reset = candidate * values[4] * of_sigmoid(values[1]);
    const Symbol update = (states_before(values[0], layer.hidden) - values[3]) * of_sigmoid(values[2]);
    return {{reset, update, candidate * values[1]}, {reset, update, candidate}, values[2]};
  }
  const Symbol squashed = tanh(values[1]);
  return {{values[4] * of_sigmoid(values[2]), states_before(values[1], layer.memory.value()) * of_sigmoid(values[3]),
           values[2] * of_tanh(values[4]), squashed * of_sigmoid(values[5])},
          {},
          zeros,
          values[5] * of_tanh(squashed),
          values[3]};
}

/// In padding the gradients pass through as they are.
void mask(Slopes& slopes, const Symbol& within) {
  for (Symbols* list : {&slopes.gates, &slopes.inputs}) {
    for (Symbol& slope : *list) slope = masked(within, slope);
  }
  const Symbol ones = full_like(slopes.past_product, 1);
  slopes.past_product = select(within, slopes.past_product, ones);
  if (!slopes.forget.defined()) return;
  slopes.into_memory = masked(within, slopes.into_memory);
  slopes.forget = select(within, slopes.forget, ones);
}

/// Each gate's slope times its factor, side by side, as one formula.
Symbol times_slopes(const Symbol& slopes, const Symbol& dh, const Symbol& dc) {
  Shape by_gate = dh.shape();
  by_gate.insert(by_gate.end() - 1, 1);
  Symbol factor = reshape_to(dh, by_gate);
  constexpr int output_gate = 3;
  if (dc.defined())
    factor = select(equal(positions({output_gate + 1, 1}), output_gate), factor, reshape_to(dc, by_gate));
  by_gate.end()[-2] = slopes.shape().back() / dh.shape().back();
  return reshape_to(reshape_to(slopes, by_gate) * factor, slopes.shape());
}

}  // namespace

Symbol states_before(const Symbol& sequence, const Symbol& first) {
  const int64_t steps = sequence.shape()[0];
  const Symbol start = reshape_to(move_axis(first, 0, 1), {1, first.shape()[1], first.shape()[0], first.shape()[2]});
  Symbols parts;
  for (int64_t direction = 0; direction < first.shape()[0]; ++direction) {
    const Symbol rest = slice_along(slice_along(sequence, 2, direction, 1), 0, direction, steps - 1);
    const Symbol own = slice_along(start, 2, direction, 1);
    parts.push_back(direction == 0 ? concat({own, rest}, 0) : concat({rest, own}, 0));
  }
  return parts.size() == 1 ? parts[0] : concat(parts, 2);
}

Symbols recurrence_as_loop(const RecurrentLayer<Symbol>& layer, const LstmExtras& extras) {
  Symbols sequences{to_turns(layer.input, Way::forward)};
  if (layer.within) sequences.push_back(to_turns(spread_within(layer), Way::forward));
  Symbols first{layer.hidden};
  if (layer.memory) first.push_back(*layer.memory);
  const auto step = [&](const Symbols& items, const Symbols& states) -> LoopValues {
    Symbols values = cell_step(layer, extras, items[0], states);
    for (size_t i = 0; layer.within && i < states.size(); ++i) values[i] = select(items[1], values[i], states[i]);
    return {values, {values.begin(), values.begin() + std::ssize(states)}};
  };
  Symbols values = scan(step, sequences, first).outputs;
  for (Symbol& value : values) value = from_turns(value, Way::forward);
  return values;
}

Symbols recurrence_gradient_as_loop(const RecurrentHistory<Symbol>& history) {
  const RecurrentLayer<Symbol>& layer = history.layer;
  Slopes slopes = slopes_of(history);
  if (layer.within) mask(slopes, spread_within(layer));
  Symbols sequences{history.d_hidden, concat(slopes.gates, 3), slopes.past_product};
  if (layer.memory)
    sequences.insert(sequences.end(),
                     {history.d_memory.value_or(full_like(history.d_hidden, 0)), slopes.into_memory, slopes.forget});
  for (Symbol& sequence : sequences) sequence = to_turns(sequence, Way::backward);

  // The carried gradient of the hidden state is in two parts, so that adding them joins the next turn's formula.
  const auto step = [&](const Symbols& items, const Symbols& states) -> LoopValues {
    const Symbol dh = items[0] + states[0] + states[1];
    const Symbol dc = layer.memory ? items[3] + states[2] + dh * items[4] : Symbol();
    const Symbol d_gates = times_slopes(items[1], dh, dc);
    LoopValues turn{{d_gates, dh}, {matmul(d_gates, layer.weight), dh * items[2]}};
    if (layer.memory) turn.states.push_back(dc * items[5]);
    return turn;
  };
  const auto [stacks, last] = scan(step, sequences, Symbols(layer.memory ? 3 : 2, full_like(layer.hidden, 0)));
  const Symbol d_gates = from_turns(stacks[0], Way::backward);
  if (layer.memory) return {d_gates, last[0] + last[1], last[2]};
  if (slopes.inputs.empty()) return {d_gates, last[0] + last[1]};
  return {times_slopes(concat(slopes.inputs, 3), from_turns(stacks[1], Way::backward), {}), last[0] + last[1], d_gates};
}

}  // namespace symgraph::core

#pragma once

#include <optional>
#include <vector>

#include "symgraph/engine/ir/view.hpp"

namespace symgraph {

enum class CellKind : uint8_t { relu, tanh, lstm, gru };

/// One recurrent layer, after its input's product. The second direction runs from the last step to the first. `Value`
/// is a symbol or a view. Sequences are (steps, batch, directions, width), and states (directions, batch, width).
template <class Value>
struct RecurrentLayer {
  CellKind cell = CellKind::lstm;
  /// A sequence of each gate's input, side by side.
  Value input;
  /// (directions, gates * width, width)
  Value weight;
  Value hidden;
  /// An LSTM's cell state.
  std::optional<Value> memory;
  /// (directions, gates * width). Only a GRU must add it at each step, since its reset gate scales it too.
  std::optional<Value> bias;
  /// (steps, batch) of booleans. Where one is false, the states stay as they are.
  std::optional<Value> within;
};

constexpr int gates_of(CellKind cell) { return cell == CellKind::lstm ? 4 : cell == CellKind::gru ? 3 : 1; }

/// A layer gives these sequences, which are also all that its gradient needs:
///
///     LSTM:   hidden, memory, and the gates input, forget, candidate, output
///     GRU:    hidden, the gates reset, update, candidate, and the candidate's recurrent part
///     others: hidden
constexpr int sequences_of(CellKind cell) { return cell == CellKind::lstm ? 6 : cell == CellKind::gru ? 5 : 1; }

/// What the gradient of a layer is computed from. It gives the gradients of `input` and `hidden`; then for an LSTM that
/// of `memory`, and for a GRU that of the recurrent product, which for the others is the input's.
template <class Value>
struct RecurrentHistory {
  /// Its `input` and `bias` are not needed.
  RecurrentLayer<Value> layer;
  std::vector<Value> sequences;
  Value d_hidden;
  std::optional<Value> d_memory;
};

}  // namespace symgraph

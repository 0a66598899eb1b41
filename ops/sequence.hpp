#pragma once

// Sequences are (time, batch, ...) unless an operator says otherwise. Lengths and labels may have any numeric dtype.

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

enum class RnnMode : uint8_t { rnn_relu, rnn_tanh, lstm, gru };
struct Rnn {
  RnnMode mode = RnnMode::lstm;
  int64_t state_size = 0;
  int64_t num_layers = 1;
  bool bidirectional = false;
  /// The chance of dropping an element between two layers, in training.
  double p = 0;
  /// Also output the final states.
  bool state_outputs = false;
  /// The width that an LSTM projects its output to.
  std::optional<int64_t> projection_size{};
  /// The range that an LSTM's cell state is clipped to.
  std::optional<double> lstm_state_clip_min{};
  std::optional<double> lstm_state_clip_max{};
  /// Clip NaN to the lower bound.
  bool lstm_state_clip_nan = false;
  /// Take each sequence's length as the last input. Past it, outputs are 0 and states stay as they are.
  bool use_sequence_length = false;
};
/// Stacked recurrent layers over (time, batch, features). Inputs: data, parameters (all weights and then all biases, in
/// one vector), state and for an LSTM state_cell, each (layers * directions, batch, width), and sequence_length.
/// Where they are left out or undefined, the parameters become a new variable and the states are zeros.
Symbol rnn(const Inputs& inputs, const Rnn& attributes, Name name = {});

/// Whether the blank is class 0, with labels padded by 0, or the last class, with labels padded by -1.
enum class BlankLabel : uint8_t { first, last };
struct CtcLoss {
  bool use_data_lengths = false;
  bool use_label_lengths = false;
  BlankLabel blank_label = BlankLabel::first;
};
/// The connectionist temporal classification loss of each sequence, or 0 if it is too short for its label.
/// Inputs: logits (time, batch, classes), label (batch, length), then data_lengths and label_lengths if they are used.
Symbol ctc_loss(const Inputs& inputs, const CtcLoss& attributes = {}, Name name = {});

struct SequenceMask {
  double value = 0;
  /// The time axis, 0 or 1. The other of the two is the batch.
  int64_t axis = 0;
};
/// Replaces the steps past each sequence's length by a value.
Symbol sequence_mask(const Symbol& data, const Symbol& lengths, const SequenceMask& attributes = {}, Name name = {});
/// The last step of each sequence. Time is axis 0 or 1.
Symbol sequence_last(const Symbol& data, const Symbol& lengths, int64_t axis = 0, Name name = {});
/// Reverses each sequence, and leaves its padding in place. Time is axis 0 or 1.
Symbol sequence_reverse(const Symbol& data, const Symbol& lengths, int64_t axis = 0, Name name = {});

// Attention on interleaved projections: (time, batch, heads * parts * width), with the parts of each head together.

/// queries * keys^T / sqrt(width), as (batch * heads, queries, keys).
/// In JSON: _contrib_interleaved_matmul_selfatt_qk.
Symbol self_attention_scores(const Symbol& queries_keys_values, int64_t heads, Name name = {});
/// In JSON: _contrib_interleaved_matmul_encdec_qk.
Symbol cross_attention_scores(const Symbol& queries, const Symbol& keys_values, int64_t heads, Name name = {});
/// attention * values, as (queries, batch, heads * width), for attention that is shaped like the scores.
/// In JSON: _contrib_interleaved_matmul_selfatt_valatt.
Symbol self_attention_values(const Symbol& queries_keys_values, const Symbol& attention, int64_t heads, Name name = {});
/// In JSON: _contrib_interleaved_matmul_encdec_valatt.
Symbol cross_attention_values(const Symbol& keys_values, const Symbol& attention, int64_t heads, Name name = {});

}  // namespace SYMGRAPH_API symgraph

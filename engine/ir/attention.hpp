#pragma once

#include <optional>

#include "symgraph/engine/ir/view.hpp"

namespace symgraph {

/// dropout(softmax(scores)) * value, where scores = gate * scale * query * key^T + bias. `Value` is a View or a Symbol.
template <class Value>
struct AttentionOperands {
  /// (batch, heads, queries, width)
  Value query;
  /// (batch, groups, keys, width). Neighbouring heads share a group.
  Value key;
  /// (batch, groups, keys, any width)
  Value value;
  /// These two broadcast to (batch, heads, queries, keys). Where the gate is 0, the score is the bias alone.
  std::optional<Value> bias;
  std::optional<Value> gate;
  /// How many of the keys each query sees, as int64 that broadcast to (batch, heads, queries, 1).
  std::optional<Value> ends;
};

struct AttentionCall : AttentionOperands<View> {
  double scale = 1;
  double dropout = 0;
  /// Whether `ends` only says that the queries are the last of the keys, and see no later one.
  bool is_causal = false;
  /// With dropout, what `math::uniform` takes with a score's row-major position.
  std::optional<View> random_key;
};

/// What the gradient needs of the forward pass.
struct AttentionResult {
  View output;
  /// (batch, heads, queries, 2): the greatest score, and the sum of exp(score - greatest). Their log-sum-exp would lose
  /// the sum where a mask has made all scores of a row -3e38. A back end that takes no mask may keep that twice.
  View statistics;
};

}  // namespace symgraph

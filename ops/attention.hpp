#pragma once

#include <optional>

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// The last three may be left out.
struct AttentionInputs {
  /// (batch, heads, queries, width)
  Symbol query{};
  /// (batch, groups, keys, width), where `groups` divides `heads`. Neighbouring heads share a group.
  Symbol key{};
  /// (batch, groups, keys, any width)
  Symbol value{};
  /// Broadcasts to (batch, heads, queries, keys). Floats are added to the scores; any other dtype keeps those where it
  /// is not zero.
  Symbol mask{};
  /// (batch): how many keys of each sample are not padding.
  Symbol lengths{};
  /// For a causal mask, the first query's place among the keys: one number, or one for each sample. By default the
  /// queries are the last of the keys.
  Symbol position{};
};

struct Attention {
  /// Whether a query sees no key after its own place.
  bool causal = false;
  /// By default 1 / sqrt(width).
  std::optional<double> scale{};
  /// In training, the chance of dropping a probability.
  double dropout = 0;
};
/// softmax(scale * query * key^T + mask) * value, as (batch, heads, queries, the value's width). A query that sees no
/// key gives zeros. On the CPU, memory is linear in the length.
Symbol attention(const AttentionInputs& inputs, const Attention& attributes = {}, Name name = {});

struct RotaryEmbedding {
  double base = 10'000;
  /// How many of the last axis's entries turn; by default all.
  std::optional<int64_t> width{};
  /// Whether neighbouring entries are a pair, as in GPT-J, or entries half the width apart, as in Llama.
  bool interleaved = false;
};
namespace qualified {
/// Turns pair i of each vector of (batch, heads, tokens, width) by position * base^(-2 i / width). The positions are
/// (tokens) or (batch, tokens).
Symbol rotary_embedding(const Symbol& data, const Symbol& positions, const RotaryEmbedding& attributes = {},
                        Name name = {});
}  // namespace qualified

}  // namespace SYMGRAPH_API symgraph

#pragma once

#include <span>

#include "symgraph/engine/ir/attention.hpp"
#include "symgraph/ops/core/core.hpp"

namespace symgraph::core {

struct AttentionSettings {
  double scale = 1;
  double dropout = 0;
  /// With dropout, `Expansion::random_stream` of the node that drops.
  int64_t stream = 0;
  /// As in `AttentionCall`.
  bool is_causal = false;
};

/// Attention as one operator, on typed symbols whose optional operands have four axes too. Its second output is
/// for its gradient.
Symbol attend(const AttentionOperands<Symbol>& operands, const AttentionSettings& settings);

/// Attention fusion: replaces attention that an expanded graph spells out by that operator.
///
///     s = matmul(q, k^T) / 8 + mask
///     y = matmul(dropout(softmax(s)), v)    ->    y = attend(q, k, v, bias = mask, scale = 1 / 8, dropout)
///
/// It applies when nothing else reads the scores or the probabilities, and `has_kernel` accepts the dtype. Neither is
/// then written, so training keeps two numbers for each query instead of one for each pair. Runs before
/// differentiation.
std::vector<Symbol> fuse_attention(std::span<const Symbol> roots, const std::function<bool(DType)>& has_kernel);

}  // namespace symgraph::core

#pragma once

#include <span>
#include <vector>

#include "symgraph/graph/core/registry.hpp"

namespace symgraph {

/// Reverse-mode differentiation of a typed graph: for each of `inputs`, the gradient of `outputs` weighted by
/// `head_gradients`.
///
///     y = x * x    ->    dx = dy * x + dy * x
///
/// Each node's `gradient` is called once, after those of its readers; a node without one is expanded first. The result
/// is a graph like any other, so the later passes optimise forward and backward together. An input that no gradient
/// reaches gets zeros.
std::vector<Symbol> differentiate(std::span<const Symbol> outputs, std::span<const Symbol> head_gradients,
                                  std::span<const Symbol> inputs, bool training);

/// Whether the gradient of each input would be more than the zeros of one that nothing flows to.
std::vector<bool> receives_gradient(std::span<const Symbol> outputs, std::span<const Symbol> inputs);

/// The operators behind `grad` and `custom_gradient`.
void add_gradient_ops(Registry& ops);
void add_custom_gradient_ops(Registry& ops);

}  // namespace symgraph

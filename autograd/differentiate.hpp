#pragma once

#include <span>
#include <vector>

#include "symgraph/graph/registry.hpp"

namespace symgraph {

/// The gradient pass, on a typed graph: for each of `inputs`, the gradient of `outputs` weighted by `head_gradients`.
/// An input that no gradient reaches gets zeros.
std::vector<Symbol> differentiate(std::span<const Symbol> outputs, std::span<const Symbol> head_gradients,
                                  std::span<const Symbol> inputs, bool training);

/// Whether `grad` made the node.
bool is_grad(const Node& node);
/// Whether it matters to an operator which nodes its inputs are, and not only what they hold.
bool refers_to_history(const Node& node);

/// The operators behind `grad` and `custom_gradient`.
void add_gradient_ops(Registry& ops);
void add_custom_gradient_ops(Registry& ops);

}  // namespace symgraph

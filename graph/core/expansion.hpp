#pragma once

#include <functional>
#include <span>
#include <vector>

#include "symgraph/graph/core/node.hpp"

namespace symgraph {

/// What replaces each output of a node whose inputs are typed, checked against the node's own types.
std::vector<Symbol> expand_node(const Node& node, bool training);

/// Decomposition: replaces every node that `should_expand` by its operator's expansion, and likewise the nodes that
/// makes.
///
///     y = FullyConnected(x, w, b)    ->    y = _matmul(_reshape(x), w, b)
///
/// Some 400 operators thus come down to a few dozen that have kernels, and fusion works across their borders.
std::vector<Symbol> expand_graph(std::span<const Symbol> roots, bool training,
                                 const std::function<bool(const Node&)>& should_expand);

/// Expands what has no gradient of its own, so that the backward graph shares the expansion's values.
std::vector<Symbol> expand_for_gradient(std::span<const Symbol> roots, bool training);

}  // namespace symgraph

#pragma once

#include <functional>
#include <span>
#include <vector>

#include "symgraph/graph/core/node.hpp"

namespace symgraph {

/// What replaces each output of a node whose inputs are typed, checked against the node's own types.
std::vector<Symbol> expand_node(const Node& node, bool training);

/// Expands every node that `should_expand`, and likewise the nodes that this makes.
std::vector<Symbol> expand_graph(std::span<const Symbol> roots, bool training,
                                 const std::function<bool(const Node&)>& should_expand);

}  // namespace symgraph

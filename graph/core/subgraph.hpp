#pragma once

// Making and opening the graphs that loops and branches hold.

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "symgraph/graph/core/traversal.hpp"

namespace symgraph {

/// A variable of a subgraph. With a type, what is made from it in a gradient or an expansion is typed at once.
Symbol placeholder(std::string name, std::optional<TensorType> type = {});

/// A part of a graph that was cut out, with the value of that graph for each of its inputs.
struct Closure {
  Subgraph subgraph;
  std::vector<Symbol> captured;
};

/// Copies the nodes behind `outputs`, back to the variables and to those that are outside.
///
///     y = x * w + h, with x and h outside    ->    y = a * b + c, capturing x, w and h
///
/// The inputs are in graph order and have names of their own, as a file needs.
Closure close_over(std::span<const Symbol> outputs, const std::function<bool(const Node&)>& is_outside);

/// The outputs of a copy of one of a node's subgraphs. `arguments` has a value for each input of the node.
std::vector<Symbol> instantiate(const Node& node, size_t subgraph, std::span<const Symbol> arguments);

/// Calls `visit` with every node of a node's subgraphs, and of theirs.
void for_each_inner_node(const Node& node, const std::function<void(const Node&)>& visit);

/// Text that is equal for two nodes if their subgraphs compute the same.
std::string subgraphs_key(const Node& node);

/// `make`, for an operator that holds graphs.
Symbol make_holder(std::unique_ptr<Operator> op, std::vector<Subgraph> subgraphs, std::vector<Symbol> inputs,
                   const Name& name = {});

}  // namespace symgraph

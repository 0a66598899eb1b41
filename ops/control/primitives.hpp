#pragma once

// The loop and the branch that `scan`, `while_loop` and `cond` expand into. Their subgraphs are typed.

#include "symgraph/graph/core/subgraph.hpp"

namespace symgraph::core {

/// All the outputs of a loop; see `LoopSpec`.
std::vector<Symbol> loop(const LoopSpec& spec, std::vector<Subgraph> subgraphs, std::vector<Symbol> inputs);

/// Runs one of two subgraphs, which both take all the operands. `is_first` is a boolean scalar.
std::vector<Symbol> branch(const Symbol& is_first, std::vector<Subgraph> subgraphs, std::vector<Symbol> operands,
                           int64_t stream);

/// Takes the node's inputs as they are.
void relate_any_inputs(const Rule& r);
const Node& node_of(const Rule& r);

inline Symbol placeholder_like(const Symbol& value) { return placeholder(value.name(), value.type()); }

template <class Values>
void append(std::vector<Symbol>& list, const Values& more) {
  list.insert(list.end(), more.begin(), more.end());
}

}  // namespace symgraph::core

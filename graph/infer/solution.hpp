#pragma once

#include <span>
#include <unordered_set>
#include <vector>

#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/graph/infer/solver.hpp"

namespace symgraph {

/// All that follows about a graph's shapes and dtypes. Nodes that are typed already count as facts.
class Solution {
 public:
  Solution(std::span<const Symbol> roots, const Known& known);
  Solution(const Solution&) = delete;
  Solution& operator=(const Solution&) = delete;

  const std::vector<Symbol>& order() const { return graph_.order; }
  const std::vector<VariableUse>& variables() const { return variables_; }

  /// Its name is left empty.
  Inferred operator[](const Symbol& value);

  /// The operator nodes, with those of their subgraphs.
  std::vector<Layer> layers();

  /// Throws unless every shape is known or depends on the data. The message says which input would settle it.
  void require_complete();

  /// Gives every open dtype its default.
  void settle_dtypes();

  /// Copies of `roots` in which every node that can be planned now carries its types.
  std::vector<Symbol> typed(std::span<const Symbol> roots);

 private:
  using Scope = Solver::Scope;

  Solver::Value seed_variable(const Node& node, const Known& known);
  void check_names(const Known& known) const;
  Inferred inferred(const Scope& scope, const Symbol& value);
  void require_complete(const Scope& scope);
  void settle_dtypes(const Scope& scope);
  std::vector<TensorType> types_of(const Solver::Site& site);
  /// Nodes are numbered on from `numbered`.
  std::vector<Symbol> typed(const Scope& scope, std::span<const Symbol> roots, int64_t& numbered);
  std::vector<Subgraph> typed_subgraphs(const Solver::Site& site);
  std::vector<Layer> layers(const Scope& scope);
  Layer describe_layer(const Scope& scope, const Symbol& symbol, NodeSet& counted);

  Scope graph_;
  std::vector<VariableUse> variables_;
  Solver solver_;
  /// Nodes whose shapes may depend on data.
  std::unordered_set<const Node*> after_data_;
};

}  // namespace symgraph

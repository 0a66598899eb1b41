#pragma once

#include <string>

#include "symgraph/graph/infer/solver.hpp"

namespace symgraph {

/// Puts into words why the solver stopped at its current node. All of the work is done after the fact.
class Explanation {
 public:
  explicit Explanation(Solver& solver) : solver_(&solver) {}

  std::string extent_conflict(int a, int b) const;
  std::string dtype_conflict(int a, int b) const;
  /// An operator's own complaint, with the node and its inputs.
  std::string refusal(std::string_view reason) const;

 private:
  /// The entered node, and those that hold it.
  std::string describe_site() const;
  /// Such as `axis 1 of data "relu0", float32[64, 128]`; empty if the variable is in none of the node's values.
  std::string place(int variable) const;
  std::string describe_value(size_t port) const;
  std::string side(int variable, const std::string& value) const;
  std::string allowed(int variable) const;
  int root(int variable) const { return Solver::root(solver_->variables_, variable); }

  Solver* solver_;
};

/// `float32[64, ?]`, with `?` for whatever is unknown.
std::string to_string(const Inferred& value);

}  // namespace symgraph

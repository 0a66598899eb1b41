#pragma once

// Loops and branches as files have them. A "loc" is MXNet's word for a place in a list of inputs.

#include <vector>

#include "symgraph/graph/core/registry.hpp"

namespace symgraph::control {

using Locs = std::vector<int64_t>;

/// The body gives what is stacked and then the next states, and so does the node.
struct LoopCounts {
  int64_t num_args = 0;
  int64_t num_outputs = 0;
  int64_t num_out_data = 0;

  void fields(Fields& f);
  int64_t states() const { return num_outputs - num_out_data; }
};

struct Foreach : LoopCounts {
  static constexpr std::string_view
      name = "_foreach",
      doc = "Runs a subgraph for each entry of the first axis. Its inputs are the sequences, the states, and the rest.";
  Locs in_data_locs;
  Locs in_state_locs;
  Locs remain_locs;

  static void traits(Traits& t) { t.takes_subgraphs = true; }
  void fields(Fields& f);
  void relate(const Rule& r) const;
  std::vector<Symbol> expand(const Expansion& e) const;
};

struct WhileLoop : LoopCounts {
  static constexpr std::string_view name = "_while_loop",
                                    doc =
                                        "Runs its second subgraph while its first gives an element that is not 0. "
                                        "Turns that do not run leave zeros in the outputs.";
  int64_t max_iterations = 0;
  Locs cond_input_locs;
  Locs func_input_locs;
  Locs func_var_locs;

  static void traits(Traits& t) { t.takes_subgraphs = true; }
  void fields(Fields& f);
  void relate(const Rule& r) const;
  std::vector<Symbol> expand(const Expansion& e) const;

 private:
  /// The inputs of the node that are the first states.
  std::vector<size_t> state_inputs() const;
};

struct Cond {
  static constexpr std::string_view
      name = "_cond",
      doc = "Runs its second subgraph if its first gives an element that is not 0, and else its third.";
  int64_t num_args = 0;
  int64_t num_outputs = 0;
  Locs cond_input_locs;
  Locs then_input_locs;
  Locs else_input_locs;

  static void traits(Traits& t) { t.takes_subgraphs = true; }
  void fields(Fields& f);
  void relate(const Rule& r) const;
  static std::vector<Symbol> expand(const Expansion& e);
};

}  // namespace symgraph::control

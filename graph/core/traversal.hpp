#pragma once

// Walking and rebuilding graphs. Nothing here recurses.

#include <functional>
#include <span>
#include <unordered_map>
#include <vector>

#include "symgraph/graph/core/node.hpp"
#include "symgraph/graph/core/node_map.hpp"

namespace symgraph {

/// The nodes that `roots` depend on, each after its inputs, as their output 0. The walk does not enter a node for
/// which `skip` is true.
std::vector<Symbol> topological_order(std::span<const Symbol> roots, const std::function<bool(const Node&)>& skip = {});

/// The node with other inputs, which must have the types of the old ones; the node itself if they are the same.
Symbol with_inputs(const Symbol& node, std::vector<Symbol> inputs);

/// Every output of a node, hidden ones and new states included.
std::vector<Symbol> all_outputs(const Symbol& node);

/// Rebuilds a graph from its leaves up, and remembers what became of each node.
class Rewriter {
 public:
  /// Gets each node and its copy on the rewritten inputs, and returns what replaces its outputs.
  using Replace = std::function<std::vector<Symbol>(const Node& original, const Symbol& rebuilt)>;

  explicit Rewriter(Replace replace) : replace_(std::move(replace)) {}

  /// May be called from within `replace`, on nodes that it has made.
  std::vector<Symbol> operator()(std::span<const Symbol> roots);

  /// Leaves a node, and all that is reached only through it, as it is.
  void keep(const Symbol& node);

 private:
  struct Replacement {
    /// Keeps the address from being reused.
    Symbol original;
    std::vector<Symbol> outputs;
  };

  Replace replace_;
  NodeMap<Replacement> done_;
};

/// The variables of a graph and what operators use them as.
struct VariableUse {
  Symbol variable;
  Port::Role role = Port::Role::input;
};
std::vector<VariableUse> list_variables(std::span<const Symbol> order);

/// A graph in which each update of a state starts from the one before it, as a BatchNorm that is applied twice needs.
struct Threaded {
  std::vector<Symbol> outputs;
  /// For each variable, its last value: itself, unless it is a state.
  std::vector<Symbol> updated;
};
Threaded thread_states(std::span<const Symbol> outputs, std::span<const Symbol> variables);

/// `fc1_output`, or the name of a variable or of a node whose output has none.
std::string output_name(const Symbol& output);

}  // namespace symgraph

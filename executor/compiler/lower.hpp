#pragma once

#include <functional>
#include <span>
#include <vector>

#include "symgraph/executor/compiler/plan.hpp"
#include "symgraph/graph/core/node.hpp"

namespace symgraph {

/// A value that a plan must leave in a slot.
struct Result {
  Symbol value;
  Slot::Kind kind = Slot::Kind::output;
  int index = 0;
  Phase phase = Phase::forward;
};

/// Where a variable of the graph is found.
struct Leaf {
  Slot::Kind kind = Slot::Kind::variable;
  int index = 0;
  /// Whether every change to it shows in its version.
  bool versioned = false;
};

struct Lowered {
  /// An output, a gradient or a new state: the dense buffer that it is computed in, and the tensor that must get it.
  struct Output {
    View value;
    View destination;
    Phase phase = Phase::forward;
  };

  Program program;
  std::vector<Slot> slots;
  std::vector<Output> outputs;
};

/// Lowering: turns the graph into a list of steps over views, by calling each operator's `prepare`.
///
///     t = transpose(x)                 (no step: t is a view of x with swapped strides)
///     y = relu(matmul(t, w))     ->    b2 <- matmul b0 b1
///                                      b3 <- max(b2, 0)
///
/// An operator whose kernel the back end declines is expanded instead. Each kernel chooses the layout of its result,
/// and copies an operand only if it cannot read it as it lies, so no pass for layouts follows. Forward results must
/// come first. `node_keys` may be undefined; see `Model::node_keys`.
Lowered lower(std::span<const Result> results, const Symbol& node_keys, const std::function<Leaf(const Node&)>& leaf_of,
              const Backend& backend, const SubgraphCompiler& subgraphs, Program::Options options);

}  // namespace symgraph

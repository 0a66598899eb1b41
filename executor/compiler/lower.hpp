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
  /// A result, in a dense buffer that holds nothing else, and the external buffer that it is meant for.
  struct Delivery {
    View value;
    View destination;
    Phase phase = Phase::forward;
  };

  Program program;
  std::vector<Slot> slots;
  std::vector<Delivery> deliveries;
};

/// Has each node's operator append its steps, and expands those whose kernel is declined. Layouts are settled here:
/// each kernel chooses that of its result, and copies an operand only if it cannot use it as it lies.
/// Forward results must come first. `node_keys` may be undefined; see `Model::node_keys`.
Lowered lower(std::span<const Result> results, const Symbol& node_keys, const std::function<Leaf(const Node&)>& leaf_of,
              const Backend& backend, Program::Options options);

}  // namespace symgraph

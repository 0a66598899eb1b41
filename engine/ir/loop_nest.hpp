#pragma once

#include <vector>

#include "symgraph/engine/ir/formula.hpp"

namespace symgraph {

/// One loop of a formula.
struct Loop {
  int64_t extent = 1;
  /// For each read, then each result.
  std::vector<int64_t> strides;
  bool reduced = false;
};

/// The fewest loops that cover a formula's shape, outermost first, in the memory order of its largest operand.
/// There is always at least one.
std::vector<Loop> loop_nest(const Formula& formula);

}  // namespace symgraph

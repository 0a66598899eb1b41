#pragma once

#include <optional>
#include <vector>

#include "symgraph/executor/executor.hpp"

namespace symgraph {

/// What training an executor's graph minimises and measures, as the means of batch_means.hpp.
struct Objective {
  /// Throws if the graph has no loss.
  explicit Objective(const Executor& net);

  /// They are added up: one for each loss layer, and for each output that compares with a label. With neither, the
  /// first output is the loss.
  std::vector<Symbol> losses;
  /// That of the first node that classifies.
  std::optional<Symbol> accuracy;
};

}  // namespace symgraph

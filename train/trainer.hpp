#pragma once

#include <functional>
#include <optional>

#include "symgraph/train/data_parallel.hpp"
#include "symgraph/train/objective.hpp"
#include "symgraph/train/optimizer.hpp"

namespace symgraph {

struct Scores {
  double loss = 0;
  std::optional<double> accuracy;
};

/// Runs the objective of `net` on its parameters. Results are those of whole batches, however many ranks share them.
class Trainer {
 public:
  /// Throws now if the validation data does not suit the graph.
  Trainer(Executor& net, Loader& batches, AnyOptimizer optimizer, Communicator& ranks,
          const std::optional<Dataset>& validation);

  /// Learns from the next batch, and returns its loss.
  double step();

  /// None if `stops`, which is asked before each batch, ended it.
  std::optional<Scores> validate(const std::function<bool()>& stops);

  /// Gives every rank the auxiliary states of rank 0; each has gathered its own statistics.
  void share_states() const;

 private:
  double step_with_others(const TensorMap& inputs);

  Executor* net_;
  Loader* batches_;
  AnyOptimizer optimizer_;
  Communicator* ranks_;
  Objective objective_;
  Executor training_;
  std::optional<DataParallel> parallel_;
  std::optional<Loader> validation_;
  std::optional<Executor> validating_;
};

}  // namespace symgraph

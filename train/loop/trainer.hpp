#pragma once

#include <functional>
#include <optional>

#include "symgraph/train/data_parallel.hpp"
#include "symgraph/train/loop/objective.hpp"
#include "symgraph/train/optimizer.hpp"

namespace symgraph {

struct Scores {
  double loss = 0;
  std::optional<double> accuracy;
};

/// Runs the objective of `net` on its parameters. Results are those of whole batches, however many ranks share them.
class Trainer {
 public:
  /// Throws now if the validation data, or a short last batch, does not suit the graph.
  Trainer(Executor& net, Loader& batches, AnyOptimizer optimizer, Communicator& ranks,
          const std::optional<Dataset>& validation);

  /// Learns from the next batch, and returns its loss.
  double step();

  /// None if `stops`, which is asked before each batch, ended it.
  std::optional<Scores> validate(const std::function<bool()>& stops, bool shows_progress);

  /// A step's loss is taken before its update, so it cannot show that the last one went wrong.
  void require_finite_weights() const;

  /// Gives every rank the auxiliary states of rank 0; each has gathered its own statistics.
  void share_states() const;

 private:
  void prepare_validation(const Dataset& data);
  double step_with_others(const TensorMap& inputs);

  Executor* net_;
  Loader* batches_;
  AnyOptimizer optimizer_;
  Communicator* ranks_;
  Objective objective_;
  Executor training_;
  /// The parameters that were finite at the start. A mask, say, may hold infinities on purpose.
  std::vector<std::string> finite_;
  std::optional<DataParallel> parallel_;
  /// Not every graph can run on an empty batch, so a rank with no samples takes this one, which counts for nothing.
  TensorMap stand_in_;
  std::optional<Loader> validation_;
  std::optional<Executor> validating_;
};

}  // namespace symgraph

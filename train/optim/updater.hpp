#pragma once

#include <array>
#include <cstdint>
#include <list>
#include <vector>

#include "symgraph/train/optim/parameter_group.hpp"

namespace symgraph {

/// An optimiser's rule, with its settings for one step.
struct UpdateRule {
  Symbol (*new_weight)(ParameterUpdate&) = nullptr;
  /// Adapts the settings to one parameter's update, counted from 1.
  void (*adapt)(Settings settings, int64_t step) = nullptr;
  std::array<double, setting_count> values{};

  Settings settings() { return {values}; }
};

/// Takes an optimiser's steps, on any executors that share a set of parameters.
class Updater {
 public:
  /// With inputs it is a whole step.
  void step(Executor& net, const TensorMap* inputs, UpdateRule rule, const Tuning& tuning);
  void backward(Executor& net, const Tuning& tuning, const std::vector<double>& weights = {});

  const History& history() const { return history_; }
  void restore(History history);
  double gradient_norm() const { return norm_.defined() ? norm_.item() : 0; }

 private:
  Selection& selection_for(const Executor& net, const Tuning& tuning);
  /// Runs one of the selection's graphs.
  void run(Selection& selection, const UpdateForm& form, const UpdateRule& rule, Executor& net,
           const TensorMap* inputs);
  /// Adapts the loss scale to the norm that was measured, and returns whether to update.
  bool adapt_loss_scale(const LossScaling& scaling);

  History history_;
  /// The most recent first.
  std::list<Selection> selections_;
  Tensor norm_;
  /// Whether the last backward pass was ours, and has not been used yet.
  bool scaled_ = false;
  /// The last graph that was found to obey head gradients.
  Symbol scalable_;
};

}  // namespace symgraph

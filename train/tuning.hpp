#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "symgraph/train/schedule.hpp"

namespace SYMGRAPH_API symgraph {

/// Names of parameters, in which `*` stands for any text. One that matches no parameter is an error.
using Patterns = std::vector<std::string>;

/// Factors on the learning rate and the weight decay of some parameters. Those of all matching entries multiply, with
/// each other and with the variable's `lr_mult` and `wd_mult` attributes. A rate of 0 leaves a parameter alone.
struct ParameterTuning {
  std::string pattern{};
  double rate = 1;
  double decay = 1;

  bool operator==(const ParameterTuning&) const = default;
};

/// Multiplies the loss, so that float16 gradients do not vanish, and divides the gradients again. An update whose
/// gradients are not all finite is skipped, and halves the scale.
struct LossScaling {
  double initial = 32768;
  /// The scale doubles after this many updates in a row without a skip.
  int64_t growth_interval = 2000;
};

/// What all optimisers can be told. It may change between steps.
struct Tuning {
  Schedule schedule{};
  /// If the Euclidean norm of all gradients together is above this, they shrink to it. 0 turns that off.
  double clip_norm = 0;
  /// Multiplies every gradient, before it is accumulated or clipped.
  double gradient_scale = 1;
  /// This many calls of `step` make one update, from the mean of their gradients.
  int64_t accumulation = 1;
  std::optional<LossScaling> loss_scaling{};
  /// The parameters to train. Left empty, all that the executor has a gradient for.
  Patterns only{};
  std::vector<ParameterTuning> parameters{};
  /// If it is above 0, each update also makes average = this * average + (1 - this) * weight, starting from the weight
  /// before the first. `OptimizerState::averaged` gives the result.
  double average = 0;
};

}  // namespace SYMGRAPH_API symgraph

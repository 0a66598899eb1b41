#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "symgraph/engine/tensor.hpp"

namespace symgraph {

struct ParameterState {
  /// Undefined if this was restored, until a step meets the parameter.
  Tensor parameter;
  /// Its own updates, which are fewer than the optimiser's if it was frozen or is not in every graph.
  int64_t steps = 0;
  /// Such as `velocity`; each is like the parameter, in its compute type.
  TensorMap states;

  /// Throws unless the states suit this tensor, and it is the one that has been trained so far.
  void check_suits(const std::string& name, const Tensor& tensor) const;
};

/// All that an optimiser's next update depends on, beside its settings.
struct StateDict {
  int64_t steps = 0;
  /// How many gradients the accumulators hold.
  int64_t accumulated = 0;
  double loss_scale = 0;
  int64_t steps_at_this_scale = 0;
  std::map<std::string, ParameterState, std::less<>> parameters;
};

/// Copies, called `COUNTER`, `STATE:PARAMETER` and `steps:PARAMETER`, and a marker called `rule:RULE`.
TensorMap to_tensors(const StateDict& state_dict, std::string_view rule);
StateDict state_dict_from(const TensorMap& tensors, std::string_view rule);

}  // namespace symgraph

#pragma once

#include <span>
#include <utility>
#include <vector>

#include "symgraph/train/optim/update_graph.hpp"
#include "symgraph/train/tuning.hpp"

namespace symgraph {

/// The parameters that an optimiser trains in one executor, and the update graphs that are bound to them.
class ParameterGroup {
 public:
  /// Enters the parameters in `state_dict`, which must outlive this.
  ParameterGroup(const Executor& net, const Tuning& tuning, StateDict& state_dict);

  /// Whether its graphs serve this executor and tuning. If so, it takes on the tuning's factors.
  bool adapt_to(const Executor& net, const Tuning& tuning);
  bool trains_as(const ParameterGroup& other) const;

  std::span<const TrainedParameter> parameters() const { return parameters_; }
  SettingsTable& table() { return table_; }
  /// Binds it the first time.
  Executor& graph(const UpdateForm& form, const Tensor& norm, const BindOptions& like);

  void require_gradients(const Executor& net) const;
  void clear_accumulators() const;

 private:
  bool has_tensors_of(const Executor& net) const;

  StateDict* state_dict_;
  Symbol network_;
  size_t gradient_count_;
  Patterns only_;
  std::vector<ParameterTuning> factors_;
  std::vector<TrainedParameter> parameters_;
  SettingsTable table_;
  std::vector<std::pair<UpdateForm, Executor>> graphs_;
};

}  // namespace symgraph

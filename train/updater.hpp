#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "symgraph/executor/executor.hpp"

namespace symgraph {

/// An optimiser's numbers for one step. They are tensors of the update graph, so new values need no new plan.
using Settings = std::map<std::string, double, std::less<>>;

struct UpdateGraph;

/// What a rule describes the update of one parameter with. Half types appear as float32.
class ParameterUpdate {
 public:
  ParameterUpdate(UpdateGraph& graph, std::string name, const Tensor& parameter, const Tensor& gradient);

  const Symbol& weight() const { return weight_; }
  const Symbol& gradient() const { return gradient_; }

  bool has(const std::string& setting) const;
  /// A scalar.
  Symbol setting(const std::string& name);
  Symbol times(const std::string& setting, const Symbol& value);

  /// A tensor like the weight that starts at 0 and lasts from step to step.
  Symbol state(const std::string& name);
  /// Makes `value` the next value of a state, and returns it.
  Symbol store(const Symbol& state, const Symbol& value);
  void store_weight(const Symbol& value);

 private:
  UpdateGraph& graph_;
  std::string name_;
  Tensor parameter_;
  DType dtype_;
  Symbol variable_;
  Symbol weight_;
  Symbol gradient_;
};

/// Returns the new weight.
using UpdateRule = Symbol (*)(ParameterUpdate&);

/// Runs a rule on every parameter of an executor, as one graph that is bound to the executor's own tensors.
class Updater {
 public:
  /// Binds again only when the rule, the names of the settings or the executor's tensors have changed.
  /// With inputs it is a whole step.
  void step(Executor& net, const TensorMap* inputs, UpdateRule rule, const Settings& settings);
  int64_t steps() const { return steps_; }

 private:
  /// Everything that a bound graph depends on. Its executor keeps the addresses from being reused.
  struct Signature {
    UpdateRule rule = nullptr;
    std::vector<std::string> settings;
    std::vector<const void*> memory;

    bool operator==(const Signature&) const = default;
  };

  Executor bind_update(const Executor& net, UpdateRule rule, const Settings& settings);

  /// The parameters that have been trained, and their states.
  TensorMap parameters_;
  TensorMap states_;
  int64_t steps_ = 0;

  Signature signature_;
  std::optional<Executor> executor_;
  /// Each setting, once for every dtype that it is used in.
  std::vector<std::pair<std::string, Tensor>> scalars_;
};

}  // namespace symgraph

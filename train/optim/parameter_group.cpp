#include "symgraph/train/optim/parameter_group.hpp"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/train/rewrite/name_patterns.hpp"

namespace symgraph {
namespace {

double factor_of(const Symbol& variable, std::string_view key) {
  const std::string text = variable.attribute(key).value_or("1");
  double factor = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), factor);
  require(error == std::errc() && end == text.data() + text.size() && std::isfinite(factor) && factor >= 0,
          R"(the {} of "{}" must be a number of at least 0, not "{}")", key, variable.name(), text);
  return factor;
}

/// A pattern may be meant for another graph of the same parameter set.
void check_patterns(const Executor& net, const Tuning& tuning, const StateDict& state_dict) {
  std::vector<std::string> names = names_of(net.parameters());
  for (const auto& [name, known] : state_dict.parameters) names.push_back(name);
  Patterns patterns = tuning.only;
  for (const ParameterTuning& entry : tuning.parameters) patterns.push_back(entry.pattern);
  symgraph::check_patterns(patterns, names);
}

/// In the order of their names, and without their histories.
std::vector<TrainedParameter> choose(const Executor& net, const Tuning& tuning, const StateDict& state_dict) {
  check_patterns(net, tuning, state_dict);
  std::vector<TrainedParameter> chosen;
  bool has_gradients = false;
  for (const auto& [variable, role] : list_variables(topological_order({&net.graph(), 1}))) {
    const std::string& name = variable.name();
    // Inputs may have gradients too, but they are not trained.
    if (!net.gradients().contains(name) || !net.parameters().contains(name)) continue;
    has_gradients = true;
    const Tensor& gradient = net.gradients().at(name);
    TrainedParameter trained{name, nullptr,
                             Tensor::borrow(gradient.data(), gradient.shape(), gradient.dtype(), gradient.device()),
                             factor_of(variable, "lr_mult"), factor_of(variable, "wd_mult")};
    for (const ParameterTuning& entry : tuning.parameters) {
      if (!matches(entry.pattern, name)) continue;
      trained.rate *= entry.rate;
      trained.decay *= entry.decay;
    }
    if (trained.rate != 0 && (tuning.only.empty() || matches_any(tuning.only, name))) chosen.push_back(trained);
  }
  require(has_gradients, "the executor has no gradients of parameters; bind it with `.train = true`");
  require(!chosen.empty(), "the optimiser has nothing to train: each parameter is frozen or left out of `only`");
  std::ranges::sort(chosen, {}, &TrainedParameter::name);
  return chosen;
}

/// Changes nothing unless the state suits the executor.
void enter(std::span<TrainedParameter> chosen, const Executor& net, StateDict& state_dict) {
  const auto is_related = [&](const auto& entry) {
    return entry.second.parameter.defined() || net.parameters().contains(entry.first);
  };
  if (!state_dict.parameters.empty() && std::ranges::none_of(state_dict.parameters, is_related)) {
    fail("the optimiser's state is another model's: this one has none of its parameters, such as \"{}\"",
         state_dict.parameters.begin()->first);
  }
  for (const TrainedParameter& trained : chosen) {
    const auto known = state_dict.parameters.find(trained.name);
    if (known != state_dict.parameters.end())
      known->second.check_suits(trained.name, net.parameters().at(trained.name));
  }
  for (TrainedParameter& trained : chosen) {
    trained.state = &state_dict.parameters[trained.name];
    trained.state->parameter = net.parameters().at(trained.name);
  }
}

}  // namespace

ParameterGroup::ParameterGroup(const Executor& net, const Tuning& tuning, StateDict& state_dict)
    : state_dict_(&state_dict),
      network_(net.graph()),
      gradient_count_(net.gradients().size()),
      only_(tuning.only),
      factors_(tuning.parameters),
      parameters_(choose(net, tuning, state_dict)),
      table_(parameters_.size()) {
  enter(parameters_, net, state_dict);
}

bool ParameterGroup::has_tensors_of(const Executor& net) const {
  const auto has = [](const TensorMap& tensors, const std::string& name, const Tensor& ours) {
    const auto found = tensors.find(name);
    return found != tensors.end() && found->second.data() == ours.data() && found->second.type() == ours.type();
  };
  return network_.is(net.graph()) && net.gradients().size() == gradient_count_ &&
         std::ranges::all_of(parameters_, [&](const TrainedParameter& trained) {
           return has(net.gradients(), trained.name, trained.gradient) &&
                  has(net.parameters(), trained.name, trained.state->parameter);
         });
}

bool ParameterGroup::adapt_to(const Executor& net, const Tuning& tuning) {
  if (only_ != tuning.only || !has_tensors_of(net)) return false;
  if (factors_ == tuning.parameters) return true;
  std::vector<TrainedParameter> chosen = choose(net, tuning, *state_dict_);
  const auto same_graph = [](const TrainedParameter& a, const TrainedParameter& b) {
    return a.name == b.name && (a.decay == 0) == (b.decay == 0);
  };
  if (!std::ranges::equal(chosen, parameters_, same_graph)) return false;
  enter(chosen, net, *state_dict_);
  parameters_ = std::move(chosen);
  factors_ = tuning.parameters;
  return true;
}

bool ParameterGroup::trains_as(const ParameterGroup& other) const {
  return std::ranges::equal(parameters_, other.parameters_, {}, &TrainedParameter::name, &TrainedParameter::name);
}

Executor& ParameterGroup::graph(const UpdateForm& form, const Tensor& norm, const BindOptions& like) {
  const auto found = std::ranges::find(graphs_, form, &std::pair<UpdateForm, Executor>::first);
  if (found != graphs_.end()) return found->second;
  return graphs_.emplace_back(form, bind_update(form, parameters_, table_, norm, like)).second;
}

void ParameterGroup::require_gradients(const Executor& net) const {
  for (const TrainedParameter& trained : parameters_) {
    require(net.gradients().at(trained.name).version() > 0,
            "\"{}\" has no gradient yet: call backward before the optimiser's step", trained.name);
  }
}

void ParameterGroup::clear_accumulators() const {
  for (const TrainedParameter& trained : parameters_) trained.state->states.at(accumulator).fill(0);
}

}  // namespace symgraph

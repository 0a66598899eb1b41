#include "symgraph/train/optim/state_dict.hpp"

#include <array>
#include <cmath>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/engine/tensor/convert.hpp"

namespace symgraph {
namespace {

constexpr std::array<std::pair<std::string_view, int64_t StateDict::*>, 3> counters{
    {{"steps", &StateDict::steps},
     {"accumulated", &StateDict::accumulated},
     {"steps_at_this_scale", &StateDict::steps_at_this_scale}}};

Tensor copy_on_cpu(const Tensor& tensor) { return tensor.device() == cpu() ? tensor.clone() : tensor.to(cpu()); }

double number_in(const TensorMap& tensors, std::string_view name, double limit) {
  const auto found = tensors.find(name);
  require(found != tensors.end(), "the optimiser's state lacks \"{}\"", name);
  require(found->second.elements() == 1, "\"{}\" in the optimiser's state must be one number, not {}", name,
          found->second.type());
  const double number = found->second.item();
  require(0 <= number && number < limit, "\"{}\" in the optimiser's state cannot be {}", name, number);
  return number;
}

int64_t count_in(const TensorMap& tensors, std::string_view name) {
  return static_cast<int64_t>(number_in(tensors, name, 0x1p53));
}

}  // namespace

void ParameterState::check_suits(const std::string& name, const Tensor& tensor) const {
  require(!parameter.defined() || (parameter.data() == tensor.data() && parameter.type() == tensor.type()),
          "this optimiser has trained another tensor called \"{}\"; give each model an optimiser of its own", name);
  for (const auto& [role, state] : states) {
    require(state.shape() == tensor.shape() && state.dtype() == compute_type(tensor.dtype()),
            "the optimiser's state is another model's: \"{}\" is {}, but its {} is {}", name, tensor.type(), role,
            state.type());
  }
}

TensorMap to_tensors(const StateDict& state_dict, std::string_view rule) {
  TensorMap tensors{{fmt::format("rule:{}", rule), Tensor::from<int64_t>({1}, {1})},
                    {"loss_scale", Tensor::from({1}, {state_dict.loss_scale})}};
  for (const auto& [name, counter] : counters) tensors.emplace(name, Tensor::from({1}, {state_dict.*counter}));
  for (const auto& [name, parameter] : state_dict.parameters) {
    tensors["steps:" + name] = Tensor::from({1}, {parameter.steps});
    for (const auto& [role, state] : parameter.states) tensors[fmt::format("{}:{}", role, name)] = copy_on_cpu(state);
  }
  return tensors;
}

StateDict state_dict_from(const TensorMap& tensors, std::string_view rule) {
  constexpr std::string_view marker = "rule:";
  const auto marked = tensors.lower_bound(marker);
  require(marked != tensors.end() && marked->first.starts_with(marker), "these tensors are not an optimiser's state");
  const std::string saved_rule = marked->first.substr(marker.size());
  require(saved_rule == rule, "the state is that of {}, and cannot be restored into {}", saved_rule, rule);

  StateDict state_dict{.loss_scale = number_in(tensors, "loss_scale", INFINITY)};
  for (const auto& [name, counter] : counters) state_dict.*counter = count_in(tensors, name);
  for (const auto& [key, tensor] : tensors) {
    const size_t colon = key.find(':');
    if (colon == std::string::npos || key == marked->first) continue;
    const std::string name = key.substr(colon + 1);
    ParameterState& parameter = state_dict.parameters[name];
    parameter.steps = count_in(tensors, "steps:" + name);
    if (!key.starts_with("steps:")) parameter.states[key.substr(0, colon)] = copy_on_cpu(tensor);
  }
  return state_dict;
}

}  // namespace symgraph

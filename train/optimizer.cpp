#include "symgraph/train/optimizer.hpp"

#include <cmath>

#include "symgraph/engine/fail.hpp"
#include "symgraph/ops/elementwise.hpp"
#include "symgraph/train/updater.hpp"

namespace symgraph {
namespace {

void check_not_negative(std::string_view name, double value) {
  require(std::isfinite(value) && value >= 0, "an optimiser's {} must be finite and at least 0, not {}", name, value);
}

void check_fraction(std::string_view name, double value) {
  require(0 <= value && value < 1, "an optimiser's {} must be at least 0 and below 1, not {}", name, value);
}

Symbol decayed_gradient(ParameterUpdate& update) {
  if (!update.has("weight_decay")) return update.gradient();
  return update.gradient() + update.times("weight_decay", update.weight());
}

Symbol sgd_rule(ParameterUpdate& update) {
  Symbol direction = decayed_gradient(update);
  if (update.has("momentum")) {
    const Symbol velocity = update.state("velocity");
    direction = update.store(velocity, update.times("momentum", velocity) + direction);
  }
  return update.weight() - update.times("learning_rate", direction);
}

Symbol adam_rule(ParameterUpdate& update) {
  const auto moving_average = [&](const std::string& name, const Symbol& value) {
    const Symbol old = update.state(name);
    return update.store(old, old + update.times(name + "_rate", value - old));
  };
  const Symbol gradient = decayed_gradient(update);
  const Symbol mean = moving_average("mean", gradient);
  const Symbol mean_square = moving_average("mean_square", square(gradient));
  return update.weight() -
         update.times("step_size", mean / broadcast_add(sqrt(mean_square), update.setting("epsilon")));
}

void take_step(Sgd& sgd, Executor& net, const TensorMap* inputs) {
  auto& [learning_rate, momentum, weight_decay, state] = sgd;
  check_not_negative("learning_rate", learning_rate);
  check_fraction("momentum", momentum);
  check_not_negative("weight_decay", weight_decay);
  Settings settings{{"learning_rate", learning_rate}};
  if (momentum != 0) settings["momentum"] = momentum;
  if (weight_decay != 0) settings["weight_decay"] = weight_decay;
  updater_of(state).step(net, inputs, sgd_rule, settings);
}

void take_step(Adam& adam, Executor& net, const TensorMap* inputs) {
  auto& [learning_rate, beta1, beta2, epsilon, weight_decay, state] = adam;
  check_not_negative("learning_rate", learning_rate);
  check_fraction("beta1", beta1);
  check_fraction("beta2", beta2);
  check_not_negative("epsilon", epsilon);
  check_not_negative("weight_decay", weight_decay);
  Updater& updater = updater_of(state);
  // Both bias corrections are the same for every element, so they go into the step size and epsilon.
  const auto step = static_cast<double>(updater.steps() + 1);
  const double root_correction = std::sqrt(1 - std::pow(beta2, step));
  Settings settings{{"step_size", learning_rate * root_correction / (1 - std::pow(beta1, step))},
                    {"epsilon", epsilon * root_correction},
                    {"mean_rate", 1 - beta1},
                    {"mean_square_rate", 1 - beta2}};
  if (weight_decay != 0) settings["weight_decay"] = weight_decay;
  updater.step(net, inputs, adam_rule, settings);
}

}  // namespace

OptimizerState::OptimizerState() = default;
OptimizerState::OptimizerState(OptimizerState&&) noexcept = default;
OptimizerState& OptimizerState::operator=(OptimizerState&&) noexcept = default;
OptimizerState::~OptimizerState() = default;

Updater& updater_of(OptimizerState& state) {
  if (!state.updater_) state.updater_ = std::make_unique<Updater>();
  return *state.updater_;
}

void Sgd::step(Executor& net) { take_step(*this, net, nullptr); }

std::vector<Tensor> Sgd::step(Executor& net, const TensorMap& inputs) {
  take_step(*this, net, &inputs);
  return net.outputs();
}

void Adam::step(Executor& net) { take_step(*this, net, nullptr); }

std::vector<Tensor> Adam::step(Executor& net, const TensorMap& inputs) {
  take_step(*this, net, &inputs);
  return net.outputs();
}

}  // namespace symgraph

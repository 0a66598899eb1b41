#include "symgraph/executor/gradient_check.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <random>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/executor/executor.hpp"

namespace symgraph {
namespace {

/// The weighted sum of a graph's outputs, as a function of its parameters.
class Objective {
 public:
  Objective(const Symbol& graph, BindOptions options, uint64_t seed) : net_(bind(graph, std::move(options))) {
    for (const std::string& name : graph.list_auxiliary_states())
      states_.emplace(name, net_.parameters().at(name).clone());
    std::mt19937_64 random(seed);
    for (const Tensor& output : net_.forward({}, Mode::training)) {
      const Tensor& weights = weights_.emplace_back(Tensor::zeros(output.shape(), DType::float64));
      if (!is_floating(output.dtype())) continue;
      std::ranges::generate(weights.mutable_values<double>(),
                            [&] { return std::uniform_real_distribution(0.5, 1.5)(random); });
    }
    net_.backward(weights_);
  }

  const Executor& net() const { return net_; }

  double value() const {
    for (const auto& [name, state] : states_) net_.parameters().at(name).copy_from(state);
    // A new executor is at its first step, and so draws the masks that the gradients were taken with.
    Executor net = net_.share();
    net.reseed(net_.seed());
    const std::vector<Tensor> outputs = net.forward({}, Mode::training);
    double total = 0;
    for (size_t i = 0; i < outputs.size(); ++i) {
      const std::vector<double> values = outputs[i].to_vector<double>();
      require(outputs[i].shape() == weights_[i].shape(), "the shape of output {} changes with the perturbation", i);
      total = std::inner_product(values.begin(), values.end(), weights_[i].values<double>().begin(), total);
    }
    return total;
  }

  double central_difference(const Tensor& argument, int64_t element, double step) const {
    const double original = argument.values<double>()[element];
    const double delta = step * std::max(1.0, std::abs(original));
    const auto value_at = [&](double x) {
      argument.mutable_values<double>()[element] = x;
      return value();
    };
    const double above = value_at(original + delta);
    const double below = value_at(original - delta);
    argument.mutable_values<double>()[element] = original;
    return (above - below) / (2 * delta);
  }

 private:
  Executor net_;
  TensorMap states_;
  std::vector<Tensor> weights_;
};

BindOptions options_for(const Symbol& graph, const TensorMap& values, const GradientCheckOptions& check) {
  BindOptions options{.seed = check.seed};
  for (const auto& [name, value] : values) {
    options.parameters.emplace(name,
                               value.to(cpu()).to(is_floating(value.dtype()) ? DType::float64 : value.dtype()).clone());
  }
  for (const std::string& name : check.arguments.empty() ? graph.list_arguments() : check.arguments) {
    require(values.contains(name), "there is no value for \"{}\"", name);
    if (!check.arguments.empty() || is_floating(values.at(name).dtype()))
      options.gradients.emplace(name, GradientRequest::write);
  }
  return options;
}

}  // namespace

GradientCheck check_gradients(const Symbol& graph, const TensorMap& values, const GradientCheckOptions& options) {
  require(options.step > 0 && options.samples > 0, "a gradient check needs a positive step and number of samples");
  const Objective objective(graph, options_for(graph, values, options), options.seed);
  GradientCheck worst;
  for (const auto& [name, gradient] : objective.net().gradients()) {
    const int64_t samples = std::min(options.samples, gradient.elements());
    for (int64_t sample = 0; sample < samples; ++sample) {
      GradientCheck check{.argument = name, .element = sample * gradient.elements() / samples};
      check.analytic = gradient.values<double>()[check.element];
      check.numeric = objective.central_difference(objective.net().parameters().at(name), check.element, options.step);
      check.error =
          std::abs(check.analytic - check.numeric) / std::max({1.0, std::abs(check.analytic), std::abs(check.numeric)});
      if (std::isnan(check.error)) check.error = std::numeric_limits<double>::infinity();
      if (check.error >= worst.error) worst = std::move(check);
    }
  }
  return worst;
}

}  // namespace symgraph

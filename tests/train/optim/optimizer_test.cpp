#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "tests/train/optim/fed_gradients.hpp"

namespace symgraph {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;

constexpr int steps = 50;

/// Runs the optimiser, whose settings `schedule(step)` changes, and a plain loop of `rule(step, element, weight)`.
template <class Optimizer, class Schedule, class Rule>
void check_follows(Optimizer& optimizer, DType dtype, const Schedule& schedule, const Rule& rule) {
  const Tensor weight = Tensor::full({3, 7}, 0.5, dtype);
  const bool whole = GENERATE(false, true);
  Executor net = fed_gradients(weight);
  std::vector<double> expected(weight.elements(), 0.5);
  for (int step = 1; step <= steps; ++step) {
    schedule(step);
    std::vector<double> gradient;
    for (int64_t i = 0; i < weight.elements(); ++i) {
      gradient.push_back(gradient_at(step, i));
      rule(step, i, expected[i]);
    }
    feed(net, optimizer, Tensor::from(weight.shape(), gradient), whole);
  }
  const std::vector<double> actual = weight.to_vector<double>();
  for (size_t i = 0; i < actual.size(); ++i) {
    CHECK_THAT(actual[i], WithinAbs(expected[i], dtype == DType::float64 ? 1e-12 : 1e-5));
  }
}

TEST_CASE("SGD follows its rule while its settings change", "[train]") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  Sgd sgd{.momentum = GENERATE(0.0, 0.9), .nesterov = GENERATE(false, true)};
  std::map<int64_t, double> velocity;
  const auto schedule = [&](int step) {
    sgd.learning_rate = 0.1 / step;
    sgd.weight_decay = step > steps / 2 ? 0.05 : 0;
  };
  check_follows(sgd, dtype, schedule, [&](int step, int64_t i, double& weight) {
    const double gradient = gradient_at(step, i) + sgd.weight_decay * weight;
    velocity[i] = sgd.momentum * velocity[i] + gradient;
    weight -= sgd.learning_rate * (sgd.nesterov ? gradient + sgd.momentum * velocity[i] : velocity[i]);
  });
}

TEST_CASE("Adam follows its rule while its rate changes", "[train]") {
  const DType dtype = GENERATE(DType::float32, DType::float64);
  Adam adam{.beta1 = 0.8, .epsilon = 0.01, .weight_decay = GENERATE(0.0, 0.1)};
  std::map<int64_t, double> mean;
  std::map<int64_t, double> mean_square;
  const auto schedule = [&](int step) { adam.learning_rate = 0.05 / std::sqrt(step); };
  check_follows(adam, dtype, schedule, [&](int step, int64_t i, double& weight) {
    const double gradient = gradient_at(step, i) + adam.weight_decay * weight;
    mean[i] = 0.8 * mean[i] + 0.2 * gradient;
    mean_square[i] = 0.999 * mean_square[i] + 0.001 * gradient * gradient;
    const double root = std::sqrt(mean_square[i] / (1 - std::pow(0.999, step)));
    weight -= adam.learning_rate * mean[i] / (1 - std::pow(0.8, step)) / (root + 0.01);
  });
}

TEST_CASE("AdamW decays apart from the gradient, at the scheduled rate", "[train]") {
  AdamW adamw{.learning_rate = 0.05, .weight_decay = GENERATE(0.0, 0.3), .tuning = {.schedule = StepDecay{20, 0.5}}};
  std::map<int64_t, double> mean;
  std::map<int64_t, double> mean_square;
  const auto rule = [&](int step, int64_t i, double& weight) {
    const double rate = step <= 20 ? 0.05 : (step <= 40 ? 0.025 : 0.0125);
    const double gradient = gradient_at(step, i);
    mean[i] = 0.9 * mean[i] + 0.1 * gradient;
    mean_square[i] = 0.999 * mean_square[i] + 0.001 * gradient * gradient;
    weight *= 1 - rate * adamw.weight_decay;
    weight -=
        rate * mean[i] / (1 - std::pow(0.9, step)) / (std::sqrt(mean_square[i] / (1 - std::pow(0.999, step))) + 1e-8);
  };
  check_follows(adamw, GENERATE(DType::float32, DType::float64), [](int) {}, rule);
}

TEST_CASE("RMSProp follows its rule", "[train]") {
  RmsProp rmsprop{.alpha = 0.9, .momentum = GENERATE(0.0, 0.5), .weight_decay = 0.1, .centered = GENERATE(false, true)};
  std::map<int64_t, double> mean;
  std::map<int64_t, double> mean_square;
  std::map<int64_t, double> velocity;
  const auto rule = [&](int step, int64_t i, double& weight) {
    const double gradient = gradient_at(step, i) + 0.1 * weight;
    if (rmsprop.centered) mean[i] = 0.9 * mean[i] + 0.1 * gradient;
    mean_square[i] = 0.9 * mean_square[i] + 0.1 * gradient * gradient;
    velocity[i] = rmsprop.momentum * velocity[i] + gradient / (std::sqrt(mean_square[i] - mean[i] * mean[i]) + 1e-8);
    weight -= 0.01 * velocity[i];
  };
  check_follows(rmsprop, GENERATE(DType::float32, DType::float64), [](int) {}, rule);
}

/// A run through every kind of state: it is interrupted within an accumulation, after the loss scale has changed.
template <class Optimizer>
void check_resumes(const std::function<Optimizer()>& make) {
  const auto train = [](Optimizer& optimizer, const Tensor& weight, int first, int last) {
    optimizer.tuning = {.schedule = CosineDecay{20}, .accumulation = 3, .loss_scaling = LossScaling{4, 2}};
    Executor net = fed_gradients(weight);
    for (int step = first; step < last; ++step)
      feed(net, optimizer, Tensor::from({2}, {gradient_at(step, 0), gradient_at(step, 1)}), true);
  };
  const Tensor weight = Tensor::full({2}, 0.5, DType::float16);
  Optimizer uninterrupted = make();
  train(uninterrupted, weight, 0, 11);
  const TensorMap saved = uninterrupted.state.tensors();
  const Tensor resumed_weight = weight.clone();
  train(uninterrupted, weight, 11, 30);

  Optimizer resumed = make();
  resumed.state.restore(saved);
  CHECK(resumed.state.steps() == 3);
  train(resumed, resumed_weight, 11, 30);
  CHECK(resumed_weight.to_vector<double>() == weight.to_vector<double>());
  const TensorMap state = resumed.state.tensors();
  for (const auto& [name, tensor] : uninterrupted.state.tensors()) {
    CAPTURE(name);
    CHECK(state.at(name).template to_vector<double>() == tensor.template to_vector<double>());
  }
}

TEST_CASE("A restored optimiser goes on bit for bit", "[train]") {
  check_resumes<Sgd>([] { return Sgd{.momentum = 0.9}; });
  check_resumes<AdamW>([] { return AdamW{}; });
  check_resumes<RmsProp>([] { return RmsProp{.momentum = 0.5, .centered = true}; });
}

TEST_CASE("The state of another rule or model is refused", "[train]") {
  Executor net = fed_gradients(Tensor::full({2}, 1));
  Adam adam;
  feed(net, adam, Tensor::full({2}, 1));
  TensorMap saved = adam.state.tensors();
  CHECK_THROWS_WITH(Sgd().state.restore(saved), ContainsSubstring("that of adam"));
  CHECK_THROWS_WITH(adam.state.restore(net.parameters()), ContainsSubstring("not an optimiser's state"));

  Adam other;
  other.state.restore(saved);
  Executor wider = fed_gradients(Tensor::full({3}, 1));
  CHECK_THROWS_WITH(feed(wider, other, Tensor::full({3}, 1)), ContainsSubstring("another model's"));
  Executor renamed = symgraph::bind(relu(variable("v")), {.parameters = {{"v", Tensor::full({2}, 1)}}, .train = true});
  CHECK_THROWS_WITH(other.step(renamed, {}), ContainsSubstring("another model's"));

  saved["mean:w"] = Tensor::zeros({3});
  CHECK_THROWS_WITH(adam.state.restore(saved), ContainsSubstring("another model's"));
  saved["steps"].fill(-1);
  CHECK_THROWS_WITH(adam.state.restore(saved), ContainsSubstring("cannot be -1"));
  CHECK(adam.state.steps() == 1);
}

TEST_CASE("Scalar and half-precision parameters are updated", "[train]") {
  const Shape shape = GENERATE(Shape(), Shape{1});
  const Tensor weight = Tensor::full(shape, 1, GENERATE(DType::float16, DType::bfloat16, DType::float32));
  Executor net = fed_gradients(weight);
  // The gradient's square is too small for float16, and Adam's first step is its rate whatever the gradient.
  Adam adam{.learning_rate = 0.25, .epsilon = 0};
  feed(net, adam, Tensor::full(shape, 1e-4));
  CHECK_THAT(weight.item(), WithinAbs(0.75, 1e-6));
}

TEST_CASE("Momentum carries over between executors that share parameters", "[train]") {
  const Tensor weight = Tensor::full({1}, 0);
  Executor first = fed_gradients(weight);
  Executor second = first.share();
  Sgd sgd{.learning_rate = 1, .momentum = 0.5};
  feed(first, sgd, Tensor::full({1}, 4));
  feed(second, sgd, Tensor::full({1}, 1));
  Sgd moved = std::move(sgd);
  feed(first, moved, Tensor::full({1}, 0));
  CHECK(weight.item() == -(4 + 3 + 1.5));

  Executor stranger = fed_gradients(Tensor::full({1}, 0));
  CHECK_THROWS_WITH(feed(stranger, moved, Tensor::full({1}, 1)), ContainsSubstring("an optimiser of its own"));
}

TEST_CASE("Only parameters that have gradients are updated, and the graph sees the update", "[train]") {
  Executor net =
      symgraph::bind(fully_connected(variable("x"), {.num_hidden = 1}, "fc"),
                     {.inputs = {{"x", {1, 1}}},
                      .parameters = {{"fc_weight", Tensor::full({1, 1}, 3)}, {"fc_bias", Tensor::full({1}, 10)}},
                      .train = true,
                      .gradients = {{"fc_bias", GradientRequest::null}, {"x", GradientRequest::write}}});
  const Tensor x = Tensor::full({1, 1}, 2);
  CHECK(net.forward({{"x", x}}, Mode::inference)[0].item() == 3 * 2 + 10);
  Sgd sgd{.learning_rate = 0.5};
  feed(net, sgd, x);
  CHECK(net.forward({{"x", x}}, Mode::inference)[0].item() == 2 * 2 + 10);
}

TEST_CASE("An optimiser refuses misuse", "[train]") {
  const Tensor weight = Tensor::full({1}, 1);
  Executor net = fed_gradients(weight);
  CHECK_THROWS_WITH(Sgd().step(net), ContainsSubstring("call backward"));
  CHECK_THROWS_WITH(Sgd{.learning_rate = NAN}.step(net), ContainsSubstring("learning_rate"));
  CHECK_THROWS_WITH(Sgd{.tuning = {.accumulation = 0}}.step(net), ContainsSubstring("accumulation"));
  CHECK_THROWS_WITH(Sgd{.tuning = {.only = {"v*"}}}.step(net), ContainsSubstring("matches no parameter"));
  CHECK_THROWS_WITH((Sgd{.tuning = {.parameters = {{"w", 0}}}}.step(net)), ContainsSubstring("nothing to train"));
  CHECK_THROWS_WITH(Adam{.beta2 = 1}.step(net), ContainsSubstring("beta2"));
  Executor frozen = symgraph::bind(relu(variable("w")), {.parameters = {{"w", weight}}});
  CHECK_THROWS_WITH(Sgd().step(frozen), ContainsSubstring(".train = true"));
  CHECK(weight.item() == 1);
}

}  // namespace
}  // namespace symgraph

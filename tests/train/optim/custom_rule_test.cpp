#include <catch2/generators/catch_generators.hpp>

#include "tests/support/check.hpp"
#include "tests/support/temporary_folder.hpp"
#include "tests/train/optim/fed_gradients.hpp"

namespace testing::custom_rule {
namespace {

using sg::Checkpoint, sg::CustomOptimizer, sg::DType, sg::Executor, sg::gradient_at, sg::LaunchProfile, sg::Symbol,
    sg::Tensor, sg::Update;

/// A moving average of the gradient, over the root of the step, with decoupled decay.
CustomOptimizer smoothed() {
  return {.rule =
              [](const Update& u) {
                const Symbol old = u.state("smooth");
                const Symbol smooth = u.store(old, u.setting("beta") * old + (1 - u.setting("beta")) * u.gradient());
                return u.weight() - u.learning_rate() * (smooth / sqrt(u.step()) + u.weight_decay() * u.weight());
              },
          .learning_rate = 0.1,
          .weight_decay = 0.01,
          .settings = {{"beta", 0.9}},
          .tuning = {.average = 0.8}};
}

TEST_CASE("A rule of the user's follows its settings, and the average follows the weight", "[optimizer]") {
  const bool whole = GENERATE(false, true);
  const Tensor weight = Tensor::full({2}, 0.5, DType::float64);
  Executor net = fed_gradients(weight);
  CustomOptimizer optimizer = smoothed();
  double expected = 0.5;
  double average = 0.5;
  double smooth = 0;
  for (int step = 1; step <= 10; ++step) {
    const double beta = optimizer.settings["beta"] = step < 5 ? 0.9 : 0.5;
    feed(net, optimizer, Tensor::full({2}, gradient_at(step, 0), DType::float64), whole);
    smooth = beta * smooth + (1 - beta) * gradient_at(step, 0);
    expected -= 0.1 * (smooth / std::sqrt(step) + 0.01 * expected);
    average = 0.8 * average + 0.2 * expected;
  }
  CHECK(std::abs(weight.values<double>()[1] - expected) < 1e-12);
  CHECK(std::abs(optimizer.state.averaged(net).at("w").values<double>()[1] - average) < 1e-12);
}

TEST_CASE("Such a rule is one launch with its gradient, and resumes from a checkpoint", "[optimizer]") {
  const symgraph::testing::TemporaryFolder folder;
  const auto train = [&](int steps, const std::string& file) {
    Executor net = fed_gradients(Tensor::full({64}, 0.5));
    CustomOptimizer optimizer = smoothed();
    Checkpoint checkpoint(folder / file);
    checkpoint.track("net", net);
    checkpoint.track("optimizer", optimizer);
    checkpoint.restore();
    while (optimizer.state.steps() < steps) {
      const Tensor gradient = Tensor::full({64}, gradient_at(static_cast<int>(optimizer.state.steps()), 0));
      const std::vector<LaunchProfile> launches = net.profile([&] { feed(net, optimizer, gradient, true); });
      CHECK(std::ranges::count_if(launches,
                                  [](const LaunchProfile& each) { return each.backward && each.bytes > 256; }) == 1);
    }
    checkpoint.save();
    return values(optimizer.state.averaged(net).at("w"));
  };
  train(2, "stopped.npz");
  CHECK(train(4, "stopped.npz") == train(4, "whole.npz"));
}

TEST_CASE("A rule's mistakes are named", "[optimizer]") {
  const auto step_with = [](std::function<Symbol(const Update&)> rule) {
    Executor net = fed_gradients(Tensor::full({2}, 1));
    CustomOptimizer optimizer{.rule = std::move(rule), .settings = {{"beta", 1}}};
    feed(net, optimizer, Tensor::full({2}, 1));
  };
  CHECK_REFUSES("did you mean \"beta\"", step_with([](const Update& u) { return u.setting("betta"); }));
  CHECK_REFUSES("cannot be called \"weight\"", step_with([](const Update& u) { return u.state("weight"); }));
  CHECK_REFUSES("only into what state() gave",
                step_with([](const Update& u) { return u.store(u.weight(), u.weight()); }));
  CHECK_REFUSES("must return the new value of \"w\"", step_with([](const Update&) { return Symbol(); }));
  CHECK_REFUSES("needs a rule", step_with(nullptr));
}

}  // namespace
}  // namespace testing::custom_rule

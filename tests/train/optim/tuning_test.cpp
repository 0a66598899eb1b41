#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>

#include "tests/train/optim/fed_gradients.hpp"

namespace symgraph {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;

Tensor one(double value, DType dtype = DType::float32) { return Tensor::full({1}, value, dtype); }

double value_of(const Executor& net, const std::string& name) { return net.parameters().at(name).item(); }

TEST_CASE("Schedules give their factors", "[train]") {
  const Schedule schedule = WarmUp{.steps = 4, .then = CosineDecay{.steps = 6, .floor = 0.2}};
  const std::map<int64_t, double> expected{{0, 0.25}, {3, 1}, {4, 1}, {6, 0.8}, {7, 0.6}, {10, 0.2}, {99, 0.2}};
  for (const auto& [step, factor] : expected) CHECK_THAT(schedule(step), WithinAbs(factor, 1e-12));
  CHECK(WarmUp{2}(5) == 1);
  CHECK(StepDecay{3, 0.5}(2) == 1);
  CHECK(StepDecay{3, 0.5}(6) == 0.25);
  CHECK_THROWS_WITH(StepDecay{}(0), ContainsSubstring("every"));
  CHECK_THROWS_WITH(CosineDecay{}(0), ContainsSubstring("steps"));
}

TEST_CASE("Clipping shrinks all gradients by their common norm", "[train]") {
  const bool whole = GENERATE(false, true);
  Executor net =
      symgraph::bind(group({variable("a") * variable("x"), variable("b") * variable("y")}),
                     {.inputs = {{"x", Shape()}, {"y", {4}}},
                      .parameters = {{"a", Tensor::full({}, 0, DType::float64)}, {"b", Tensor::full({4}, 0)}},
                      .train = true});
  Sgd sgd{.learning_rate = 1, .tuning = {.clip_norm = 1}};
  if (GENERATE(false, true)) sgd.tuning.loss_scaling = LossScaling{};
  const TensorMap inputs{{"x", Tensor::full({}, 3)}, {"y", Tensor::full({4}, 2)}};
  take_step(net, sgd, inputs, whole);
  CHECK(sgd.state.gradient_norm() == 5);
  CHECK_THAT(value_of(net, "a"), WithinAbs(-0.6, 1e-6));
  CHECK_THAT(net.parameters().at("b").to_vector<double>()[3], WithinAbs(-0.4, 1e-6));
  sgd.tuning.clip_norm = 6;
  take_step(net, sgd, inputs, whole);
  CHECK_THAT(value_of(net, "a"), WithinAbs(-3.6, 1e-6));
}

TEST_CASE("Accumulation updates once, from the mean of the scaled gradients", "[train]") {
  const bool whole = GENERATE(false, true);
  Executor net = fed_gradients(one(0));
  Sgd sgd{.learning_rate = 1, .momentum = 0.5, .tuning = {.accumulation = 4}};
  std::vector<double> weights;
  for (int step = 1; step <= 8; ++step) {
    sgd.tuning.gradient_scale = step == 2 ? 3 : 1;
    feed(net, sgd, one(step), whole);
    weights.push_back(value_of(net, "w"));
  }
  CHECK(weights == std::vector{0., 0., 0., -3.5, -3.5, -3.5, -3.5, -3.5 - (1.75 + 6.5)});
  CHECK(sgd.state.steps() == 2);
}

TEST_CASE("Factors of the graph and of the tuning multiply", "[train]") {
  const Symbol graph = variable("a_weight").with_attribute("lr_mult", "2") +
                       variable("a_bias").with_attribute("wd_mult", "0.5") + variable("b_bias") +
                       variable("c").with_attribute("lr_mult", "0.0") + variable("d");
  TensorMap parameters;
  for (const std::string& name : graph.list_arguments()) parameters[name] = one(8);
  Executor net = symgraph::bind(from_json(to_json(graph)), {.parameters = parameters, .train = true});
  Sgd sgd{.learning_rate = 0.5,
          .weight_decay = 0.25,
          .tuning = {.only = {"*_*", "c"}, .parameters = {{"a*", 0.5}, {.pattern = "b*s", .decay = 0}}}};
  take_step(net, sgd, {}, GENERATE(false, true));
  const std::map<std::string, double> expected{
      {"a_weight", 8 - 0.5 * 3}, {"a_bias", 8 - 0.25 * 2}, {"b_bias", 8 - 0.5}, {"c", 8}, {"d", 8}};
  for (const auto& [name, value] : expected) CHECK(value_of(net, name) == value);

  Executor bad =
      symgraph::bind(relu(variable("d").with_attribute("lr_mult", "fast")), {.parameters = parameters, .train = true});
  CHECK_THROWS_WITH(Sgd().step(bad, {}), ContainsSubstring("lr_mult of \"d\""));
}

TEST_CASE("New numbers need no new plan, and state survives a new input shape", "[train]") {
  int plans = 0;
  const auto count = [&](std::string_view pass, const std::string&) { plans += pass == "lower" ? 1 : 0; };
  Executor net = symgraph::bind(broadcast_mul(variable("x"), variable("w")),
                                {.inputs = {{"x", {1}}}, .parameters = {{"w", one(0)}}, .train = true, .trace = count});
  Sgd sgd{.learning_rate = 1, .momentum = 0.5};
  sgd.step(net, {{"x", one(4)}});
  sgd.step(net, {{"x", Tensor::full({3}, 1)}});
  CHECK(value_of(net, "w") == -(4 + 5));

  const int before = plans;
  sgd.learning_rate = 2;
  sgd.tuning = {.gradient_scale = 0.5, .parameters = {{"w", 4}}};
  sgd.step(net, {{"x", one(1)}});
  CHECK(value_of(net, "w") == -(4 + 5 + 8 * 3));
  CHECK(plans == before);
}

TEST_CASE("Graphs share parameters, each of which counts its own steps", "[train]") {
  const TensorMap parameters{{"shared", one(0)}, {"a", one(0)}, {"b", one(0)}};
  Executor first = symgraph::bind(variable("shared") + variable("a"), {.parameters = parameters, .train = true});
  Executor second = symgraph::bind(variable("shared") + variable("b"), {.parameters = parameters, .train = true});
  // Under a steady gradient, Adam moves by its rate only if the bias correction has the right count.
  Adam adam{.learning_rate = 1};
  for (Executor* net : {&first, &first, &second, &first, &second}) adam.step(*net, {});
  CHECK_THAT(value_of(first, "shared"), WithinAbs(-5, 1e-5));
  CHECK_THAT(value_of(first, "a"), WithinAbs(-3, 1e-5));
  CHECK_THAT(value_of(second, "b"), WithinAbs(-2, 1e-5));

  adam.tuning.accumulation = 2;
  adam.step(first, {});
  CHECK_THROWS_WITH(adam.step(second, {}), ContainsSubstring("the same parameters"));
}

TEST_CASE("A master copy gathers updates that are too small for a half type", "[train]") {
  const bool whole = GENERATE(false, true);
  const Tensor weight = one(1, GENERATE(DType::float16, DType::bfloat16));
  Executor net = fed_gradients(weight);
  Sgd sgd{.learning_rate = 0x1p-13};
  for (int step = 0; step < 64; ++step) feed(net, sgd, one(1), whole);
  CHECK(weight.item() == 1 - 0x1p-7);
  weight.fill(3);
  feed(net, sgd, one(0x1p13), whole);
  CHECK(weight.item() == 2);
}

TEST_CASE("Loss scaling keeps gradients that float16 would lose", "[train]") {
  const auto trained = [](std::optional<LossScaling> scaling) {
    const Symbol loss = cast(variable("w") * 0x1p-14, DType::float32) * 0x1p-14;
    Executor net = symgraph::bind(loss, {.parameters = {{"w", one(1, DType::float16)}}, .train = true});
    Sgd{.learning_rate = 0x1p27, .tuning = {.loss_scaling = scaling}}.step(net, {});
    return value_of(net, "w");
  };
  CHECK(trained(std::nullopt) == 1);
  CHECK(trained(LossScaling{}) == 0.5);
}

TEST_CASE("Loss scaling skips an update that overflows, and grows again", "[train]") {
  const bool whole = GENERATE(false, true);
  Executor net = fed_gradients(one(0, DType::float16));
  Sgd sgd{.learning_rate = 1, .momentum = 0.5, .tuning = {.accumulation = 2, .loss_scaling = LossScaling{1024, 2}}};
  const auto update = [&](double first, double second) {
    feed(net, sgd, one(first), whole);
    feed(net, sgd, one(second), whole);
    return std::pair(value_of(net, "w"), sgd.state.loss_scale());
  };
  CHECK(update(100, 1) == std::pair(0., 512.));
  CHECK(update(1, NAN) == std::pair(0., 256.));
  CHECK(sgd.state.steps() == 0);
  CHECK(update(100, 28) == std::pair(-64., 256.));
  CHECK(update(1, 3) == std::pair(-98., 512.));

  net.forward({{"x", one(1)}});
  net.backward();
  CHECK_THROWS_WITH(sgd.step(net), ContainsSubstring("optimiser's backward"));
}

}  // namespace
}  // namespace symgraph

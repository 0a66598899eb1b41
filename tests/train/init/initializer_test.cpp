#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <symgraph/symgraph.hpp>

namespace symgraph {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;
using Catch::Matchers::WithinRel;

std::vector<double> values_of(const Executor& net, const std::string& name) {
  return net.parameters().at(name).to_vector<double>();
}

double moment(const std::vector<double>& values, int power) {
  double sum = 0;
  for (const double value : values) sum += std::pow(value, power);
  return sum / static_cast<double>(values.size());
}

/// The weight of a convolution whose fans are 20 * 9 in and 100 * 9 out.
std::vector<double> convolution_weight(const Xavier& xavier, const std::string& name = "conv") {
  const Symbol graph = convolution(variable("x"), {.kernel = {3, 3}, .num_filter = 100}, name);
  Executor net = symgraph::bind(graph, {.inputs = {{"x", {1, 20, 3, 3}}}});
  initialize(net, xavier);
  return values_of(net, name + "_weight");
}

TEST_CASE("bilinear UpSampling starts by interpolating", "[train]") {
  const Symbol graph = upsampling(variable("x"), {.scale = 2, .sample_type = UpSamplingType::bilinear}, "up");
  Executor net = symgraph::bind(graph, {.inputs = {{"x", {1, 1, 2, 2}}}});
  initialize(net);
  std::vector<double> sixteenths = values_of(net, "up_weight");
  for (double& value : sixteenths) value *= 16;
  CHECK(sixteenths == std::vector<double>{1, 3, 3, 1, 3, 9, 9, 3, 3, 9, 9, 3, 1, 3, 3, 1});
}

TEST_CASE("Xavier draws at the scale of the fans", "[train]") {
  const std::vector<double> uniform = convolution_weight({});
  const double bound = std::sqrt(3 / 540.0);
  CHECK_THAT(std::ranges::max(uniform), WithinRel(bound, 0.001));
  CHECK_THAT(std::ranges::min(uniform), WithinRel(-bound, 0.001));
  CHECK_THAT(moment(uniform, 2), WithinRel(bound * bound / 3, 0.03));
  CHECK_THAT(std::ranges::max(convolution_weight({.fan = Xavier::Fan::out})), WithinRel(std::sqrt(3 / 900.0), 0.001));

  const std::vector<double> normal =
      convolution_weight({.distribution = Xavier::Distribution::gaussian, .fan = Xavier::Fan::in, .magnitude = 2});
  const double variance = 2 / 180.0;
  CHECK_THAT(moment(normal, 1), WithinAbs(0, 0.03 * std::sqrt(variance)));
  CHECK_THAT(moment(normal, 2), WithinRel(variance, 0.04));
  CHECK_THAT(moment(normal, 4), WithinRel(3 * variance * variance, 0.1));
  CHECK_THROWS_AS(convolution_weight({.magnitude = -1}), Error);
}

TEST_CASE("A random weight depends on the seed and on its name", "[train]") {
  const bool repeats = convolution_weight({.seed = 7}) == convolution_weight({.seed = 7});
  CHECK(repeats);
  CHECK(convolution_weight({.seed = 7})[0] != convolution_weight({.seed = 7 + (1ULL << 32)})[0]);
  CHECK(convolution_weight({.seed = 7})[0] != convolution_weight({.seed = 7}, "other")[0]);
}

TEST_CASE("Offsets, scales and statistics start at their constants", "[train]") {
  Symbol x = fully_connected(variable("x"), {.num_hidden = 2}, "fc");
  x = leaky_relu(batch_norm(x, {}, "bn"), {.act_type = LeakyType::prelu}, "prelu");
  x = layer_norm({x, variable("learned_0"), variable("learned_1")});
  Executor net = symgraph::bind(x * variable("my_gamma") + variable("my_bias"), {.inputs = {{"x", {1, 3}}}});
  initialize(net);
  const std::map<std::string, double> expected{
      {"fc_bias", 0},        {"bn_gamma", 1},  {"bn_beta", 0},   {"bn_moving_mean", 0}, {"bn_moving_var", 1},
      {"prelu_gamma", 0.25}, {"learned_0", 1}, {"learned_1", 0}, {"my_gamma", 1},       {"my_bias", 0}};
  for (const auto& [name, value] : expected) {
    CAPTURE(name);
    CHECK(values_of(net, name) == std::vector{value, value});
  }
  CHECK(net.forward({{"x", Tensor::full({1, 3}, 1)}})[0].shape() == Shape{1, 2});
}

TEST_CASE("Parameters that have a value keep it unless asked", "[train]") {
  std::vector<float> lent{4};
  const Symbol graph = fully_connected(variable("x"), {.num_hidden = 1}, "fc") * variable("gamma");
  Executor net = symgraph::bind(
      graph, {.inputs = {{"x", {1, 1}}},
              .parameters = {{"fc_bias", Tensor::full({1}, 5)}, {"gamma", Tensor::borrow(lent.data(), {1, 1})}}});
  initialize(net);
  CHECK(values_of(net, "fc_bias")[0] == 5);
  CHECK(lent[0] == 4);
  CHECK(values_of(net, "fc_weight")[0] != 0);
  reinitialize(net);
  CHECK(values_of(net, "fc_bias")[0] == 0);
  CHECK(lent[0] == 1);
  reinitialize(net, Constant{7});
  CHECK(values_of(net, "fc_weight")[0] == 7);
  CHECK(values_of(net, "fc_bias")[0] == 0);
}

/// What a variable with this `__init__` starts at, after a trip through JSON.
std::vector<double> saved(const std::string& init, const Shape& shape) {
  const Symbol graph = relu(variable("my_bias", {.shape = shape}).with_attribute("init", init));
  Executor net = symgraph::bind(from_json(to_json(graph)), {});
  initialize(net);
  return values_of(net, "my_bias");
}

TEST_CASE("A saved __init__ gives the values that it does in MXNet", "[train]") {
  using Values = std::vector<double>;
  CHECK(saved("ones", {2}) == Values{1, 1});
  CHECK(saved(R"(["one", {}])", {1}) == Values{1});
  CHECK(saved(R"(["zero", {}])", {1, 1}) == Values{0});
  CHECK(saved(R"(["Constant", {"value": 0.25}])", {1}) == Values{0.25});
  CHECK(saved(R"(["constant", {"value": [[1, 2], [3, 4]]}])", {2, 2}) == Values{1, 2, 3, 4});
  CHECK(saved(R"(["lstmbias", {"forget_bias": 2.0}])", {8}) == Values{0, 0, 2, 2, 0, 0, 0, 0});
  CHECK(saved(R"(["bilinear", {}])", {1, 1, 3, 3}) ==
        Values{0.0625, 0.1875, 0.1875, 0.1875, 0.5625, 0.5625, 0.1875, 0.5625, 0.5625});

  Values packed(80, 7);
  for (int i = 0; i < 4; ++i) packed.insert(packed.end(), {0, 0, 3, 3, 0, 0, 0, 0});
  CHECK(saved(R"(["fusedrnn", {"init": "[\"constant\", {\"value\": 7}]", "num_hidden": 2, "num_layers": 1,
                               "mode": "lstm", "bidirectional": true, "forget_bias": 3.0}])",
              {112}) == packed);
}

TEST_CASE("A saved __init__ draws at its scale", "[train]") {
  const Shape shape{300, 100};
  CHECK_THAT(std::ranges::max(saved("uniform", shape)), WithinRel(0.07, 0.001));
  CHECK_THAT(moment(saved(R"(["normal", {"sigma": 3}])", shape), 2), WithinRel(9, 0.03));
  CHECK_THAT(moment(saved(R"(["xavier", {"rnd_type": "gaussian", "factor_type": "out", "magnitude": 6}])", shape), 2),
             WithinRel(6 / 300.0, 0.03));
  CHECK_THAT(moment(saved(R"(["msraprelu", {"slope": 0.5}])", shape), 2), WithinRel(2 / 1.25 / 200, 0.03));

  const std::vector<double> wide = saved(R"(["orthogonal", {"scale": 2}])", {3, 5, 1});
  const std::vector<double> tall = saved(R"(["orthogonal", {"scale": 2}])", {5, 3});
  for (int pair = 0; pair < 9; ++pair) {
    double rows = 0;
    double columns = 0;
    for (int k = 0; k < 5; ++k) {
      rows += wide[pair / 3 * 5 + k] * wide[pair % 3 * 5 + k];
      columns += tall[k * 3 + pair / 3] * tall[k * 3 + pair % 3];
    }
    CHECK_THAT(rows, WithinAbs(pair % 4 == 0 ? 4 : 0, 1e-5));
    CHECK_THAT(columns, WithinAbs(pair % 4 == 0 ? 4 : 0, 1e-5));
  }
}

TEST_CASE("A bad __init__ is an error that names the variable", "[train]") {
  const std::map<std::string, std::string> refusals{
      {R"(["mixed", {}])", "unknown \"mixed\""},
      {R"(["normal", {"sigma": "big"}])", "malformed"},
      {"[", "malformed"},
      {"[1]", "must look like"},
      {"lstmbias", "four gates"},
      {R"(["constant", {"value": [1, 2]}])", "2 values"},
      {R"(["fusedrnn", {"num_hidden": 4611686018427387904, "num_layers": 4, "mode": "gru"}])", "does not hold"}};
  for (const auto& [init, message] : refusals) {
    CHECK_THROWS_WITH(saved(init, {3}), ContainsSubstring(message) && ContainsSubstring("\"my_bias\""));
  }
}

TEST_CASE("An initialiser sets the matching parameters, and an RNN's matrices one by one", "[train]") {
  const Symbol graph =
      rnn(fully_connected(variable("x"), {.num_hidden = 1, .flatten = false}, "fc"), {.state_size = 1}, "rnn");
  Executor net = symgraph::bind(graph, {.inputs = {{"x", {2, 1, 1}}}});
  initialize(net, {"fc_b*"}, Constant{5});
  initialize(net);
  CHECK(values_of(net, "fc_bias")[0] == 5);
  initialize(net, {"rnn_*"}, Orthogonal{.scale = 2});
  std::vector<double> sizes = values_of(net, "rnn_parameters");
  for (double& size : sizes) size = std::abs(size);
  CHECK(sizes == std::vector<double>{2, 2, 2, 2, 2, 2, 2, 2, 0, 1, 0, 0, 0, 1, 0, 0});
  CHECK_THROWS_WITH(initialize(net, {"fc_bais"}, Normal{}), ContainsSubstring("did you mean \"fc_bias\""));

  const Rnn deep{.state_size = 3, .num_layers = 2, .bidirectional = true, .projection_size = 2};
  Executor projected = symgraph::bind(rnn(variable("x"), deep, "rnn"), {.inputs = {{"x", {2, 1, 5}}}});
  initialize(projected);
  CHECK(std::ranges::count(values_of(projected, "rnn_parameters"), 1) == 4 * 2 * 3);
}

}  // namespace
}  // namespace symgraph

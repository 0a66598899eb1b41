#include <algorithm>

#include "bench/large_graphs.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

using large::width;
using sg::Tensor;
using Values = std::vector<double>;

constexpr int64_t nodes = 100'000;

struct Results {
  sg::Shape inferred;
  Values output;
  sg::TensorMap gradients;
};

/// Takes a graph from building to destruction on a small stack. Weights are identities, and all else is ones.
Results live_through(large::Graph (*make)(int64_t)) {
  Results results;
  large::on_small_stack([&] {
    const large::Graph built = make(nodes);
    const sg::Symbol graph = sg::from_json(sg::to_json(built.output));
    const sg::ShapeMap shapes{{"data", built.data}};
    results.inferred = sg::infer(graph, {shapes}).outputs[0].shape.value_or(sg::Shape());
    sg::Executor net = sg::bind(graph, {.inputs = shapes, .train = true, .threads = 1});
    const Tensor identity = tensor({width, width}, {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1});
    for (const auto& [name, parameter] : net.parameters())
      parameter.copy_from(name.ends_with("weight") ? identity : Tensor::full(parameter.shape(), 1));
    results.output = values(net.forward({{"data", Tensor::full(built.data, 1)}})[0]);
    net.backward();
    results.gradients = net.gradients();
  });
  return results;
}

TEST_CASE("a chain of 100,000 nodes lives on a small stack", "[scale]") {
  constexpr int64_t layers = nodes / 4;
  const Results results = live_through(large::chain);
  CHECK(results.inferred == sg::Shape{1, width});
  // Each layer adds 1, so layer i is given i + 1.
  CHECK(results.output == Values(width, layers + 1));
  int64_t wrong = 0;
  for (int64_t i = 0; i < layers; ++i) {
    const std::string layer = "layer" + std::to_string(i);
    if (values(results.gradients.at(layer + "_weight")) != Values(width * width, static_cast<double>(i + 1))) ++wrong;
    if (values(results.gradients.at(layer + "_bias")) != Values(width, 1)) ++wrong;
  }
  CHECK(wrong == 0);
}

TEST_CASE("a fan of 100,000 nodes lives on a small stack", "[scale]") {
  constexpr int64_t branches = nodes / 3;
  const Results results = live_through(large::fan);
  CHECK(results.inferred == sg::Shape{branches + 1, width});
  Values want((branches + 1) * width, 1);
  std::fill_n(want.begin(), width, branches);
  CHECK(std::ranges::equal(results.output, want));
  const auto counts_twice = [](const auto& gradient) { return values(gradient.second) == Values(width, 2); };
  CHECK(std::ranges::count_if(results.gradients, counts_twice) == branches);
}

TEST_CASE("an unrolled RNN of 100,000 nodes lives on a small stack", "[scale]") {
  constexpr int64_t steps = nodes / 4;
  const Results results = live_through(large::unrolled_rnn);
  CHECK(results.inferred == sg::Shape{steps, width});
  // The state after step t, from 1, is t, and it reaches the outputs from t on.
  Values want;
  double of_input_weight = 0;
  double of_state_weight = 0;
  for (int64_t t = 1; t <= steps; ++t) {
    want.insert(want.end(), width, static_cast<double>(t));
    of_input_weight += static_cast<double>(steps - t + 1);
    of_state_weight += static_cast<double>((steps - t + 1) * (t - 1));
  }
  CHECK(std::ranges::equal(results.output, want));
  // 25,000 roundings of float32 can add up to 25,000 / 2^24.
  constexpr double rounding = 1.5e-3;
  CHECK(difference(results.gradients.at("input_weight"), Tensor::full({width, width}, of_input_weight)) < rounding);
  CHECK(difference(results.gradients.at("state_weight"), Tensor::full({width, width}, of_state_weight)) < rounding);
}

TEST_CASE("a long chain on parameters alone is precomputed, and follows each of them", "[scale]") {
  constexpr int64_t layers = 5'000;
  const large::Graph chain = large::chain(4 * layers);
  sg::Executor net = sg::bind(chain.output, {.parameters = {{"data", Tensor::zeros(chain.data)}}, .threads = 1});
  for (const auto& [name, parameter] : net.parameters()) parameter.fill(name.ends_with("weight") ? 1.0 / width : 1);
  CHECK(values(net.forward()[0]) == Values(width, layers + 1));
  net.parameters().at("layer0_bias").fill(8);
  CHECK(values(net.forward()[0]) == Values(width, layers + 8));
}

TEST_CASE("thousands of custom gradients may each use a value from within their layer", "[scale]") {
  constexpr int layers = 4'000;
  const sg::Symbol data = sg::variable("data");
  sg::Symbol x = data;
  for (int i = 0; i < layers; ++i) {
    const sg::Symbol inner = x + 1;
    x = sg::custom_gradient(sg::relu(inner), {x}, [&](const sg::Symbol& dy) { return std::vector{dy + inner}; });
  }
  CHECK(evaluate(sg::grad(x, {data}), {{"data", tensor({1}, {0})}})[0].item() == 1 + layers * (layers + 1) / 2.0);
}

TEST_CASE("a tensor of more than 2^31 elements", "[.huge]") {
  constexpr int64_t columns = (int64_t{1} << 31) + 3;  // Unsigned 32 bits wrap too.
  const sg::Symbol x = sg::variable("x");
  const Tensor huge = Tensor::full({2, columns}, 1, sg::DType::uint8);
  huge.reshape({2 * columns}).slice(2 * columns - 1, 2 * columns).fill(7);
  const auto run = [&](const sg::Symbol& graph, sg::TensorMap inputs = {}) {
    inputs.emplace("x", huge);
    sg::BindOptions options;
    for (const auto& [name, input] : inputs) {
      options.inputs[name] = input.shape();
      options.dtypes[name] = input.dtype();
    }
    return sg::bind(graph, options).forward(inputs)[0];
  };
  {
    const Tensor doubled = run(x + x);
    CHECK(doubled.values<uint8_t>().back() == 14);
    CHECK(std::ranges::count(doubled.values<uint8_t>(), 2) == 2 * columns - 1);
  }
  const sg::Symbol wide = sg::cast(x, sg::DType::float64);
  CHECK(run(sg::sum(wide)).item() == 2 * columns + 6);
  CHECK(values(run(sg::max(x, {.axis = {1}}))) == Values{1, 7});
  CHECK(values(run(sg::slice(x, {.begin = {1, columns - 2}, .end = {2, columns}}))) == Values{1, 7});
  const Tensor places = Tensor::from<int64_t>({3}, {0, 2 * columns - 1, 2 * columns - 2});
  const sg::Symbol flat = sg::reshape(x, {.shape = {2 * columns}});
  CHECK(values(run(sg::take(flat, sg::variable("places")), {{"places", places}})) == Values{1, 7, 1});
}

}  // namespace
}  // namespace testing

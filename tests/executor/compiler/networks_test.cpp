// The passes that need layers of some size: epilogues, rematerialisation, chains and the whole step.

#include <algorithm>
#include <cmath>
#include <random>

#include "tests/support/check.hpp"

namespace testing {
namespace {

using In = const sg::Symbol&;

/// Layers that keep the shape (batch, 32, height, width). With `smooth`, rounding cannot flip a gradient.
sg::Symbol random_network(std::mt19937& generator, bool smooth) {
  const auto convolve = [](In x, int64_t size, int64_t filters = 32, int64_t groups = 1) {
    return sg::convolution(x, {.kernel = {size, size},
                               .num_filter = filters,
                               .pad = {size / 2, size / 2},
                               .num_group = groups,
                               .no_bias = size == 1});
  };
  const auto activate = [&](In x) {
    if (smooth) return generator() % 2 == 0 ? sg::softsign(x) : sg::square(sg::relu(x)) * 0.25;
    switch (generator() % 4) {
      case 0: return sg::relu(x);
      case 1: return sg::clip(x, -0.5, 1);
      case 2: return sg::leaky_relu(x, {.slope = 0.1});
      default: return sg::leaky_relu(x, {.act_type = sg::LeakyType::prelu});
    }
  };
  const auto normalize = [](In x) { return sg::batch_norm(x, {.eps = 0.1}); };
  const std::vector<std::function<sg::Symbol(In, In)>> layers{
      [&](In x, In) { return activate(normalize(convolve(x, 1))); },
      [&](In x, In) { return activate(normalize(convolve(x, 3, 32, 32))); },
      [&](In x, In) { return activate(convolve(x, 3)); },
      [&](In x, In y) { return activate(normalize(convolve(x, 5)) + y); },
      [&](In x, In y) { return convolve(activate(normalize(x)), 1) + y; },
      [&](In x, In y) { return sg::concat({activate(convolve(x, 1, 12)), activate(convolve(y, 3, 20))}); },
      [&](In x, In) { return convolve(sg::split(x, {.num_outputs = 2})[1], 1); },
      [&](In x, In y) { return sg::broadcast_mul(x, sg::sigmoid(sg::mean(y, {.axis = {2, 3}, .keepdims = true}))); },
      [&](In x, In) { return sg::dropout(sg::softmax(x, {.axis = 1}) * 8, {.p = 0.1}); },
      [&](In x, In) {
        return sg::pooling(x, {.kernel = {3, 3},
                               .pool_type = smooth ? sg::PoolType::avg : sg::PoolType::max,
                               .stride = {1, 1},
                               .pad = {1, 1}});
      },
  };
  std::vector pool{convolve(sg::variable("data"), 3)};
  while (pool.size() < 8) {
    const sg::Symbol other = pool[generator() % pool.size()];
    pool.push_back(layers[generator() % layers.size()](pool.back(), other));
  }
  return sg::group({sg::fully_connected(pool.back(), {.num_hidden = 10}), pool[generator() % pool.size()]});
}

sg::Executor initialized(const sg::Symbol& graph, const sg::Shape& data, sg::BindOptions options) {
  options.inputs = {{"data", data}};
  sg::Executor net = sg::bind(graph, std::move(options));
  sg::initialize(net);
  restart_random();
  for (const auto& [name, parameter] : net.parameters()) {
    if (parameter.shape().rank() == 1)
      parameter.copy_from(random(parameter.shape(), name.ends_with("_var") ? 0.5 : -1, 1));
  }
  return net;
}

int64_t count_launches(sg::Executor& net, const sg::TensorMap& inputs, std::string_view kernel) {
  return std::ranges::count_if(net.profile([&] { net.forward(inputs); }),
                               [&](const sg::LaunchProfile& launch) { return launch.kernel.starts_with(kernel); });
}

/// All of them as one, since some gradients, such as that of a bias before BatchNorm, are nothing but rounding.
sg::Tensor joined(const sg::TensorMap& tensors) {
  std::vector<double> all;
  for (const auto& [name, tensor] : tensors) std::ranges::copy(values(tensor), std::back_inserter(all));
  return tensor({std::ssize(all)}, all);
}

TEST_CASE("optimised plans agree with plain ones on random networks", "[passes]") {
  int64_t chains = 0;
  for (unsigned seed = 0; seed < 40; ++seed) {
    INFO("seed " << seed);
    std::mt19937 generator(seed);
    const bool train = seed % 4 != 0;
    const sg::Symbol graph = random_network(generator, train);
    const sg::Shape shape{2 + seed % 5, 3, 13 + seed % 3, 18};
    sg::Executor plain = initialized(graph, shape, {.train = train, .passes = sg::Passes::none()});
    sg::Executor optimised = initialized(
        graph, shape, {.train = train, .threads = 1 + static_cast<int>(seed % 3), .recompute = seed % 4 == 1});
    const sg::TensorMap inputs{{"data", random(shape)}};
    plain.forward(inputs);
    chains += count_launches(optimised, inputs, "chain");
    for (size_t i = 0; i < graph.size(); ++i) CHECK(relative_error(optimised.outputs()[i], plain.outputs()[i]) < 1e-5);
    if (!train) continue;
    const std::vector heads{random(plain.outputs()[0].shape()), random(plain.outputs()[1].shape())};
    plain.backward(heads);
    optimised.backward(heads);
    CHECK(relative_error(joined(optimised.gradients()), joined(plain.gradients())) < 1e-5);
    CHECK(relative_error(joined(optimised.parameters()), joined(plain.parameters())) < 1e-6);
  }
  CHECK(chains > 40);
}

TEST_CASE("BatchNorm, a residual and an activation run inside the convolution, and keep a NaN", "[passes]") {
  const sg::Symbol stem = sg::convolution(sg::variable("data"), {.kernel = {1, 1}, .num_filter = 32});
  for (const int64_t groups : {1, 32}) {
    const sg::Symbol inner =
        sg::convolution(stem, {.kernel = {3, 3}, .num_filter = 32, .pad = {1, 1}, .num_group = groups});
    const sg::Symbol block = sg::clip(sg::batch_norm(inner) + stem, 0, 6);
    const sg::Shape shape{1, 1, 16, 16};
    sg::Executor net = initialized(sg::sum(sg::convolution(block, {.kernel = {1, 1}, .num_filter = 1})), shape,
                                   {.passes = {.chain = false}});
    const sg::Tensor image = random(shape, -1, 1, sg::DType::float32);
    image.mutable_values<float>()[100] = NAN;
    net.forward({{"data", image}});
    CHECK(count_launches(net, {{"data", image}}, "map") == 0);
    CHECK(std::isnan(net.outputs()[0].item()));
  }
}

TEST_CASE("training keeps one value for each convolution, BatchNorm and relu", "[passes]") {
  constexpr size_t layers = 20;
  sg::Symbol x = sg::variable("data");
  for (size_t i = 0; i < layers; ++i)
    x = sg::relu(sg::batch_norm(sg::convolution(x, {.kernel = {1, 1}, .num_filter = 16})));
  const sg::Shape shape{16, 16, 32, 32};
  const size_t value_bytes = shape.elements() * sizeof(float);
  const auto values_kept = [&](sg::Passes passes) {
    return sg::bind(x, {.inputs = {{"data", shape}}, .train = true, .threads = 2, .passes = passes}).arena_bytes() /
           value_bytes;
  };
  CHECK(values_kept({}) <= layers + 5);
  CHECK(values_kept({.rematerialize = false}) >= 2 * layers - 1);
  const sg::Executor frugal =
      sg::bind(x, {.inputs = {{"data", shape}}, .train = true, .threads = 2, .recompute = true});
  CHECK(frugal.arena_bytes() / value_bytes <= layers * 2 / 3);
}

TEST_CASE("a recomputed value may be read through two views", "[passes]") {
  constexpr int64_t size = 20'000;
  const sg::Symbol halves = sg::split(sg::variable("x") * 2 + 1, {.num_outputs = 2, .axis = 0});
  const sg::Tensor x = random({2, size});
  sg::Executor net = sg::bind(halves[0] * sg::variable("s") * halves[1],
                              {.parameters = {{"x", x}, {"s", random({1, size})}}, .train = true});
  net.forward();
  net.backward();
  const Array data = Array::of(x);
  const Array expected =
      generate({1, size}, [&](const Index& i) { return (2 * data.at({0, i[1]}) + 1) * (2 * data.at({1, i[1]}) + 1); });
  CHECK(difference(Array::of(net.gradients().at("s")), expected) < 1e-12);
}

TEST_CASE("a whole step reads one tensor under two names before it updates it", "[passes]") {
  const sg::Tensor first = tensor({1, 1}, {2});
  const sg::Tensor tied = tensor({1, 1}, {3});
  sg::Executor net = sg::bind(sg::dot(sg::dot(sg::variable("a"), sg::variable("b")), sg::variable("c")),
                              {.parameters = {{"a", first}, {"b", tied}, {"c", tied}}, .train = true});
  sg::Sgd{.learning_rate = 1}.step(net, {});
  CHECK(first.item() == 2 - 3 * 3);
}

TEST_CASE("a whole step gives the parameters that forward, backward and update give", "[passes]") {
  const auto compare = [](unsigned seed, auto whole_optimizer, auto apart_optimizer) {
    INFO("seed " << seed);
    std::mt19937 generator(seed);
    const sg::Symbol graph = sg::mean(sg::square(random_network(generator, true)[0]));
    const sg::Shape shape{4, 3, 14, 18};
    sg::Executor whole = initialized(graph, shape, {.train = true, .recompute = seed % 2 == 0});
    sg::Executor apart = initialized(graph, shape, {.train = true});
    const sg::Tensor start = joined(apart.parameters());
    for (int step = 0; step < 3; ++step) {
      const sg::TensorMap inputs{{"data", random({4 - step, 3, 14, 18})}};
      whole_optimizer.learning_rate = apart_optimizer.learning_rate = 1e-4 * (step + 1);
      const sg::Tensor loss = whole_optimizer.step(whole, inputs)[0];
      CHECK(relative_error(loss, apart.forward(inputs)[0]) < 1e-5);
      apart.backward();
      apart_optimizer.step(apart);
    }
    CHECK(relative_error(joined(whole.parameters()), joined(apart.parameters())) < 1e-6);
    CHECK(relative_error(joined(whole.parameters()), start) > 1e-4);
  };
  for (unsigned seed = 0; seed < 6; ++seed) {
    compare(seed, sg::Sgd{.momentum = 0.9, .weight_decay = 0.1}, sg::Sgd{.momentum = 0.9, .weight_decay = 0.1});
    compare(seed, sg::Adam{.epsilon = 1e-2}, sg::Adam{.epsilon = 1e-2});
  }
}

}  // namespace
}  // namespace testing

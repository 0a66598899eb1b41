#include <pthread.h>

#include <random>

#include "tests/support/check.hpp"

namespace testing {
namespace {

using In = const sg::Symbol&;

/// Operators on values of one shape, chosen at random, with much sharing.
sg::Symbol random_expression(std::mt19937& generator) {
  std::vector pool{sg::variable("a"), sg::variable("b")};
  const auto pick = [&] { return pool[pool.size() - 1 - generator() % std::min<size_t>(pool.size(), 5)]; };
  const auto axis = [&] { return static_cast<int64_t>(generator() % 4); };
  const std::vector<std::function<sg::Symbol(const sg::Symbol&, const sg::Symbol&)>> operators{
      [](In x, In y) { return x + y; },
      [](In x, In y) { return x * sg::sigmoid(y); },
      [](In x, In) { return sg::tanh(x); },
      [](In x, In) { return sg::transpose(x, {0, 3, 2, 1}); },
      [](In x, In) { return sg::reshape(x, {.shape = {0, -1, 5, 0}}); },
      [](In x, In) { return sg::dropout(x, {.p = 0.2}); },
      [](In x, In) { return sg::batch_norm(x, {.eps = 0.1}); },
      [](In x, In) { return sg::layer_norm(x, {.eps = 0.1}); },
      [](In x, In) { return sg::convolution(x, {.kernel = {3, 1}, .num_filter = 6, .pad = {1, 0}}) * 0.2; },
      [&](In x, In) { return sg::softmax(x, {.axis = axis()}); },
      [&](In x, In y) { return sg::broadcast_sub(x, sg::mean(y, {.axis = {axis()}, .keepdims = true})); },
      [&](In x, In y) {
        return sg::broadcast_mul(
            x, sg::mean(sg::square(sg::tanh(y)), {.axis = {axis()}, .keepdims = true, .exclude = true}));
      },
      [](In x, In y) {
        return sg::concat({sg::split(x, {.num_outputs = 2})[1], sg::tanh(sg::split(y, {.num_outputs = 2})[0])});
      },
  };
  while (pool.size() < 24) {
    const sg::Symbol x = pick();
    const sg::Symbol y = pick();
    pool.push_back(operators[generator() % operators.size()](x, y));
  }
  return sg::group({pool.back() + pool[0] * pool[1], pick(), pick()});
}

TEST_CASE("optimised plans agree with plain ones on random graphs", "[passes]") {
  for (unsigned seed = 0; seed < 150; ++seed) {
    INFO("seed " << seed);
    std::mt19937 generator(seed);
    const sg::Symbol graph = random_expression(generator);
    const sg::Shape shape{4, 6, 5, 6};
    sg::BindOptions options{.inputs = {{"a", shape}}, .train = true, .passes = sg::Passes::none()};
    options.gradients = {{"a", sg::GradientRequest::add}};
    options.parameters = {{"b", sg::Tensor::zeros(shape)}};
    sg::Executor plain = sg::bind(graph, options);
    options.passes = {};
    options.parameters = {{"b", sg::Tensor::zeros(shape)}};
    sg::Executor optimised = sg::bind(graph, options);
    for (const auto& [name, parameter] : plain.parameters()) {
      parameter.copy_from(random(parameter.shape(), name.ends_with("_var") ? 0.5 : -1, 1));
      optimised.parameters().at(name).copy_from(parameter);
    }
    for (const sg::Mode mode : {sg::Mode::inference, sg::Mode::training, sg::Mode::training, sg::Mode::inference}) {
      const sg::TensorMap inputs{{"a", random(shape)}};
      for (sg::Executor* net : {&plain, &optimised}) {
        net->forward(inputs, mode);
        if (mode == sg::Mode::training) net->backward();
      }
      for (size_t i = 0; i < graph.size(); ++i) CHECK(difference(optimised.outputs()[i], plain.outputs()[i]) < 1e-4);
    }
    for (const auto& [name, gradient] : plain.gradients())
      CHECK(difference(optimised.gradients().at(name), gradient) < 1e-3);
  }
}

TEST_CASE("a chain of element-wise operators is one launch that stores no intermediate value", "[passes]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol graph = sg::sum(sg::relu(sg::exp(x) * 2 - x) * sg::exp(x));
  const sg::TensorMap inputs{{"x", sg::Tensor::zeros({1'000'000})}};
  sg::Executor net = sg::bind(graph, {.inputs = {{"x", {1'000'000}}}, .threads = 2});
  CHECK(net.profile([&] { net.forward(inputs); }).size() == 1);
  CHECK(net.outputs()[0].item() == 2'000'000);
  CHECK(net.arena_bytes() < 100'000);
}

TEST_CASE("memory is reused along a chain of products", "[passes]") {
  sg::Symbol x = sg::variable("x");
  for (int layer = 0; layer < 20; ++layer) x = sg::relu(sg::fully_connected(x, {.num_hidden = 16}));
  const size_t value_bytes = size_t{100'000} * 16 * 4;
  CHECK(sg::bind(x, {.inputs = {{"x", {100'000, 16}}}, .threads = 1, .passes = {.chain = false}}).arena_bytes() <
        3 * value_bytes);
  CHECK(
      sg::bind(x, {.inputs = {{"x", {100'000, 16}}}, .passes = {.fuse = false, .reuse_memory = false, .chain = false}})
          .arena_bytes() > 30 * value_bytes);
  CHECK(sg::bind(x, {.inputs = {{"x", {100'000, 16}}}, .threads = 2}).arena_bytes() < value_bytes / 4);
}

TEST_CASE("the graph can be printed after each pass", "[passes]") {
  std::vector<std::string> passes;
  const auto note = [&](std::string_view pass, const std::string& text) {
    passes.emplace_back(text.empty() ? "" : pass);
  };
  sg::bind(sg::exp(sg::variable("w")), {.parameters = {{"w", random({2})}}, .train = true, .trace = note});
  CHECK(passes == std::vector<std::string>{"infer", "differentiate", "expand", "simplify", "lower", "fuse",
                                           "rematerialize", "absorb", "chain"});
}

TEST_CASE("nothing recurses over a graph", "[passes]") {
  const auto work = [](void* result) -> void* {
    sg::Symbol chain = sg::variable("x");
    for (int i = 0; i < 20'000; ++i) chain = chain + 1;
    sg::Executor net =
        sg::bind(sg::from_json(sg::to_json(chain)), {.parameters = {{"x", tensor({}, {0})}}, .train = true});
    const double output = net.forward()[0].item();
    net.backward();
    *static_cast<double*>(result) = output + net.gradients().at("x").item();
    return nullptr;
  };
  pthread_attr_t small_stack;
  pthread_attr_init(&small_stack);
  pthread_attr_setstacksize(&small_stack, size_t{256} << 10);
  pthread_t thread{};
  double result = 0;
  REQUIRE(pthread_create(&thread, &small_stack, work, &result) == 0);
  pthread_join(thread, nullptr);
  pthread_attr_destroy(&small_stack);
  CHECK(result == 20'001);
}

}  // namespace
}  // namespace testing

#include <algorithm>
#include <thread>

#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using sg::Mode;
using sg::Tensor;
using Values = std::vector<double>;

Tensor image(const sg::Shape& shape) { return random(shape, -1, 1, DType::float32); }

sg::Executor small_cnn(sg::BindOptions options = {}) {
  sg::Symbol x = sg::convolution(sg::variable("data"), {.kernel = {3, 3}, .num_filter = 16, .pad = {1, 1}}, "conv");
  x = sg::pooling(sg::relu(sg::batch_norm(x, {}, "bn")), {.pool_type = sg::PoolType::avg, .global_pool = true});
  options.inputs = {{"data", {2, 3, 8, 8}}};
  sg::Executor net =
      sg::bind(sg::softmax_output(sg::fully_connected(x, {.num_hidden = 3}, "fc"), {}, "softmax"), options);
  restart_random();
  for (const auto& [name, parameter] : net.parameters()) parameter.copy_from(random(parameter.shape(), 0.1, 0.5));
  return net;
}

int launches_of(sg::Executor& net, const sg::TensorMap& inputs, const std::string& kernel) {
  return static_cast<int>(
      std::ranges::count_if(net.profile([&] { net.forward(inputs); }),
                            [&](const sg::LaunchProfile& launch) { return launch.kernel.starts_with(kernel); }));
}

TEST_CASE("the caller's memory is read and written in place", "[executor]") {
  std::array<float, 3> input{1, 2, 3};
  std::array<float, 3> output{};
  sg::Executor net = sg::bind(sg::variable("x") * 2 + 1, {.inputs = {{"x", {3}}}});
  net.write_output_to(0, Tensor::borrow(output.data(), {3}));
  const sg::TensorMap inputs{{"x", Tensor::borrow(input.data(), {3})}};
  CHECK(net.profile([&] { net.forward(inputs); }).size() == 1);
  CHECK(output == std::array<float, 3>{3, 5, 7});
  CHECK(net.outputs()[0].data() == output.data());
  CHECK_REFUSES("was to be written to float32[3]", net.forward({{"x", Tensor::zeros({4})}}));
}

TEST_CASE("an output may be written over its input", "[executor]") {
  const Tensor memory = tensor({2, 2}, {1, 2, 3, 4}, DType::float32);
  sg::Executor net = sg::bind(sg::transpose(sg::variable("x")), {.inputs = {{"x", {2, 2}}}});
  net.write_output_to(0, memory);
  net.forward({{"x", memory}});
  CHECK(values(memory) == Values{1, 3, 2, 4});
}

TEST_CASE("an output that the caller holds is never overwritten", "[executor]") {
  sg::Executor net = sg::bind(sg::variable("x") + 1, {.inputs = {{"x", {}}}});
  std::vector chain{Tensor::zeros({})};
  for (int i = 0; i < 4; ++i) chain.push_back(net.forward({{"x", chain.back()}})[0]);
  for (int i = 0; i <= 4; ++i) CHECK(chain[i].item() == i);
}

TEST_CASE("a steady step reuses every tensor", "[executor]") {
  sg::Executor net = small_cnn({.train = true});
  const sg::TensorMap batch{{"data", image({2, 3, 8, 8})}, {"softmax_label", tensor({2}, {0, 2}, DType::int64)}};
  for (uint64_t step = 1; step <= 3; ++step) {
    net.forward(batch);
    net.backward();
    // A new tensor would start counting its writes again.
    CHECK(net.outputs()[0].version() == step);
    CHECK(net.gradients().at("conv_weight").version() == step);
  }
}

TEST_CASE("new input shapes run on the same weights, packed once", "[executor]") {
  sg::Executor net = small_cnn();
  const Tensor batch = image({5, 3, 8, 8});
  CHECK(launches_of(net, {{"data", batch.slice(0, 2)}}, "pack") > 0);
  CHECK(launches_of(net, {{"data", batch.slice(2, 4)}}, "pack") == 0);
  const Tensor two = net.outputs()[0];
  const auto launches = net.profile([&] { net.forward({{"data", batch}}); });
  CHECK(std::ranges::none_of(
      launches, [](const auto& launch) { return launch.node == "conv" && launch.kernel.starts_with("pack"); }));
  CHECK(difference(net.outputs()[0].slice(2, 4), two) < 1e-6);
  CHECK(net.forward({{"data", image({1, 3, 20, 11})}})[0].shape() == sg::Shape{1, 3});
  CHECK(net.forward({{"data", image({0, 3, 8, 8})}})[0].shape() == sg::Shape{0, 3});
}

TEST_CASE("writing a weight refreshes its packed copy, even unseen", "[executor][fault]") {
  float lent = 2;
  const Tensor owned = Tensor::full({1, 1, 1}, 3);
  const auto layer = [](const sg::Symbol& x, const char* name) {
    return sg::convolution(x, {.kernel = {1}, .num_filter = 1, .no_bias = true}, name);
  };
  sg::Executor net = sg::bind(layer(layer(sg::variable("x"), "a"), "b"),
                              {.inputs = {{"x", {1, 1, 1}}},
                               .parameters = {{"a_weight", owned}, {"b_weight", Tensor::borrow(&lent, {1, 1, 1})}}});
  const sg::TensorMap one{{"x", Tensor::full({1, 1, 1}, 1)}};
  CHECK(net.forward(one)[0].item() == 6);
  owned.fill(5);
  lent = 7;
  CHECK(net.forward(one)[0].item() == 35);
}

TEST_CASE("convolutions run on oneDNN's optimised kernels", "[executor]") {
  sg::Executor net = small_cnn({.train = true, .gradients = {{"data", sg::GradientRequest::write}}});
  int convolutions = 0;
  for (const sg::LaunchProfile& launch : net.profile([&] {
         net.forward({{"data", image({2, 3, 8, 8})}, {"softmax_label", Tensor::zeros({2})}});
         net.backward();
       })) {
    if (!launch.kernel.starts_with("convolution")) continue;
    ++convolutions;
    CHECK(launch.kernel.find("ref") == std::string::npos);
  }
  CHECK(convolutions == 3);
}

TEST_CASE("moving statistics change once per training forward, for each use in turn", "[executor][fault]") {
  const Tensor mean = Tensor::zeros({1});
  const Tensor variance = Tensor::full({1}, 1);
  const sg::Symbol first = sg::batch_norm(sg::variable("x"), {.momentum = 0.5}, "bn");
  std::vector<sg::Symbol> inputs = first.inputs();
  inputs[0] = inputs[0] * 2;
  sg::Executor net = sg::bind(sg::group({first, sg::batch_norm(inputs, {.momentum = 0.5})}),
                              {.parameters = {{"x", tensor({2, 1}, {2, 6}, DType::float32)},
                                              {"bn_gamma", variance.clone()},
                                              {"bn_beta", mean.clone()},
                                              {"bn_moving_mean", mean},
                                              {"bn_moving_var", variance}},
                               .train = true});
  net.forward({}, Mode::inference);
  CHECK(mean.item() == 0);
  net.forward();
  net.backward();
  CHECK(mean.item() == (0 + 4) * 0.25 + 8 * 0.5);
  CHECK(variance.item() == (1 + 4) * 0.25 + 16 * 0.5);
}

TEST_CASE("assignments all see the old values, and so does the gradient", "[executor]") {
  const sg::Symbol a = sg::variable("a");
  const sg::Symbol b = sg::variable("b");
  const sg::TensorMap state{{"a", tensor({1}, {1})}, {"b", tensor({1}, {2})}, {"w", tensor({1}, {0})}};
  sg::Executor net = sg::bind(sg::group({sg::assign(a, b), sg::assign(b, a + b), sg::variable("w") * a}),
                              {.parameters = state, .train = true});
  net.forward();
  net.backward();
  CHECK(Values{state.at("a").item(), state.at("b").item(), net.gradients().at("w").item()} == Values{2, 3, 1});
}

TEST_CASE("dropout masks depend on the seed, the node and the training step alone", "[executor][fault]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol graph =
      sg::group({sg::dropout(x, {.p = 0.25}), sg::dropout(x, {.p = 0.25, .axes = {1}}), sg::dropout(x, {.p = 0.25})});
  const auto bind = [&](uint64_t seed, int threads) {
    return sg::bind(
        graph, {.parameters = {{"x", Tensor::full({1000, 100}, 3)}}, .train = true, .threads = threads, .seed = seed});
  };
  sg::Executor net = bind(1, 1);
  const std::vector<Tensor> first = net.forward();
  const Values kept = values(first[0]);
  CHECK(std::ranges::count(kept, 0) + std::ranges::count(kept, 4) == 100'000);
  CHECK(std::abs(std::ranges::count(kept, 0) - 25'000) < 600);
  CHECK(values(first[1].slice(7, 8)) == Values(100, values(first[1])[700]));
  CHECK(kept != values(first[2]));

  net.backward({{}, Tensor::zeros({1000, 100}), Tensor::zeros({1000, 100})});
  CHECK(difference(Array::of(net.gradients().at("x")), map(Array::of(first[0]), [](double y) { return y / 3; })) <
        1e-6);
  CHECK(values(net.forward()[0]) != kept);
  CHECK(values(bind(2, 1).forward()[0]) != kept);
  sg::Executor again = bind(1, 2);
  again.forward({}, Mode::inference);
  CHECK(values(again.forward()[0]) == kept);
}

TEST_CASE("shapes that only the data knows feed further operators and gradients", "[executor]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol places = sg::cast(sg::argwhere(sg::relu(x)), DType::float32);
  const sg::Symbol scores = sg::fully_connected(places, {.num_hidden = 1, .no_bias = true}, "fc");
  const sg::Symbol graph =
      sg::group({sg::broadcast_mul(scores, sg::sum(sg::relu(x))), sg::argwhere(sg::greater(scores, 5))});
  sg::Executor net = sg::bind(graph, {.inputs = {{"x", {2, 2}}},
                                      .parameters = {{"fc_weight", tensor({1, 2}, {10, 1}, DType::float32)}},
                                      .train = true,
                                      .gradients = {{"x", sg::GradientRequest::write}}});
  for (int repeat = 0; repeat < 2; ++repeat) {
    std::vector<Tensor> outputs = net.forward({{"x", tensor({2, 2}, {-1, 1, 1, 1})}});
    CHECK(values(outputs[0]) == Values{3, 30, 33});
    CHECK(values(outputs[1]) == Values{1, 0, 2, 0});
    net.backward();
    CHECK(values(net.gradients().at("fc_weight")) == Values{6, 6});
    CHECK(values(net.gradients().at("x")) == Values{0, 22, 22, 22});

    outputs = net.forward({{"x", Tensor::zeros({2, 2})}});
    CHECK(outputs[0].shape() == sg::Shape{0, 1});
    net.backward();
    CHECK(values(net.gradients().at("fc_weight")) == Values{0, 0});
  }
}

TEST_CASE("threads serve one model through executors of their own", "[executor]") {
  sg::Executor net = small_cnn({.threads = 1});
  const Tensor batch = image({4, 3, 8, 8});
  std::vector<Tensor> results(4);
  {
    std::vector<std::jthread> threads;
    threads.reserve(4);
    for (int i = 0; i < 4; ++i)
      threads.emplace_back([&, i] { results[i] = net.share().forward({{"data", batch.slice(0, i + 1)}})[0]; });
  }
  for (int i = 0; i < 4; ++i) CHECK(values(results[i]) == values(net.forward({{"data", batch.slice(0, i + 1)}})[0]));
}

TEST_CASE("mistakes are refused, and the executor stays usable", "[executor][fault]") {
  sg::Executor net = small_cnn({.train = true});
  const Tensor data = image({2, 3, 8, 8});
  const sg::TensorMap batch{{"data", data}, {"softmax_label", Tensor::zeros({2})}};
  CHECK_REFUSES("must follow a forward pass in training mode", net.backward());
  CHECK_REFUSES("the input \"data\" is missing", net.forward());
  CHECK_REFUSES("did you mean \"data\"", net.forward({{"dat", data}}));
  CHECK_REFUSES("bound as a parameter", net.forward({{"fc_bias", data}}));
  CHECK_REFUSES("shape conflict at \"conv\"", net.forward({{"data", image({2, 4, 8, 8})}}));
  net.forward({{"data", data}});
  CHECK_REFUSES("the input \"softmax_label\" is missing", net.backward());
  net.forward(batch, Mode::inference);
  CHECK_REFUSES("must follow a forward pass in training mode", net.backward());
  net.forward(batch);
  net.backward();
  CHECK_REFUSES("can do so once", net.backward());

  const sg::ShapeMap inputs{{"x", {1}}};
  CHECK_REFUSES("\"w\" has no value",
                sg::bind(sg::variable("x") * sg::variable("w"), {inputs}).forward({{"x", Tensor::zeros({1})}}));
  CHECK_REFUSES("two different variables have one name", sg::bind(sg::variable("x") + sg::variable("x"), {inputs}));
  CHECK_REFUSES("thread count", sg::bind(sg::variable("x"), {.inputs = inputs, .threads = -1}));
}

}  // namespace
}  // namespace testing

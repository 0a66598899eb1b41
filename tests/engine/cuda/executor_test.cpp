#include <algorithm>
#include <thread>

#include "tests/engine/cuda/twins.hpp"
#include "tests/io/onnx/model_file.hpp"

namespace testing {
namespace {

using sg::DType;

TEST_CASE("GPU errors can be caught, and leave the device usable", "[gpu]") {
  need_gpu();
  CHECK_REFUSES("out of memory", sg::Tensor::zeros({int64_t{1} << 42}, DType::uint8, sg::gpu()));
  CHECK(values(tensor({2}, {1, 2}).to(sg::gpu())) == std::vector<double>{1, 2});
}

TEST_CASE("GPU refusals name the first bad node, and reach only their own executor", "[gpu]") {
  need_gpu();
  const auto loss = [x = sg::variable("x")](const std::string& name) {
    return sg::cross_entropy(x, sg::variable(name + "_label"), {}, name);
  };
  const sg::BindOptions options{.inputs = {{"x", {1, 2}}}, .device = sg::gpu()};
  const sg::Symbol graph = sg::group({loss("first"), loss("second")});
  sg::Executor net = sg::bind(graph, options);
  sg::Executor other = sg::bind(graph, options);
  const auto inputs = [](double first, double second) {
    return sg::TensorMap{{"x", sg::Tensor::zeros({1, 2})},
                         {"first_label", tensor({1}, {first})},
                         {"second_label", tensor({1}, {second})}};
  };
  for (int step = 0; step < 3; ++step) {
    CHECK_REFUSES("first", net.forward(inputs(2, 2)));
    CHECK(std::abs(other.forward(inputs(0, 1))[1].item() - std::log(2)) < 1e-6);
    CHECK_REFUSES("second", net.forward(inputs(0, 2)));
    CHECK(std::abs(net.forward(inputs(0, 1))[0].item() - std::log(2)) < 1e-6);
  }
}

TEST_CASE("GPU executors read and write slices at any offset", "[gpu][memcheck]") {
  need_gpu();
  const sg::Symbol graph = sg::fully_connected(sg::variable("x"), {.num_hidden = 4, .no_bias = true}, "fc");
  const sg::Tensor start = random({64}, -1, 1, DType::float32);
  const auto trained = [&](sg::Device device) {
    const sg::Tensor all = start.to(device).clone();
    const auto part = [&](int64_t first, const sg::Shape& shape) {
      return all.slice(first, first + shape.elements()).reshape(shape);
    };
    sg::Executor net = sg::bind(
        graph,
        {.inputs = {{"x", {2, 4}}}, .parameters = {{"fc_weight", part(1, {4, 4})}}, .train = true, .device = device});
    net.write_gradient_to("fc_weight", part(18, {4, 4}));
    net.write_output_to(0, part(35, {2, 4}));
    sg::Sgd sgd{.learning_rate = 0.5};
    for (int step = 0; step < 4; ++step) {
      net.forward({{"x", part(45, {2, 4})}});
      net.backward();
      sgd.step(net);
    }
    return all;
  };
  CHECK(difference(trained(sg::gpu()), trained(sg::cpu())) < 1e-5);
}

TEST_CASE("GPU recomputation agrees with the CPU, also through functors", "[gpu]") {
  need_gpu();
  sg::Symbol y = sg::variable("x");
  for (int layer = 0; layer < 9; ++layer)
    y = sg::tanh(sg::cumsum(sg::fully_connected(y, {.num_hidden = 32}), {.axis = 1}) * 0.2);
  sg::BindOptions options = training({{"x", {256, 32}}});
  const size_t whole_arena = Twins(y, options).gpu.arena_bytes();
  options.recompute = true;
  Twins twins(y, options);
  CHECK(twins.gpu.arena_bytes() < whole_arena);
  twins.check_steps(1e-4);
}

TEST_CASE("GPU executors copy the operands of a user's host operator, and of no built-in one", "[gpu]") {
  need_gpu();
  for (const sg::OperatorInfo& op : sg::list_operators()) CHECK((!op.host_only || op.name.starts_with("Custom")));
  const auto twice = [](const sg::Tensor& from, const sg::Tensor& to) {
    std::ranges::transform(from.values<float>(), to.mutable_values<float>().begin(), [](float x) { return 2 * x; });
  };
  const sg::HostOperator doubled{
      .name = "doubled",
      .forward = [=](const sg::HostCall& call) { twice(call.inputs[0], call.outputs[0]); },
      .backward = [=](const sg::HostCall& call) { twice(call.output_gradients[0], call.input_gradients[0]); }};
  Twins twins(sg::exp(doubled({sg::transpose(sg::tanh(sg::variable("x")))})), training({{"x", {3, 5}}}));
  twins.check_steps(1e-5);
  CHECK_CONTAINS(twins.kernels().end()[-2], "on the host with copies");
}

TEST_CASE("GPU inference sees new parameters, also in a replayed pass", "[gpu]") {
  need_gpu();
  const sg::Symbol graph =
      sg::relu(sg::batch_norm(sg::convolution(sg::variable("x"), {.kernel = {3, 3}, .num_filter = 8})));
  Twins twins(graph, {.inputs = {{"x", {2, 8, 6, 6}}}});
  twins.check_steps(2e-5);
  for (const auto& [name, parameter] : twins.cpu.parameters()) {
    parameter.copy_from(random(parameter.shape(), 0.1, 0.3));
    twins.gpu.parameters().at(name).copy_from(parameter);
    twins.check_steps(2e-5);
  }
}

TEST_CASE("GPU executors that share a model run from several threads", "[gpu]") {
  need_gpu();
  Twins twins(sg::softmax(sg::fully_connected(sg::variable("x"), {.num_hidden = 8})), {.inputs = {{"x", {4, 8}}}});
  std::vector<sg::Tensor> inputs;
  for (int i = 0; i < 40; ++i) inputs.push_back(random({1 + i % 3, 8}));
  std::vector<sg::Tensor> outputs(inputs.size());
  {
    std::vector<std::jthread> threads;
    for (size_t first = 0; first < 4; ++first) {
      threads.emplace_back([&, first, net = twins.gpu.share()]() mutable {
        for (size_t i = first; i < inputs.size(); i += 4) outputs[i] = net.forward({{"x", inputs[i]}})[0].to(sg::cpu());
      });
    }
  }
  for (size_t i = 0; i < inputs.size(); ++i)
    CHECK(difference(outputs[i], twins.cpu.forward({{"x", inputs[i]}})[0]) < 1e-6);
}

TEST_CASE("GPU runs of ONNX models agree with the CPU's, in unsigned dtypes too", "[gpu]") {
  need_gpu();
  Twins(onnx_attention().load(), training({{"x", {2, 3, 8}}})).check_steps(1e-4);

  ModelFile file;
  file.input("x", {}, sg::DType::uint16).weight("w", tensor({2}, {3, 40'000}, sg::DType::uint16));
  file.node("Add", {"x", "w"}, {"sum"}).node("BitwiseAnd", {"sum", "w"}, {"bits"}).outputs({"sum", "bits"});
  const std::vector<sg::Tensor> outputs =
      sg::Predictor(file.load(), {}, {.device = sg::gpu()}).predict(tensor({2}, {65'535, 1}, sg::DType::uint16));
  CHECK(values(outputs[0]) == std::vector<double>{2, 40'001});
  CHECK(values(outputs[1]) == std::vector<double>{2, 40'000});
}

}  // namespace
}  // namespace testing

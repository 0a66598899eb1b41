#include "tests/support/check.hpp"

namespace testing {
namespace {

using Values = std::vector<double>;

sg::TensorMap gradients(const sg::Symbol& graph, const sg::TensorMap& inputs,
                        const std::vector<sg::Tensor>& heads = {}) {
  sg::Executor net = sg::bind(graph, {.parameters = inputs, .train = true});
  net.forward();
  net.backward(heads);
  return net.gradients();
}

TEST_CASE("`add` counts a weight once for each use", "[autograd][fault]") {
  const sg::Symbol w = sg::variable("w");
  sg::Symbol y = w;
  for (int uses = 2; uses <= 10; ++uses) {
    y = y * w;
    sg::Executor net = sg::bind(
        y, {.parameters = {{"w", tensor({1}, {2})}}, .train = true, .gradients = {{"w", sg::GradientRequest::add}}});
    for (int pass = 1; pass <= 3; ++pass) {
      net.forward();
      net.backward();
      CHECK(net.gradients().at("w").item() == pass * uses * std::pow(2, uses - 1));
    }
  }
}

TEST_CASE("each output takes its own head gradient", "[autograd]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol graph = sg::group({x * 3, x, x * 3, sg::cast(x, sg::DType::int32)});
  const sg::TensorMap inputs{{"x", tensor({2}, {1, 2})}};
  CHECK(values(gradients(graph, inputs, {tensor({2}, {1, 10}), tensor({2}, {100, 200}), {}, {}}).at("x")) ==
        Values{106, 233});
  CHECK_REFUSES("has 4 outputs, but got 1", gradients(graph, inputs, {tensor({2}, {1, 1})}));
  CHECK_REFUSES("must have the shape (2,), not (1,)", gradients(x, inputs, {tensor({1}, {1})}));
}

TEST_CASE("a gradient may be the next head gradient, but an output that backward needs may not change", "[autograd]") {
  const sg::Symbol x = sg::variable("x");
  sg::Executor net = sg::bind(sg::reverse(x, {0}) * 2, {.parameters = {{"x", tensor({3}, {0, 0, 0})}}, .train = true});
  net.forward();
  net.backward({tensor({3}, {1, 2, 3})});
  net.forward()[0].fill(7);
  net.backward({net.gradients().at("x")});
  CHECK(values(net.gradients().at("x")) == Values{4, 8, 12});

  sg::Executor squashed = sg::bind(sg::tanh(x, "y"), {.parameters = {{"x", tensor({1}, {1})}}, .train = true});
  squashed.forward()[0].fill(7);
  CHECK_REFUSES("\"y_output\" was written after forward", squashed.backward());
}

TEST_CASE("an input that backward needs may not change, but the rest of the tensor that it is cut from may",
          "[autograd]") {
  const sg::Symbol graph = sg::variable("x") * sg::variable("w") + sg::variable("offset");
  sg::Executor net = sg::bind(
      graph, {.inputs = {{"x", {2}}, {"offset", {2}}}, .parameters = {{"w", tensor({2}, {1, 1})}}, .train = true});
  const sg::Tensor x = tensor({2}, {2, 3});
  const sg::Tensor offset = tensor({2}, {0, 0});
  net.forward({{"x", x}, {"offset", offset}});
  x.slice(0, 1).fill(7);
  CHECK_REFUSES("the input \"x\" was written after forward", net.backward());

  net.forward({{"x", x}, {"offset", offset}});
  offset.fill(1);
  net.backward();
  CHECK(values(net.gradients().at("w")) == Values{7, 3});

  const sg::Tensor two_batches = tensor({4}, {4, 5, 0, 0});
  net.forward({{"x", two_batches.slice(0, 2)}, {"offset", offset}});
  two_batches.slice(2, 4).fill(9);
  net.backward();
  CHECK(values(net.gradients().at("w")) == Values{4, 5});
}

TEST_CASE("stopped paths and unused outputs give zeros", "[autograd]") {
  const sg::Symbol x = sg::variable("x");
  const sg::TensorMap found =
      gradients(sg::split(x, {.num_outputs = 2, .axis = 0})[1] * sg::stop_gradient(sg::variable("y")),
                {{"x", tensor({2}, {1, 2})}, {"y", tensor({1}, {5})}});
  CHECK(values(found.at("x")) == Values{0, 5});
  CHECK(values(found.at("y")) == Values{0});
}

TEST_CASE("a gradient is a graph that saves, and differentiates again", "[autograd][fault]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol inner = sg::dropout(x, {.p = 0});
  const sg::Symbol y = inner * x * x;
  const sg::Symbol graph = sg::group({sg::grad(sg::grad(y, {x}), {x}), sg::grad(y, {inner}, {x})});
  const std::vector<sg::Tensor> outputs = evaluate(sg::from_json(sg::to_json(graph)), {{"x", tensor({1}, {2})}});
  CHECK(outputs[0].item() == 12);
  CHECK(outputs[1].item() == 8);
}

TEST_CASE("a custom gradient replaces the true one, and saves with the graph", "[autograd]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol y = sg::variable("y");
  const sg::Symbol rounded = sg::custom_gradient(
      sg::round(x * y), {x, y}, [&](const sg::Symbol& dy) { return std::vector{dy * y, sg::clip(dy * x, -1, 1)}; });
  const sg::Symbol graph = sg::from_json(sg::to_json(rounded * 3));
  const sg::TensorMap inputs{{"x", tensor({2}, {0.25, 4})}, {"y", tensor({2}, {5, 0.3})}};
  CHECK(values(evaluate(graph, inputs)[0]) == Values{3, 3});
  const sg::TensorMap found = gradients(graph, inputs);
  CHECK(values(found.at("x")) == Values{15, 3 * 0.3});
  CHECK(values(found.at("y")) == Values{0.75, 1});
  CHECK_REFUSES("for 1 inputs gave 2",
                sg::custom_gradient(x, {x}, [](const sg::Symbol& dy) { return std::vector{dy, dy}; }));
  CHECK_REFUSES("of input 0, \"x\"",
                sg::custom_gradient(x, {x}, [](const sg::Symbol&) { return std::vector{sg::Symbol()}; }));
}

TEST_CASE("a probe shows an inner value and its gradient, and changes no other", "[autograd]") {
  const sg::Symbol x = sg::variable("x");
  sg::Executor net = sg::bind(sg::probe(sg::square(sg::square(x, "inner")), "inner"),
                              {.parameters = {{"x", tensor({1}, {3})}}, .train = true});
  const std::vector<sg::Tensor> outputs = net.forward();
  net.backward();
  CHECK(outputs[1].item() == 9);
  CHECK(outputs[2].item() == 18);
  CHECK(net.gradients().at("x").item() == 4 * 27);
}

TEST_CASE("check_finite names the first node to give NaN or infinity, in either direction", "[autograd]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol root = sg::sqrt(sg::dropout(x, {.p = 0}, "same") + 0, "root");
  sg::Executor net =
      sg::bind(sg::tanh(root, "last"),
               {.inputs = {{"x", {2}}}, .gradients = {{"x", sg::GradientRequest::write}}, .check_finite = true});
  const auto step = [&](double value) {
    net.forward({{"x", tensor({2}, {4, value})}}, sg::Mode::training);
    net.backward();
  };
  CHECK_REFUSES("\"root\" (sqrt, gradient_test.cpp", step(-1));
  CHECK_REFUSES("its output holds NaN or infinity", step(-1));
  CHECK_REFUSES("\"root\" (sqrt", step(0));
  CHECK_REFUSES("the gradient that it gives its data", step(0));
  CHECK_REFUSES("its data \"x\" holds NaN", step(NAN));
  step(4);
  CHECK(difference(net.gradients().at("x"), sg::Tensor::full({2}, 0.25 / std::pow(std::cosh(2), 2))) < 1e-6);
}

TEST_CASE("an observer sees each gradient once it is complete, the last layer's first", "[autograd]") {
  struct Doubler final : sg::GradientObserver {
    std::string calls;

    void ready(const std::string& name, const sg::Tensor& gradient) override {
      calls += name + " ";
      gradient.fill(2 * gradient.item());
    }
    void finish() override { calls += "finish"; }
  } observer;
  const sg::Symbol graph = sg::dot(sg::dot(sg::variable("a"), sg::variable("b")), sg::variable("c"));
  sg::Executor net = sg::bind(
      graph, {.parameters = {{"a", tensor({1, 1}, {2})}, {"b", tensor({1, 1}, {3})}, {"c", tensor({1, 1}, {5})}},
              .train = true});
  net.observe_gradients(&observer);
  sg::Sgd{.learning_rate = 1}.step(net, {});
  CHECK(observer.calls == "c b a finish");
  CHECK(net.parameters().at("a").item() == 2 - 2 * 15);
  CHECK(net.parameters().at("c").item() == 5 - 2 * 6);
}

TEST_CASE("the gradient checker finds a wrong gradient", "[autograd]") {
  const sg::Symbol a = sg::variable("a");
  const sg::Symbol b = sg::variable("b");
  const sg::TensorMap inputs{{"a", random({3}, 1, 2)}, {"b", random({3}, 1, 2, sg::DType::float32)}};
  CHECK(sg::check_gradients(sg::dropout(sg::tanh(a) * b), inputs).error < 1e-8);
  const sg::GradientCheck wrong = sg::check_gradients(a * sg::stop_gradient(b), inputs);
  CHECK(wrong.error > 0.4);
  CHECK(wrong.argument == "b");
}

}  // namespace
}  // namespace testing

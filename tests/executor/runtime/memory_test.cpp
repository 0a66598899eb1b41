// Memory that a caller lends or writes must never change a result unseen.

#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using sg::Tensor;
using Values = std::vector<double>;

constexpr auto write = sg::GradientRequest::write;

TEST_CASE("an output may be written over a parameter that another output reads", "[executor]") {
  const sg::Symbol w = sg::variable("w");
  const sg::Symbol x = sg::variable("x");
  const Tensor weight = Tensor::full({2}, 3);
  sg::Executor net =
      sg::bind(sg::group({w + x, sg::sum(w * x)}), {.inputs = {{"x", {2}}}, .parameters = {{"w", weight}}});
  net.write_output_to(0, weight);
  CHECK(net.forward({{"x", Tensor::full({2}, 2)}})[1].item() == 12);
  CHECK(values(weight) == Values{5, 5});
  CHECK(net.forward({{"x", Tensor::full({2}, 2)}})[1].item() == 20);
}

TEST_CASE("a gradient may not be written over a parameter or another gradient", "[executor]") {
  const sg::Symbol product = sg::variable("a") * sg::variable("b");
  for (const bool over_parameter : {true, false}) {
    sg::Executor net =
        sg::bind(product, {.parameters = {{"a", Tensor::full({2}, 3)}, {"b", Tensor::full({2}, 4)}}, .train = true});
    net.write_gradient_to("a", over_parameter ? net.parameters().at("b") : net.gradients().at("b"));
    CHECK_REFUSES("was to be written over", net.forward());
  }
}

TEST_CASE("a lent gradient is written again when its shape returns", "[executor]") {
  sg::Executor net =
      sg::bind(sg::square(sg::variable("x")), {.inputs = {{"x", {4}}}, .train = true, .gradients = {{"x", write}}});
  const Tensor buffer = Tensor::zeros({4});
  net.write_gradient_to("x", buffer);
  for (double x = 1; const int64_t batch : {4, 2, 4}) {
    net.forward({{"x", Tensor::full({batch}, x)}});
    net.backward();
    CHECK(values(net.gradients().at("x")) == Values(batch, 2 * x++));
  }
  CHECK(values(buffer) == Values(4, 6));
}

TEST_CASE("backward refuses a parameter that was written since forward, and only one that it needs", "[executor]") {
  const Tensor all = Tensor::full({3}, 3);
  const Tensor weight = all.slice(0, 1);
  const Tensor bias = all.slice(1, 2);
  const Tensor x = all.slice(2, 3);
  sg::Executor net = sg::bind(
      sg::variable("x") * sg::variable("w") + sg::variable("b"),
      {.inputs = {{"x", {1}}}, .parameters = {{"w", weight}, {"b", bias}}, .train = true, .gradients = {{"x", write}}});
  net.forward({{"x", x}});
  bias.fill(100);
  net.backward();
  CHECK(net.gradients().at("x").item() == 3);

  for (const auto& [written, name] : {std::pair(weight, "parameter \"w\""), {x, "input \"x\""}}) {
    net.forward({{"x", x}});
    written.fill(100);
    CHECK_REFUSES(name, net.backward());
  }

  net.forward({{"x", x}});
  sg::Executor other = net.share();
  sg::Sgd{}.step(other, {{"x", x}});
  CHECK_REFUSES("written after forward", net.backward());
}

TEST_CASE("an imperative gradient is that of the remembered value, or is refused", "[evaluate]") {
  const Tensor weight = Tensor::full({1}, 3);
  const Tensor bias = Tensor::full({1}, 1);
  const sg::Symbol x = sg::concrete(Tensor::full({1}, 2));
  CHECK(x.shape() == sg::Shape{1});
  const sg::Symbol y = x * sg::concrete(weight, "w") + sg::concrete(bias);
  CHECK(sg::value(y).item() == 7);
  bias.fill(100);
  CHECK(sg::value(sg::grad(y, {x})).item() == 3);
  weight.fill(100);
  CHECK_REFUSES("\"w\"", sg::value(sg::grad(y, {x})));
}

TEST_CASE("an imperative BatchNorm is differentiated at the statistics that it used", "[evaluate]") {
  const Tensor variance = Tensor::full({1}, 4);
  const sg::Symbol x = sg::concrete(Tensor::full({1, 1}, 5));
  const auto vector = [](double value) { return sg::concrete(Tensor::full({1}, value)); };
  const sg::Symbol y = sg::batch_norm({x, vector(1), vector(0), vector(0), sg::concrete(variance)}, {.eps = 0});
  CHECK(sg::value(y).item() == 2.5);
  variance.fill(100);
  CHECK(sg::value(sg::grad(y, {x})).item() == 0.5);
}

TEST_CASE("a label or an id is never rounded", "[executor]") {
  const Tensor logits = Tensor::zeros({1, 300});
  logits.mutable_values<float>()[257] = 20;
  sg::Executor net = sg::bind(sg::cross_entropy(sg::variable("x"), sg::variable("label")),
                              {.inputs = {{"x", {1, 300}}, {"label", {1}}}, .dtypes = {{"x", DType::bfloat16}}});
  for (const DType dtype : {DType::int64, DType::int32, DType::float32}) {
    CHECK(net.forward({{"x", logits}, {"label", tensor({1}, {257}, dtype)}})[0].item() < 1e-5);
    CHECK(net.forward({{"x", logits}, {"label", tensor({1}, {256}, dtype)}})[0].item() == 20);
  }

  const sg::Symbol ids = sg::variable("ids");
  const Tensor odd = tensor({1}, {(1 << 24) + 1}, DType::int64);
  const sg::BindOptions options{.inputs = {{"ids", {1}}}};
  CHECK(sg::bind(sg::cast(sg::mod(ids, 2), DType::float32), options).forward({{"ids", odd}})[0].item() == 1);
  CHECK_REFUSES("holds 16777217, which is not a value of float32", sg::bind(ids + 1, options).forward({{"ids", odd}}));
  CHECK_REFUSES(
      "not a value of uint8",
      sg::bind(ids + 1, {.inputs = {{"ids", {1}}}, .dtypes = {{"ids", DType::uint8}}}).forward({{"ids", odd}}));
}

TEST_CASE("cross-entropy over a vocabulary keeps one copy of the logits", "[memory]") {
  constexpr int64_t rows = 64;
  constexpr int64_t classes = 5000;
  const sg::Symbol logits = sg::fully_connected(sg::variable("x"), {.num_hidden = classes}, "fc");
  const sg::TensorMap weights{{"fc_weight", sg::Tensor::full({classes, 2}, 0)},
                              {"fc_bias", sg::Tensor::full({classes}, 1e8)}};
  sg::Executor net =
      sg::bind(sg::cross_entropy(logits, sg::variable("label"), {.smoothing = 0.5}),
               {.inputs = {{"x", {rows, 2}}}, .parameters = weights, .train = true, .passes = {.chain = false}});
  CHECK(net.arena_bytes() < 1.2 * rows * classes * sizeof(float));
  const sg::TensorMap batch{{"x", sg::Tensor::zeros({rows, 2})}, {"label", sg::Tensor::zeros({rows})}};
  CHECK(std::abs(net.forward(batch)[0].item() - std::log(classes)) < 1e-5);
  net.backward();
  CHECK(std::abs(net.gradients().at("fc_bias").values<float>()[0] - (0.5 / classes - 0.5)) < 1e-6);
  CHECK(std::abs(net.gradients().at("fc_bias").values<float>()[1] - 0.5 / classes) < 1e-8);
}

}  // namespace
}  // namespace testing

// What people do by accident gets the right result or a clear error.

#include <algorithm>
#include <cmath>

#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using sg::Tensor;
using Values = std::vector<double>;

constexpr double infinity = INFINITY;

Tensor zeros_like(const Tensor& tensor) { return Tensor::zeros(tensor.shape()); }

sg::Symbol classifier() {
  sg::Symbol x = sg::convolution(sg::variable("data"), {.kernel = {3, 3}, .num_filter = 16}, "conv");
  x = sg::pooling(sg::relu(sg::batch_norm(x, {}, "bn")), {.kernel = {2, 2}}, "pool");
  x = sg::pooling(sg::dropout(x, {.p = 0.1}), {.pool_type = sg::PoolType::avg, .global_pool = true});
  return sg::fully_connected(sg::layer_norm(sg::flatten(x)), {.num_hidden = 3}, "fc");
}

sg::Executor trainable(const sg::Symbol& graph, sg::Passes passes = {}) {
  sg::Executor net =
      sg::bind(graph, {.inputs = {{"data", {2, 3, 8, 8}}, {"label", {2}}}, .train = true, .passes = passes});
  sg::initialize(net);
  return net;
}

sg::TensorMap batch_of(int64_t size, int64_t side = 8) {
  return {{"data", random({size, 3, side, side})}, {"label", Tensor::zeros({size})}};
}

std::map<std::string, Values> snapshot(const sg::TensorMap& tensors) {
  std::map<std::string, Values> all;
  for (const auto& [name, tensor] : tensors) all[name] = values(tensor);
  return all;
}

TEST_CASE("a backward out of turn is refused, and leaves the gradients alone", "[mistake]") {
  sg::Executor net = trainable(sg::cross_entropy(classifier(), sg::variable("label")));
  sg::Sgd sgd;
  CHECK_REFUSES("must follow a forward pass in training mode", net.backward());
  CHECK_REFUSES("backward", sgd.step(net));
  net.forward(batch_of(2));
  net.backward();
  const auto gradients = snapshot(net.gradients());
  CHECK_REFUSES("can do so once", net.backward());
  net.forward(batch_of(2));
  net.forward(batch_of(2), sg::Mode::inference);
  CHECK_REFUSES("must follow a forward pass in training mode", net.backward());
  net.forward(batch_of(2));
  CHECK_REFUSES("conv", net.forward(batch_of(2, 1)));
  CHECK_REFUSES("must follow a forward pass in training mode", net.backward());
  CHECK(snapshot(net.gradients()) == gradients);
}

TEST_CASE("an image smaller than a kernel is refused with the layer and both sizes", "[mistake]") {
  sg::Executor net = trainable(sg::cross_entropy(classifier(), sg::variable("label")));
  for (const auto& [side, layer] : {std::pair{0, "\"conv\""}, {1, "\"conv\""}, {2, "\"conv\""}, {3, "\"pool\""}}) {
    const std::string message = error_of([&, side = side] { net.forward(batch_of(2, side)); });
    CHECK_CONTAINS(message, layer);
    CHECK_CONTAINS(message, "window");
  }
  CHECK(std::isfinite(net.forward(batch_of(2, 4))[0].item()));

  // Rounding toward zero would find one window in each of these.
  const sg::Symbol x = sg::variable("x");
  for (const sg::Symbol& layer :
       {sg::convolution(x, {.kernel = {3, 3}, .num_filter = 1, .stride = {4, 4}}),
        sg::convolution(x, {.kernel = {2, 2}, .num_filter = 1, .stride = {2, 2}, .dilate = {2, 2}}),
        sg::pooling(x, {.kernel = {3, 3}}),
        sg::pooling(x, {.kernel = {3, 3}, .pooling_convention = sg::PoolingConvention::full})}) {
    CHECK_REFUSES("window", sg::bind(layer, {.inputs = {{"x", {1, 1, 2, 2}}}}));
  }
}

TEST_CASE("a batch of 0 gives gradients of 0, and a step on it changes nothing", "[mistake]") {
  const sg::Symbol logits = classifier();
  const sg::Symbol label = sg::variable("label");
  const sg::Symbol score = sg::sum(logits, {.axis = {1}});
  for (const sg::Symbol& loss :
       {sg::cross_entropy(logits, label), sg::cross_entropy(logits, label, {.ignore_label = -1}),
        sg::softmax_cross_entropy(logits, label), sg::mean_squared_error(score, label),
        sg::linear_regression_output({score, label}),
        sg::softmax_output({logits, label}, {.normalization = sg::LossNormalization::batch}),
        sg::softmax_output({logits, label}, {.use_ignore = true, .normalization = sg::LossNormalization::valid})}) {
    for (const sg::Passes passes : {sg::Passes(), sg::Passes::none()}) {
      INFO(loss.op());
      sg::Executor net = trainable(loss, passes);
      net.forward(batch_of(2));
      net.backward();
      const auto before = snapshot(net.parameters());
      for (const sg::Mode mode : {sg::Mode::inference, sg::Mode::training}) {
        const Tensor output = net.forward(batch_of(0), mode)[0];
        CHECK(difference(output, zeros_like(output)) == 0);
      }
      net.backward();
      for (const auto& [name, gradient] : net.gradients()) CHECK(difference(gradient, zeros_like(gradient)) == 0);
      sg::Sgd{.momentum = 0.9}.step(net);
      sg::Adam{.tuning = {.clip_norm = 1}}.step(net, batch_of(0));
      CHECK(snapshot(net.parameters()) == before);
    }
  }
}

TEST_CASE("BatchNorm trains on one sample, and of a single value leaves beta", "[mistake]") {
  const sg::Symbol layer = sg::batch_norm(sg::variable("x"), {.eps = 0.25, .momentum = 0.5}, "bn");
  for (const sg::Passes passes : {sg::Passes(), sg::Passes::none()}) {
    sg::Executor net = sg::bind(layer, {.inputs = {{"x", {1, 1, 2}}},
                                        .train = true,
                                        .gradients = {{"x", sg::GradientRequest::write}},
                                        .passes = passes});
    sg::initialize(net);
    net.parameters().at("bn_beta").fill(3);
    const double deviation = 2 / std::sqrt(4.25);
    CHECK(difference(net.forward({{"x", tensor({1, 1, 2}, {2, 6})}})[0],
                     tensor({1, 1, 2}, {3 - deviation, 3 + deviation})) < 1e-6);
    CHECK(net.forward({{"x", tensor({1, 1, 1}, {8})}})[0].item() == 3);
    net.backward();
    CHECK(snapshot(net.gradients()) == std::map<std::string, Values>{{"bn_beta", {1}}, {"bn_gamma", {0}}, {"x", {0}}});
    CHECK(net.parameters().at("bn_moving_mean").item() == 4 * 0.25 + 8 * 0.5);
    CHECK(net.parameters().at("bn_moving_var").item() == (1 + 4) * 0.25);
  }
}

/// The output, and the gradient of "x" for an uneven head gradient.
std::pair<Tensor, Tensor> both_ways(const sg::Symbol& graph, const sg::TensorMap& inputs, sg::Passes passes = {}) {
  sg::Executor net =
      sg::bind(graph, {.parameters = inputs, .gradients = {{"x", sg::GradientRequest::write}}, .passes = passes});
  const Tensor output = net.forward({}, sg::Mode::training)[0];
  net.backward({random(output.shape())});
  return {output, net.gradients().at("x")};
}

TEST_CASE("a softmax row of -inf gives zeros and no gradient, and a NaN is kept", "[mistake][kernels]") {
  const sg::Symbol x = sg::variable("x");
  for (const DType dtype : {DType::float64, DType::float32, DType::float16}) {
    for (const int64_t width : {2, 32, 128}) {
      INFO(dtype << " " << width);
      Values rows(3 * width, -infinity);
      std::fill_n(rows.begin() + width, width, 5);
      rows.back() = NAN;
      const sg::TensorMap inputs{{"x", tensor({3, width}, rows, dtype)}};
      const auto [output, gradient] = both_ways(sg::softmax(x), inputs);
      CHECK(values(output.slice(0, 1)) == Values(width, 0));
      CHECK(values(gradient.slice(0, 1)) == Values(width, 0));
      CHECK(values(output.slice(1, 2)) == Values(width, 1.0 / static_cast<double>(width)));
      CHECK(std::isnan(values(output).back()));
      CHECK(values(evaluate(sg::log_softmax(x), inputs)[0].slice(0, 1)) == Values(width, -infinity));
    }
  }
}

TEST_CASE("a softmax over a length of 0 gives zeros and no gradient", "[mistake]") {
  const sg::Symbol graph = sg::softmax_with_length(sg::variable("x"), sg::variable("length"));
  for (const DType dtype : {DType::float64, DType::float32}) {
    const auto [output, gradient] =
        both_ways(graph, {{"x", random({2, 3}, -1, 1, dtype)}, {"length", tensor({2}, {0, 1}, DType::int32)}});
    CHECK(values(output) == Values{0, 0, 0, 1, 0, 0});
    CHECK(values(gradient) == Values(6, 0));
  }
}

TEST_CASE("a sequence that is all padding does not spoil attention for the others", "[mistake]") {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol scores = sg::broadcast_add(sg::batch_dot(x, x, {.transpose_b = true}), sg::variable("mask"));
  const sg::Symbol graph = sg::batch_dot(sg::softmax(scores), x);
  const Tensor data = random({8, 64, 32}, -1, 1, DType::float32);
  const Tensor mask = Tensor::zeros({8, 1, 64});
  mask.slice(0, 1).fill(-infinity);
  const Tensor others = evaluate(graph, {{"x", data.slice(1, 8)}, {"mask", mask.slice(1, 8)}})[0];
  for (const sg::Passes passes : {sg::Passes(), sg::Passes::none()}) {
    const auto [output, gradient] = both_ways(graph, {{"x", data}, {"mask", mask}}, passes);
    CHECK(difference(output.slice(0, 1), Tensor::zeros({1, 64, 32})) == 0);
    CHECK(difference(gradient.slice(0, 1), Tensor::zeros({1, 64, 32})) == 0);
    CHECK(difference(output.slice(1, 8), others) < 1e-5);
  }
}

}  // namespace
}  // namespace testing

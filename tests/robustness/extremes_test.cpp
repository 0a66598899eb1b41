// Attributes far beyond any network's, as a damaged file may have, get the right result or a clear error.

#include <algorithm>

#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using sg::Tensor;
using Values = std::vector<double>;

constexpr int64_t huge = 1 << 30;

/// The output, and the gradient of "x" for a head gradient of ones.
std::pair<Values, Values> output_and_gradient(const sg::Symbol& graph, const sg::TensorMap& inputs) {
  sg::Executor net = sg::bind(graph, {.parameters = inputs, .gradients = {{"x", sg::GradientRequest::write}}});
  const Values output = values(net.forward({}, sg::Mode::training)[0]);
  net.backward();
  return {output, values(net.gradients().at("x"))};
}

sg::Symbol ones(sg::Shape shape) { return sg::ones({.shape = std::move(shape)}); }

TEST_CASE("a stride of any size leaves the first window", "[extremes]") {
  const sg::Symbol x = sg::variable("x");
  const sg::TensorMap inputs{{"x", tensor({1, 1, 2, 3}, {1, 2, 3, 4, 5, 6}, DType::float32)}};
  for (const int64_t stride : {int64_t{1} << 10, int64_t{1} << 16, huge}) {
    INFO(stride);
    CHECK(output_and_gradient(
              sg::pooling(x, {.kernel = {2, 2}, .pool_type = sg::PoolType::avg, .stride = {stride, stride}}), inputs) ==
          std::pair{Values{3}, Values{0.25, 0.25, 0, 0.25, 0.25, 0}});
    const sg::Symbol line =
        sg::convolution({x, ones({16, 16, 2})}, {.kernel = {2}, .num_filter = 16, .stride = {stride}, .no_bias = true});
    const auto [output, gradient] = output_and_gradient(line, {{"x", Tensor::full({1, 16, 3}, 1)}});
    CHECK(output == Values(16, 32));
    CHECK(Values(gradient.end() - 3, gradient.end()) == Values{16, 16, 0});
  }
}

TEST_CASE("padding and dilation of any size read only the data", "[extremes]") {
  const sg::Symbol graph = sg::convolution(
      {sg::variable("x"), ones({1, 4, 3, 3})},
      {.kernel = {3, 3}, .num_filter = 1, .dilate = {huge, huge}, .pad = {huge, huge}, .no_bias = true});
  CHECK(output_and_gradient(graph, {{"x", tensor({1, 4, 1, 2}, {1, 2, 3, 4, 5, 6, 7, 8}, DType::float32)}}) ==
        std::pair{Values{16, 20}, Values(8, 1)});
}

TEST_CASE("one window as long as its data has a gradient in linear time", "[extremes]") {
  constexpr int64_t length = 1 << 20;
  const sg::Symbol graph = sg::pooling(sg::variable("x"), {.pool_type = sg::PoolType::sum, .global_pool = true});
  const auto [output, gradient] = output_and_gradient(graph, {{"x", Tensor::full({1, 1, length}, 2)}});
  CHECK(output == Values{2 * length});
  CHECK(std::ranges::count(gradient, 1) == length);
}

TEST_CASE("a layer too large for any memory is refused before its kernel is prepared", "[extremes]") {
  const sg::Symbol row = ones({4 * huge});
  for (const sg::Symbol& layer :
       {sg::pooling(ones({1, 1024, 4}), {.kernel = {huge}, .pad = {huge / 2}}),
        sg::pooling(ones({1, 1024, huge, 2}), {.kernel = {2, 2}}),
        sg::pooling(ones({4 * huge, 1024, 2}), {.kernel = {2}, .pool_type = sg::PoolType::avg}),
        sg::convolution({ones({1, 1024, 1, 1}), ones({1024, 1, 1, 1})},
                        {.kernel = {1, 1}, .num_filter = 1024, .pad = {huge, 0}, .num_group = 1024, .no_bias = true}),
        sg::layer_norm({ones({1024, 4 * huge}), row, row})}) {
    INFO(layer.name());
    CHECK_REFUSES("out of memory: cannot allocate", testing::evaluate(layer, {}));
  }
}

TEST_CASE("a graph that expands into more nodes than memory holds is refused", "[extremes]") {
  const sg::Symbol x = sg::variable("x", {sg::Shape{1}});
  sg::Symbol derivative = sg::tanh(x);
  for (int order = 0; order < 9; ++order) derivative = sg::grad(derivative, {x});
  // Pages that are never touched count as taken, and cost nothing.
  std::vector<Tensor> ballast;
  for (int64_t bytes = int64_t{1} << 40; bytes >= 4 << 20;) {
    if (error_of([&] { ballast.push_back(Tensor::zeros({bytes}, DType::uint8)); }) != "no error") bytes /= 2;
  }
  CHECK_REFUSES("the graph expands into more than", sg::bind(derivative, {}));
  ballast.clear();
  // The series of tanh has the term 62 x^9 / 2835.
  CHECK(values(testing::evaluate(derivative, {{"x", Tensor::zeros({1})}})[0]) == Values{362880.0 * 62 / 2835});
}

TEST_CASE("a Proposal refuses more anchors than it can list", "[extremes]") {
  const sg::Symbol x = sg::variable("x");
  CHECK_REFUSES("10000 scales times 10000 ratios are too many",
                sg::proposal(x, x, x, {.scales = Values(10000, 1), .ratios = Values(10000, 1)}));
}

TEST_CASE("random integers and classes must fit their dtype", "[extremes]") {
  const auto integers = [](const char* low, const char* high, const char* dtype) {
    return values(testing::evaluate(
        sg::apply_operator("_random_randint", {}, {{"low", low}, {"high", high}, {"shape", "1"}, {"dtype", dtype}}),
        {})[0]);
  };
  CHECK(integers("255", "256", "uint8") == Values{255});
  CHECK(integers("-128", "-127", "int8") == Values{-128});
  CHECK_REFUSES("uint8 cannot hold every integer", integers("-1", "1", "uint8"));
  CHECK_REFUSES("int32 cannot hold every integer", integers("0", "2147483649", "int32"));
  CHECK_REFUSES("uint8 cannot hold every index of 257",
                testing::evaluate(sg::sample_multinomial(ones({257}), {.dtype = DType::uint8}), {}));
}

TEST_CASE("smoothing a single class has no wrong one to divide among", "[extremes]") {
  const sg::Symbol graph = sg::softmax_output({sg::variable("x"), sg::variable("label")}, {.smooth_alpha = 0.25});
  CHECK(output_and_gradient(graph, {{"x", Tensor::zeros({2, 1})}, {"label", Tensor::zeros({2})}}).second ==
        Values(2, 0.25));
}

}  // namespace
}  // namespace testing

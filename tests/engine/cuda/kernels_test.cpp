// A GPU's kernels against the CPU's, at sizes and in combinations that the operator samples do not reach.

#include <algorithm>

#include "symgraph/ops/core/core.hpp"
#include "tests/engine/cuda/twins.hpp"

namespace testing {
namespace {

using sg::DType;

/// A sort, gathers with repeated indices, and in the gradient a scatter.
struct SortColumns {
  static constexpr std::string_view name = "sort_columns", doc = "Reorders axis 0.";

  static void relate(const sg::Rule& r) { sg::core::relate_same_type(r, sg::floating); }
  static sg::Symbol expand(const sg::Expansion& e) {
    const sg::Symbol order = sg::core::sorted_indices(e.input(), 0, true, e.input().shape()[0]);
    return sg::core::gather(e.input(), sg::core::gather(order, order / 2, 0), 0);
  }
};

sg::Symbol residual_block() {
  const sg::Symbol x = sg::variable("x");
  sg::Symbol y =
      sg::batch_norm(sg::convolution(x, {.kernel = {3, 3}, .num_filter = 8, .pad = {1, 1}}, "conv"), {}, "bn");
  y = sg::pooling(
      sg::tanh(y + x),
      {.kernel = {3, 2}, .pool_type = sg::PoolType::avg, .stride = {2, 1}, .pad = {1, 1}, .count_include_pad = false});
  y = sg::fully_connected(sg::dropout(y, {.p = 0.25}), {.num_hidden = 5}, "fc");
  return sg::cross_entropy(sg::layer_norm(y, {}, "norm"), sg::cast(sg::abs(sg::variable("label")) * 4, DType::int32));
}

sg::Symbol reductions() {
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol moved = sg::transpose(x, {2, 0, 1});
  return sg::group({sg::mean(x), sg::mean(sg::exp(x), {.axis = {0, 1}}), sg::max(x, {.axis = {2}}),
                    sg::mean(moved, {.axis = {0, 1}}),
                    sg::mean(sg::split(x, {.num_outputs = 2, .axis = 2})[1], {.axis = {1}}),
                    sg::sum(sg::cast(x * 9, DType::int32), {.axis = {0}})});
}

sg::Symbol selections() {
  const sg::Symbol x = sg::variable("x");
  return sg::group({sg::make(SortColumns{}, {x}), sg::argwhere(sg::relu(x)),
                    sg::pooling(x, {.kernel = {3}, .stride = {2}, .pad = {1}}) * 3});
}

TEST_CASE("GPU layers agree with the CPU, when run, recorded and replayed", "[gpu][smoke][memcheck]") {
  need_gpu();
  Twins(residual_block(), training({{"x", {6, 8, 9, 7}}, {"label", {6}}})).check_steps(1e-4);
}

TEST_CASE("GPU reductions agree with the CPU, however their threads share the work", "[gpu][memcheck][barriers]") {
  need_gpu();
  for (const sg::Shape& shape : {sg::Shape{37, 50, 36}, {3, 700, 6}, {1, 2, 20002}, {9001, 2, 2}}) {
    INFO(shape);
    Twins(reductions(), training({{"x", shape}})).check_steps(1e-5);
  }
  Twins(reductions(), training({{"x", {3, 700, 6}}}, DType::float64)).check_steps(1e-12);
}

TEST_CASE("GPU sorts, gathers and run-time shapes agree with the CPU", "[gpu][memcheck]") {
  need_gpu();
  Twins(selections(), training({{"x", {9, 3, 8}}}, DType::float16)).check_steps(2e-3);
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol rows_above_zero = sg::nonzero(sg::relu(sg::sum(x, {.axis = {1}})), 1);
  Twins chosen(sg::exp(sg::take(x * 2, rows_above_zero, {})), training({{"x", {40, 3}}}));
  for (const int64_t rows : {40, 40, 7, 40, 7}) chosen.check_step({{"x", random({rows, 3})}}, 1e-5);
}

TEST_CASE("GPU softmax is one kernel with the formulas around it, for rows of any length up to a block's",
          "[gpu][memcheck][barriers]") {
  need_gpu();
  const sg::Symbol graph = sg::square(sg::softmax(sg::variable("x") * 3) * 20);
  for (const int64_t length : {2, 5, 128, 132, 1001, 4096, 4100}) {
    INFO(length);
    Twins(graph, training({{"x", {11, length}}})).check_steps(2e-4);
    const size_t launches = Twins(graph, {.inputs = {{"x", {11, length}}}}).kernels().size();
    CHECK((launches == 1) == (length <= 4096));
  }
}

TEST_CASE("GPU products and convolutions take their bias, BatchNorm, residual and relu as an epilogue",
          "[gpu][memcheck]") {
  need_gpu();
  const sg::Symbol x = sg::variable("x");
  const auto dense = [](const sg::Symbol& data) { return sg::fully_connected(data, {.num_hidden = 16}); };
  const auto convolved = [](const sg::Symbol& data, bool no_bias) {
    return sg::convolution(data, {.kernel = {3, 3}, .num_filter = 16, .pad = {1, 1}, .no_bias = no_bias});
  };
  const sg::Symbol first = sg::relu(convolved(x, false));
  const sg::Symbol second = sg::relu(sg::batch_norm(convolved(first, true)) + first);
  for (const auto& [graph, shape] : {std::pair(dense(sg::relu(dense(sg::relu(dense(x))) + x)), sg::Shape{24, 16}),
                                     std::pair(sg::mean(convolved(second, true)), sg::Shape{2, 16, 8, 8})}) {
    Twins twins(graph, {.inputs = {{"x", shape}}});
    twins.check_steps(2e-5);
    const std::vector<std::string> kernels = twins.kernels();
    CAPTURE(kernels);
    CHECK(std::ranges::count_if(
              kernels, [](const std::string& name) { return name.find("with epilogue") != std::string::npos; }) == 2);
    Twins(graph, training({{"x", shape}})).check_steps(1e-4);
  }
}

TEST_CASE("GPU epilogues keep a NaN through their relu", "[gpu]") {
  need_gpu();
  const sg::Symbol x = sg::variable("x");
  for (const sg::Symbol& layer : {sg::fully_connected(x, {.num_hidden = 16}),
                                  sg::convolution(x, {.kernel = {3, 3}, .num_filter = 16, .pad = {1, 1}})}) {
    Twins twins(sg::sum(sg::relu(layer), {.axis = {1}}),
                {.inputs = {{"x", {2, 16, 8, 8}}}, .passes = {.winograd = false}});
    sg::TensorMap inputs = twins.random_inputs();
    inputs.at("x").mutable_values<double>()[0] = NAN;
    twins.check_step(inputs, 2e-5);
    CHECK(std::isnan(values(twins.gpu.outputs()[0])[0]));
  }
}

TEST_CASE("GPU max pooling gives a window's first NaN the output and the gradient", "[gpu][memcheck]") {
  need_gpu();
  for (const int64_t channels : {3, 16}) {
    const sg::Shape shape{1, channels, 2, 6};
    const auto planes = [&](const sg::Shape& extents, const std::vector<double>& plane) {
      return generate(extents, [&](const Index& i) { return plane[i[2] * extents[3] + i[3]]; });
    };
    sg::Executor net = sg::bind(sg::pooling(sg::variable("x"), {.kernel = {2, 2}, .stride = {2, 2}}),
                                Twins::on_gpu(training({{"x", shape}})));
    net.forward({{"x", tensor(shape, planes(shape, {1, NAN, NAN, 9, 2, 5, 7, 3, 1, NAN, 5, 4}).values)}});
    net.backward();
    CHECK(difference(Array::of(net.outputs()[0]), planes({1, channels, 1, 3}, {NAN, NAN, 5})) == 0);
    CHECK(difference(Array::of(net.gradients().at("x")), planes(shape, {0, 1, 1, 0, 0, 1, 0, 0, 0, 0, 0, 0})) == 0);
  }
}

TEST_CASE("GPU cumsum of a long line is the running sum", "[gpu][memcheck]") {
  need_gpu();
  for (const sg::Shape& shape : {sg::Shape{1, 40001, 1}, {2, 1057, 3}}) {
    const sg::Tensor x = random(shape, -9, 9, DType::int64);
    std::vector<double> sums = values(x);
    for (int64_t i = 0; i < x.elements(); ++i) sums[i] += i / shape[2] % shape[1] > 0 ? sums[i - shape[2]] : 0;
    const sg::Symbol graph = sg::cumsum(sg::variable("x"), {.axis = 1});
    for (const sg::Device device : {sg::cpu(), sg::gpu()})
      CHECK(values(sg::bind(graph, {.parameters = {{"x", x}}, .device = device}).forward()[0]) == sums);
  }
}

TEST_CASE("GPU products round to TF32 only when that is asked for", "[gpu][memcheck]") {
  need_gpu();
  const sg::Symbol x = sg::variable("x");
  for (const sg::Symbol& graph : {sg::convolution(x, {.kernel = {3, 3}, .num_filter = 64}),
                                  sg::fully_connected(x, {.num_hidden = 64, .flatten = false})}) {
    for (const bool tf32 : {false, true}) {
      Twins twins(graph, {.inputs = {{"x", {2, 64, 8, 64}}}, .tf32 = tf32});
      const sg::TensorMap inputs = twins.random_inputs();
      const double error = relative_error(twins.gpu.forward(inputs)[0], twins.cpu.forward(inputs)[0]);
      CHECK(error < 2e-3);
      CHECK((error > 1e-5) == tf32);
    }
  }
}

}  // namespace
}  // namespace testing

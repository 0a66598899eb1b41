#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using sg::Shape;

constexpr int64_t open = sg::unknown_extent;

sg::Symbol shaped(const char* name, Shape shape) { return sg::variable(name, {.shape = std::move(shape)}); }

sg::Symbol mlp() {
  const sg::Symbol hidden = sg::relu(sg::fully_connected(sg::variable("data"), {.num_hidden = 128}, "fc1"), "relu");
  return sg::fully_connected(hidden, {.num_hidden = 10}, "fc2");
}

TEST_CASE("the data settles weights, outputs and dtypes", "[infer]") {
  const sg::Inference found =
      sg::infer(mlp(), {.shapes = {{"data", {64, 28, 28}}}, .dtypes = {{"fc2_bias", DType::float64}}});
  CHECK(found["fc1_weight"].shape == Shape{128, 784});
  CHECK(found["fc2_output"].shape == Shape{64, 10});
  CHECK(found["data"].dtype == DType::float64);
}

TEST_CASE("single extents flow backward", "[infer][fault]") {
  const sg::Symbol joined = sg::concat({shaped("a", {open, 10}), sg::variable("b")});
  const sg::Inference found = sg::infer(sg::transpose(joined) + shaped("c", {15, 2}));
  CHECK(found["a"].shape == Shape{2, 10});
  CHECK(found["b"].shape == Shape{2, 5});
}

TEST_CASE("the solver never guesses, and checks a pending relation later", "[infer]") {
  const sg::Symbol conv = sg::convolution(sg::variable("x"), {.kernel = {2}, .num_filter = 1, .stride = {2}}, "conv");
  const sg::Symbol graph = conv + shaped("y", {4, 1, 16});
  CHECK(sg::infer_partial(graph)["x"].shape == Shape{4, open, open});
  const auto later = [&](int64_t width) {
    return sg::group({graph, graph.internals()["x"] + shaped("z", {4, 3, width})});
  };
  CHECK(sg::infer(later(33))["x"].shape == Shape{4, 3, 33});
  CHECK_REFUSES("conflict at \"conv\"", sg::infer(later(34)));

  CHECK(!sg::infer_partial(sg::broadcast_add(sg::variable("w"), shaped("shift", {1})))["w"].shape);
}

TEST_CASE("unknown, run-time, empty and scalar shapes stay apart", "[infer][fault]") {
  const sg::Symbol x = sg::variable("x");
  CHECK(!sg::infer_partial(-x).outputs[0].shape);
  CHECK(sg::infer(-x, {.shapes = {{"x", {}}}}).outputs[0].shape == Shape{});
  CHECK(sg::infer(-x, {.shapes = {{"x", {0}}}}).outputs[0].shape == Shape{0});
  CHECK(sg::infer(-sg::argwhere(x), {.shapes = {{"x", {4, 4}}}}).outputs[0].shape == Shape{sg::run_time_extent, 2});
}

TEST_CASE("the caller's shape overrides a hint", "[infer]") {
  CHECK(sg::infer(-shaped("x", {32, 3}), {.shapes = {{"x", {1, 3}}}}).outputs[0].shape == Shape{1, 3});
}

TEST_CASE("a conflict shows where both values came from", "[infer][fault]") {
  const std::string message =
      error_of([] { sg::infer(mlp(), {.shapes = {{"data", {64, 784}}, {"fc2_weight", {10, 256}}}}); });
  CHECK_CONTAINS(message, "shape conflict at \"fc2\" (FullyConnected, infer_test.cpp:");
  CHECK_CONTAINS(message, "`in` cannot be both 128 and 256");
  CHECK_CONTAINS(message, "axis 1 of data \"relu\", [64, 128]");
  CHECK_CONTAINS(message, "sets num_hidden = 128");
  CHECK_CONTAINS(message, "axis 1 of weight \"fc2_weight\", [10, 256]");
  CHECK_CONTAINS(message, "given by the caller for \"fc2_weight\"");

  const sg::Symbol pooled = sg::pooling(sg::variable("x"), {.kernel = {2}}, "pool");
  CHECK_REFUSES("computes 4 from 8", sg::infer(pooled + shaped("y", {1, 1, 5}), {.shapes = {{"x", {1, 1, 8}}}}));
}

TEST_CASE("an incomplete result says which input would settle it", "[infer][fault]") {
  CHECK_REFUSES(R"(cannot infer the shape of "data", "fc1_weight")", sg::infer(mlp()));
  CHECK_REFUSES("give the shape of \"data\"", sg::infer(mlp()));
  CHECK_REFUSES("did you mean \"data\"", sg::infer(mlp(), {.shapes = {{"dta", {1, 2}}}}));
}

TEST_CASE("layers report their parameters and arithmetic", "[infer]") {
  const std::vector<sg::Layer> layers = sg::list_layers(mlp(), {.shapes = {{"data", {2, 784}}}});
  REQUIRE(layers.size() == 3);
  CHECK(layers[0].parameters == 785 * 128);
  CHECK(layers[0].flops == 2 * 2 * 784 * 128);
  CHECK(layers[2].inputs == std::vector<std::string>{"relu"});
}

}  // namespace
}  // namespace testing

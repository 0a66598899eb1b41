#include "tests/support/check.hpp"

namespace testing::state {
namespace {

using Values = std::vector<double>;

sg::Tensor number(double value) { return sg::Tensor::full({1}, value); }

TEST_CASE("A state lasts from pass to pass, belongs to one executor and can be reset", "[executor]") {
  const sg::Symbol total = sg::state("total");
  const sg::Symbol graph = sg::group({sg::write_state(total, total + sg::variable("x")), total * 1});
  sg::Executor net = sg::bind(sg::from_json(sg::to_json(graph)), {.inputs = {{"x", {1}}}});
  CHECK(net.parameters().empty());
  net.forward({{"x", number(2)}});
  const std::vector<sg::Tensor> outputs = net.forward({{"x", number(3)}});
  CHECK(outputs[0].item() == 5);
  CHECK(outputs[1].item() == 2);
  CHECK(net.share().forward({{"x", number(1)}})[0].item() == 1);
  CHECK(net.states().at("total").item() == 5);
  net.reset_states();
  CHECK(net.forward({{"x", number(7)}})[0].item() == 7);

  CHECK_REFUSES("a variable that state() made", sg::write_state(sg::variable("w"), total));
  CHECK_REFUSES("both write the state",
                sg::bind(sg::write_state(total, total + 1) + sg::write_state(total, sg::variable("x")),
                         {.inputs = {{"x", {1}}}}));
  CHECK_REFUSES("executor's own", sg::bind(graph, {.inputs = {{"x", {1}}}, .parameters = {{"total", number(1)}}}));
}

TEST_CASE("Decoding with a cache takes one plan, copies no cache, and equals attention over all tokens", "[executor]") {
  constexpr int64_t capacity = 4096;
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol position = sg::variable("position");
  const sg::Symbol cache = sg::write_state(sg::state("cache", {.shape = sg::Shape{1, 2, capacity, 8}}), x, position, 2);
  int plans = 0;
  sg::Executor net =
      sg::bind(sg::attention({.query = x, .key = cache, .value = cache, .position = position}, {.causal = true}),
               {.inputs = {{"x", {1, 2, 1, 8}}, {"position", {1}}},
                .trace = [&](std::string_view pass, const std::string&) { plans += pass == "lower"; }});
  // What lies beyond the position must not matter.
  net.states().at("cache").fill(std::nan(""));
  const sg::Tensor tokens = random({5, 2, 1, 8}, -1, 1, sg::DType::float32);
  const sg::Symbol all = sg::swap_axes(x, 0, 2);
  const sg::Tensor expected =
      evaluate(sg::swap_axes(sg::attention({all, all, all}, {.causal = true}), 0, 2), {{"x", tokens}})[0];
  for (int64_t i = 0; i < 5; ++i) {
    const sg::TensorMap inputs{{"x", tokens.slice(i, i + 1)}, {"position", sg::Tensor::from({1}, {i})}};
    CHECK(difference(net.forward(inputs)[0], expected.slice(i, i + 1)) < 1e-6);
  }
  CHECK(plans == 1);
  CHECK(net.arena_bytes() < net.states().at("cache").bytes() / 4);
  CHECK_REFUSES("out of range",
                net.forward({{"x", tokens.slice(0, 1)}, {"position", sg::Tensor::from({1}, {capacity})}}));
}

TEST_CASE("A state that is changed in part keeps its old value for later readers, and passes gradients", "[executor]") {
  const sg::Symbol row = sg::state("row", {.shape = sg::Shape{3}});
  const sg::Symbol written = sg::write_state(row, sg::variable("w"), sg::variable("at"), 0);
  sg::Executor net =
      sg::bind(sg::square(written) + row, {.inputs = {{"at", {1}}}, .parameters = {{"w", number(3)}}, .train = true});
  const auto at = [](int64_t place) { return sg::TensorMap{{"at", sg::Tensor::from({1}, {place})}}; };
  CHECK(values(net.forward(at(0))[0]) == Values{9, 0, 0});
  CHECK(values(net.forward(at(2))[0]) == Values{12, 0, 9});
  net.backward();
  CHECK(net.gradients().at("w").item() == 6);
}

}  // namespace
}  // namespace testing::state

#include <set>

#include "tests/support/blocks.hpp"
#include "tests/support/check.hpp"

namespace testing::sections {
namespace {

/// Beside an executor of the same weights that has no optimisation.
struct Pair {
  explicit Pair(int depth)
      : layers(depth),
        net(sg::bind(transformer_blocks(depth),
                     {.inputs = block_shapes(depth, 1, 3, 2),
                      .trace = [this](std::string_view pass, const std::string&) { compiled += pass == "lower"; }})),
        plain(sg::bind(
            transformer_blocks(depth),
            {.inputs = block_shapes(depth, 1, 3, 2), .parameters = net.parameters(), .passes = sg::Passes::none()})) {
    for (const auto& [name, weight] : net.parameters()) weight.copy_from(random(weight.shape(), -0.3, 0.3));
  }

  sg::TensorMap inputs(int64_t batch, int64_t tokens, int64_t past) const {
    sg::TensorMap all;
    for (const auto& [name, shape] : block_shapes(layers, batch, tokens, past))
      all[name] = random(shape, -1, 1, sg::DType::float32);
    return all;
  }

  /// Returns the number of graphs that were compiled for it.
  int check(const sg::TensorMap& given) {
    compiled = 0;
    const std::vector<sg::Tensor> expected = plain.forward(given);
    const std::vector<sg::Tensor> outputs = net.forward(given);
    for (size_t i = 0; i < outputs.size(); ++i) CHECK(difference(outputs[i], expected[i]) < 1e-5);
    return compiled;
  }

  int layers;
  int compiled = 0;
  sg::Executor net;
  sg::Executor plain;
};

TEST_CASE("A new shape compiles as much of a deep model as of a shallow one", "[passes]") {
  Pair shallow(6);
  Pair deep(60);
  for (const auto& [batch, tokens, past] : {std::tuple(2, 5, 0), {1, 1, 7}, {1, 1, 8}, {3, 40, 9}}) {
    const int compiled = shallow.check(shallow.inputs(batch, tokens, past));
    CHECK(compiled > 1);
    CHECK(deep.check(deep.inputs(batch, tokens, past)) == compiled);
  }
  // With the stream's shape known, only what reads the past is left.
  CHECK(deep.check(deep.inputs(1, 1, 20)) < deep.check(deep.inputs(4, 2, 20)));
}

TEST_CASE("Equal blocks follow their own weights when those change", "[passes]") {
  Pair pair(6);
  const sg::TensorMap inputs = pair.inputs(2, 4, 1);
  pair.check(inputs);
  for (const char* name : {"3.up.weight", "5.in.weight", "0.down.bias"}) {
    pair.net.parameters().at(name).fill(0.05);
    CHECK(pair.check(inputs) == 0);
  }
}

TEST_CASE("A shape that one block refuses is named as in the whole graph", "[passes]") {
  Pair pair(6);
  sg::TensorMap inputs = pair.inputs(2, 4, 1);
  inputs["past.4"] = sg::Tensor::zeros({2, 2, 1, 7});
  CHECK_REFUSES("past.4", pair.net.forward(inputs));
  CHECK(pair.check(pair.inputs(3, 5, 1)) > 1);
}

TEST_CASE("A bad index is blamed on its own block, whichever was compiled", "[passes]") {
  sg::Symbol x = sg::variable("x");
  const auto indices = [](int64_t count) {
    sg::TensorMap all{{"x", sg::Tensor::zeros({count, 4})}};
    for (int block = 0; block < 8; ++block) all["ids" + std::to_string(block)] = sg::Tensor::zeros({count});
    return all;
  };
  for (int block = 0; block < 8; ++block) {
    const std::string number = std::to_string(block);
    const sg::Symbol rows =
        sg::embedding(sg::variable("ids" + number), {.input_dim = 3, .output_dim = 4, .mode = sg::IndexMode::raise},
                      "table" + number);
    x = x + sg::fully_connected(sg::tanh(x), {.num_hidden = 4}) * rows;
  }
  int compiled = 0;
  sg::BindOptions options{.trace = [&](std::string_view pass, const std::string&) { compiled += pass == "lower"; }};
  for (const auto& [name, input] : indices(1)) options.inputs[name] = input.shape();
  sg::Executor net = sg::bind(x, options);
  sg::initialize(net);
  compiled = 0;
  const sg::TensorMap inputs = indices(2);
  inputs.at("ids3").fill(3);
  CHECK_REFUSES("\"table3\"", net.forward(inputs));
  CHECK(compiled > 1);
}

TEST_CASE("Outputs that grow with each call reuse their memory, and those that are held stay", "[executor]") {
  sg::Executor net = sg::bind(sg::variable("x") + 1, {.inputs = {{"x", {1}}}});
  const sg::Tensor held = net.forward({{"x", sg::Tensor::full({1000}, 1)}})[0];
  sg::Tensor last;
  std::set<const void*> places;
  for (int64_t length = 1001; length < 1200; ++length) {
    const sg::Tensor next = net.forward({{"x", sg::Tensor::full({length}, static_cast<double>(length))}})[0];
    if (last.defined()) CHECK(values(last) == std::vector<double>(length - 1, static_cast<double>(length)));
    places.insert(next.data());
    last = next;
  }
  CHECK(places.size() <= 4);
  CHECK(values(held) == std::vector<double>(1000, 2));
}

}  // namespace
}  // namespace testing::sections

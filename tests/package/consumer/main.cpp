// Trains through an operator of its own, on its own buffers; then saves the model into a folder and loads it again.

#include <fmt/format.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <symgraph/symgraph.hpp>

namespace {

namespace sg = symgraph;

sg::HostOperator cube() {
  const auto forward = [](const sg::HostCall& call) {
    const auto x = call.inputs[0].values<float>();
    const auto y = call.outputs[0].mutable_values<float>();
    for (size_t i = 0; i < x.size(); ++i) y[i] = x[i] * x[i] * x[i];
  };
  const auto backward = [](const sg::HostCall& call) {
    const auto x = call.inputs[0].values<float>();
    const auto dy = call.output_gradients[0].values<float>();
    const auto dx = call.input_gradients[0].mutable_values<float>();
    for (size_t i = 0; i < x.size(); ++i) dx[i] = 3 * x[i] * x[i] * dy[i];
  };
  return {.name = "cube", .forward = forward, .backward = backward};
}

/// Learns that y = (2x)^3, and returns what the reloaded model gives for x = 1.5.
double learn(const std::string& prefix) {
  const std::array<float, 4> xs{-0.5, -0.25, 0.25, 0.5};
  const std::array<float, 4> ys{-1, -0.125, 0.125, 1};
  float weight = 1;
  float loss = 0;

  const sg::Symbol y = cube()({sg::fully_connected(sg::variable("x"), {.num_hidden = 1, .no_bias = true}, "fc")});
  auto net = sg::bind(sg::mean(sg::square(y - sg::variable("y"))),
                      {.inputs = {{"x", {4, 1}}, {"y", {4, 1}}},
                       .parameters = {{"fc_weight", sg::Tensor::borrow(&weight, {1, 1})}},
                       .train = true});
  net.write_output_to(0, sg::Tensor::borrow(&loss, {1}));
  sg::Sgd sgd{.learning_rate = 0.3};
  for (int step = 0; step < 100; ++step)
    sgd.step(net, {{"x", sg::Tensor::borrow(xs.data(), {4, 1})}, {"y", sg::Tensor::borrow(ys.data(), {4, 1})}});
  fmt::print("weight {:.4f}, loss {:.1e}, {} nodes\n", weight, loss,
             nlohmann::json::parse(sg::to_json(y))["nodes"].size());

  sg::save(y, prefix + "-symbol.json");
  sg::save_weights(y, net.parameters(), prefix + "-0000.params");
  sg::register_operator(cube());
  return sg::load_model(prefix + "-symbol.json", prefix + "-0000.params")
      .predict(sg::Tensor::full({1, 1}, 1.5))[0]
      .item();
}

bool catches_errors() {
  try {
    sg::from_json("{}");
  } catch (const sg::Error& error) {
    fmt::print("caught: {}\n", error.what());
    return true;
  }
  return false;
}

}  // namespace

int main() { return std::abs(learn("cube") - 27) < 1e-3 && catches_errors() ? 0 : 1; }

#include "tests/support/check.hpp"

namespace testing {
namespace {

TEST_CASE("A scope names weights, and layers that are given one scope share them", "[symbol]") {
  const sg::Scope model;
  const auto block = [&](const sg::Symbol& x, int64_t number) {
    return sg::fully_connected(x, {.num_hidden = 1}, model / "blocks" / number);
  };
  const sg::Symbol y = block(block(block(sg::variable("x"), 0), 0), 1) * model.variable("gain");
  CHECK(y.list_arguments() ==
        std::vector<std::string>{"x", "blocks.0.weight", "blocks.0.bias", "blocks.1.weight", "blocks.1.bias", "gain"});
  sg::TensorMap twos;
  for (const std::string& name : y.list_arguments())
    twos[name] = sg::Tensor::full(name.ends_with("bias") ? sg::Shape{1} : sg::Shape{1, 1}, 2);
  CHECK(evaluate(y.internals()["blocks.0"], twos)[0].item() == 6);
  CHECK(evaluate(y.internals()["blocks.0#2"], twos)[0].item() == 14);
  CHECK(evaluate(y, twos)[0].item() == 60);

  CHECK((model / "blocks" / 0).variable("bias").is(y.internals()["blocks.0.bias"]));
  CHECK_FALSE(sg::Scope().variable("gain").is(model.variable("gain")));
  CHECK_REFUSES("another shape or dtype", model.variable("gain", {.shape = sg::Shape{2}}));
}

TEST_CASE("In a scope, a normalisation's weights have PyTorch's names and still start as the identity", "[symbol]") {
  sg::Executor net = sg::bind(sg::batch_norm(sg::variable("x"), {}, sg::Scope("norm")), {.inputs = {{"x", {2, 1}}}});
  sg::initialize(net);
  for (const auto& [name, start] : {std::pair("weight", 1), {"bias", 0}, {"running_mean", 0}, {"running_var", 1}})
    CHECK(net.parameters().at(std::string("norm.") + name).item() == start);
}

}  // namespace
}  // namespace testing

#include "tests/support/check.hpp"

namespace testing {
namespace {

using Names = std::vector<std::string>;

sg::Symbol small_net() {
  const sg::Symbol hidden =
      sg::batch_norm(sg::fully_connected(sg::variable("data"), {.num_hidden = 4}, "fc1"), {}, "bn");
  return sg::softmax_output(sg::fully_connected(hidden, {.num_hidden = 2, .no_bias = true}, "fc2"), {}, "softmax");
}

TEST_CASE("layers make their own variables, named as in MXNet", "[symbol]") {
  const sg::Symbol net = small_net();
  CHECK(net.list_arguments() ==
        Names{"data", "fc1_weight", "fc1_bias", "bn_gamma", "bn_beta", "fc2_weight", "softmax_label"});
  CHECK(net.list_auxiliary_states() == Names{"bn_moving_mean", "bn_moving_var"});
  CHECK(net.list_outputs() == Names{"softmax_output"});
}

TEST_CASE("inner values and the outputs of a group are found by name", "[symbol]") {
  const sg::Symbol inner = small_net().internals();
  CHECK(inner["fc1_output"].is(inner["fc1"]));
  CHECK(inner["fc1"].list_arguments() == Names{"data", "fc1_weight", "fc1_bias"});
  CHECK_REFUSES("did you mean \"fc1_output\"", inner["fc1_ouptut"]);

  const sg::Symbol parts = sg::split(sg::variable("x"), {.num_outputs = 2}, "parts");
  CHECK(sg::group({parts, inner["data"]}).list_outputs() == Names{"parts_output0", "parts_output1", "data"});
  CHECK_REFUSES("has 2 outputs; pick one", sg::relu(parts));
  CHECK_REFUSES("there is no output 2", parts[2]);
}

TEST_CASE("substitution shares what both graphs hold, and changes neither", "[symbol][fault]") {
  const sg::Symbol a = 2 * sg::variable("x");
  const sg::Symbol b = sg::variable("y") + a;
  const sg::Symbol composed = b.substitute({{"y", a}});
  CHECK(composed.list_arguments() == Names{"x"});
  CHECK(composed.inputs()[0].is(composed.inputs()[1]));
  CHECK(b.list_arguments() == Names{"y", "x"});
  CHECK(evaluate(composed, {{"x", tensor({}, {3})}})[0].item() == 12);
  CHECK_REFUSES("no variable \"z\"", b.substitute({{"z", a}}));
}

TEST_CASE("automatic names never collide with those of a loaded graph", "[symbol][fault]") {
  const sg::Symbol loaded =
      sg::from_json(R"({"nodes": [{"op": "null", "name": "fullyconnected900000_weight"}], "heads": [[0, 0]]})");
  const sg::Symbol first = sg::fully_connected(loaded, {.num_hidden = 1});
  CHECK(first.name() == "fullyconnected900001");
  CHECK(sg::fully_connected(first, {.num_hidden = 1}).name() == "fullyconnected900002");
}

TEST_CASE("nodes remember their line", "[symbol]") {
  const sg::Symbol x = sg::variable("x");
  const std::string here = "symbol_test.cpp:" + std::to_string(__LINE__ + 1);
  const std::vector nodes{sg::relu(x), sg::relu(x, "named"), x + x, 2 * x, -x, sg::variable("y")};
  for (const sg::Symbol& node : nodes) CHECK(node.location() == here);
}

TEST_CASE("user attributes are kept beside the operator's", "[symbol]") {
  const sg::Symbol plain = sg::fully_connected(sg::variable("x"), {.num_hidden = 3}, "fc");
  const sg::Symbol marked = plain.with_attribute("lr_mult", "0.1");
  CHECK(marked.attributes() == sg::Attributes{{"__lr_mult__", "0.1"}, {"num_hidden", "3"}});
  CHECK(sg::from_json(sg::to_json(marked)).attribute("lr_mult") == "0.1");
  CHECK(!plain.attribute("lr_mult"));
}

TEST_CASE("a symbol prints one node to a line", "[symbol]") {
  CHECK(to_string(sg::clip(sg::variable("x", {.shape = sg::Shape{2}}), 0, 6, "c")) ==
        "x = variable(__shape__=(2,))\nc = clip(x, a_max=6, a_min=0)\nreturn c");
}

}  // namespace
}  // namespace testing

#include "symgraph/io/register_operator.hpp"
#include "tests/support/check.hpp"
#include "tests/support/temporary_folder.hpp"

namespace testing {
namespace {

using sg::DType;
using Values = std::vector<double>;

sg::Symbol detector() {
  const sg::Symbol data = sg::variable("data", {.shape = sg::Shape{32, 1, 12}});
  const sg::Symbol sums = sg::convolution(data, {.kernel = {2}, .num_filter = 1}, "conv");
  return sg::group({sums, sg::softmax_output(sums, {.multi_output = true}, "softmax")});
}

sg::TensorMap detector_weights() {
  return {{"conv_weight", tensor({1, 1, 2}, {1, 1}, DType::float32)},
          {"conv_bias", tensor({1}, {100}, DType::float32)}};
}

TEST_CASE("one call loads a model that predicts on any shape", "[model]") {
  const sg::testing::TemporaryFolder folder;
  sg::TensorMap weights = detector_weights();
  weights.emplace("old_head_weight", random({2}));
  sg::save(detector(), folder / "模型-symbol.json");
  sg::save_tensors(weights, folder / "模型-0000.params");

  sg::Predictor model = sg::load_model(folder / "模型-symbol.json", folder / "模型-0000.params");
  CHECK(model.inputs() == std::vector<std::string>{"data"});
  CHECK(model.unused_weights() == std::vector<std::string>{"old_head_weight"});
  CHECK(values(model.predict(tensor({1, 1, 3}, {1, 2, 3}, DType::uint8))[0]) == Values{103, 105});
  CHECK(values(model.predict(tensor({2, 1, 2}, {1, 2, 3, 4.5}))[0]) == Values{103, 107.5});
  CHECK_REFUSES("are two arguments swapped", sg::load_model(folder / "模型-0000.params", folder / "模型-symbol.json"));
}

TEST_CASE("a label that other operators prepare is not needed to predict", "[model]") {
  const sg::Symbol label = sg::reshape(sg::transpose(sg::variable("label")), {{-1}});
  sg::Predictor model(sg::softmax_output({sg::variable("data"), label}, {}, "softmax"), {});
  CHECK(model.inputs() == std::vector<std::string>{"data"});
  CHECK(values(model.predict(tensor({1, 2}, {3, 3}))[0]) == Values{0.5, 0.5});
  CHECK(values(model.predict(tensor({2, 1}, {3, 4}))[0]) == Values{1, 1});

  const sg::Symbol loss = sg::cross_entropy(sg::variable("data"), label, {}, "loss");
  const sg::Tensor even = tensor({1, 2}, {3, 3});
  CHECK_REFUSES("label (for loss)", sg::Predictor(loss, {}).predict(even));
  const double value = sg::Predictor(loss, {}).predict({{"data", even}, {"label", tensor({1, 1}, {0})}})[0].item();
  CHECK(std::abs(value - std::log(2.0)) < 1e-12);
}

TEST_CASE("an autoencoder's data is its input, though it is also its label", "[model]") {
  const sg::Symbol data = sg::variable("data");
  sg::Predictor model(sg::linear_regression_output({data * 2, data}), {});
  CHECK(values(model.predict(tensor({1, 2}, {1, 2}))[0]) == Values{2, 4});
}

TEST_CASE("missing and misshapen weights are reported by name", "[model]") {
  sg::TensorMap weights = detector_weights();
  weights["conv_bias"] = random({3}, 0, 1, DType::float32);
  CHECK_REFUSES("bias \"conv_bias\", float32[3]", sg::Predictor(detector(), weights));
  weights["conv0_bias"] = weights.extract("conv_bias").mapped();
  CHECK_REFUSES(R"(the weights lack "conv_bias"; the graph does not use their "conv0_bias")",
                sg::Predictor(detector(), weights));
}

struct Shift {
  static constexpr std::string_view name = "Custom:shift", doc = "Adds a number.";
  double by = 0;

  void fields(sg::Fields& f) { f("by", by, "The number."); }
  static void relate(const sg::Rule& r) {
    const sg::Type t = r.type(sg::floating);
    const sg::Dims shape = r.dims();
    r.input("data", t, shape);
    r.output(t, shape);
  }
  sg::Symbol expand(const sg::Expansion& e) const { return e.input() + by; }
};

std::string graph_with(const std::string& op, const std::string& attributes) {
  return R"({"nodes": [{"op": "null", "name": "x"}, {"op": ")" + op +
         R"(", "name": "n", "inputs": [[0, 0, 0]], "attrs": {)" + attributes + R"(}}], "heads": [[1, 0, 0]]})";
}

TEST_CASE("a registered operator stands for a Custom node", "[model]") {
  const std::string json = graph_with("Custom", R"("op_type": "shift", "by": "2.5")");
  CHECK_REFUSES("unknown operator \"Custom:shift\"", sg::from_json(json));
  sg::register_operator<Shift>();
  const std::string saved = sg::to_json(sg::from_json(json));
  CHECK_CONTAINS(saved, R"("op": "Custom", "name": "n", "attrs": {"by": "2.5", "op_type": "shift"})");
  CHECK(evaluate(sg::from_json(saved), {{"x", tensor({}, {1})}})[0].item() == 3.5);
  CHECK_REFUSES("already an operator", sg::register_operator<Shift>());
}

TEST_CASE("loading can be told to ignore unknown attributes", "[model]") {
  const std::string json = graph_with("relu", R"("fork_option": "1")");
  CHECK_REFUSES("unknown attribute \"fork_option\"", sg::from_json(json));
  CHECK(sg::from_json(json, {.ignore_unknown_attributes = true}).attribute("fork_option") == "1");
}

}  // namespace
}  // namespace testing

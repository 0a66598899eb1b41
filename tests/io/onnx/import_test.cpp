#include <cmath>

#include "tests/io/onnx/model_file.hpp"

namespace testing::onnx_import {
namespace {

using sg::DType;
using Values = std::vector<double>;

/// The outputs of one node, whose inputs are all inputs of the model.
std::vector<sg::Tensor> run_node(const std::string& op, const std::vector<sg::Tensor>& inputs,
                                 onnx::SettingList settings = {}, int64_t opset = 23, size_t outputs = 1) {
  ModelFile file(opset);
  ModelFile::Names names;
  sg::TensorMap given;
  for (const sg::Tensor& input : inputs) {
    names.push_back(input.defined() ? "x" + std::to_string(names.size()) : "");
    if (!input.defined()) continue;
    file.input(names.back(), input.shape(), input.dtype());
    given[names.back()] = input;
  }
  ModelFile::Names results{"y0", "y1", "y2"};
  results.resize(outputs);
  return file.node(op, names, results, settings).outputs(results).predict(given);
}

Values result(const std::string& op, const std::vector<sg::Tensor>& inputs, onnx::SettingList settings = {},
              int64_t opset = 23) {
  return values(run_node(op, inputs, settings, opset)[0]);
}

sg::Tensor counting(const sg::Shape& shape) {
  Values all(shape.elements());
  for (size_t i = 0; i < all.size(); ++i) all[i] = static_cast<double>(i);
  return floats(shape, all);
}

TEST_CASE("ONNX's operators compute what it specifies", "[onnx]") {
  CHECK(result("Mod", {integers({-7, 7}), integers({3, -3})}) == Values{2, -2});
  CHECK(result("Mod", {integers({-7, 7}), integers({3, -3})}, {{"fmod", 1}}) == Values{-1, 1});
  CHECK(result("Div", {integers({-7, 7}), integers({2})}) == Values{-3, 3});
  CHECK(result("Round", {floats({3}, {0.5, 1.5, -2.5})}) == Values{0, 2, -2});
  CHECK(result("Gather", {counting({3, 2}), integers({-1, 0})}) == Values{4, 5, 0, 1});
  CHECK(result("Slice", {counting({5}), integers({-1}), integers({-9}), integers({0}), integers({-2})}) ==
        Values{4, 2, 0});
  CHECK(result("Pad", {counting({3}), integers({2, 1})}, {{"mode", "reflect"}}) == Values{2, 1, 0, 1, 2, 1});
  CHECK(result("Einsum", {counting({2, 2})}, {{"equation", "ii->i"}}) == Values{0, 3});
  CHECK(result("Trilu", {counting({2, 2})}, {{"upper", 0}}) == Values{0, 0, 2, 3});
  CHECK(result("NonZero", {floats({2, 2}, {0, 1, 1, 0})}) == Values{0, 1, 1, 0});
  CHECK(result("ScatterND", {counting({3}), tensor({2, 1}, {1, 1}, DType::int64), floats({2}, {5, 7})},
               {{"reduction", "add"}}) == Values{0, 13, 2});
  CHECK(result("Conv", {counting({1, 1, 4}), floats({1, 1, 2}, {1, 10})}, {{"auto_pad", "SAME_LOWER"}}) ==
        Values{0, 10, 21, 32});
  CHECK(result("ConvTranspose", {floats({1, 1, 2}, {1, 2}), floats({1, 1, 3}, {1, 10, 100})},
               {{"strides", Integers{2}}}) == Values{1, 10, 102, 20, 200});
  CHECK(result("MaxPool", {counting({1, 1, 5})},
               {{"kernel_shape", Integers{2}}, {"strides", Integers{2}}, {"ceil_mode", 1}}) == Values{1, 3, 4});
  CHECK(result("Resize", {counting({2}), {}, floats({1}, {2})}, {{"mode", "linear"}}) == Values{0, 0.25, 0.75, 1});
  CHECK(result("QuantizeLinear", {floats({3}, {1, 3, 1000}), floats({}, {2}), tensor({}, {10}, DType::uint8)}) ==
        Values{10, 12, 255});
  CHECK(result("MatMulInteger", {tensor({1, 2}, {255, 255}, DType::uint8), tensor({2, 1}, {127, 127}, DType::int8)}) ==
        Values{64770});
  const std::vector<sg::Tensor> top = run_node("TopK", {floats({4}, {1, 3, 3, 2}), integers({2})}, {}, 23, 2);
  CHECK(values(top[1]) == Values{1, 2});
  CHECK_REFUSES("out of range", result("Gather", {counting({3}), integers({3})}));
}

TEST_CASE("Unsigned integers wrap, and keep all their bits", "[onnx]") {
  const sg::Tensor sum = run_node("Add", {tensor({1}, {65535}, DType::uint16), tensor({1}, {3}, DType::uint16)})[0];
  CHECK(sum.dtype() == DType::uint16);
  CHECK(values(sum) == Values{2});
  const sg::Tensor large = sg::Tensor::from<uint64_t>({2}, {UINT64_MAX - 1, 5});
  const sg::Tensor five = sg::Tensor::from<uint64_t>({1}, {5});
  CHECK(result("Greater", {large, five}) == Values{1, 0});
  CHECK(run_node("Sub", {large, five})[0].values<uint64_t>()[0] == UINT64_MAX - 6);
}

TEST_CASE("An older opset keeps its own meaning", "[onnx]") {
  const sg::Tensor zeros = sg::Tensor::zeros({1, 2, 2});
  CHECK(result("Softmax", {zeros}, {}, 11) == Values(4, 0.25));
  CHECK(result("Softmax", {zeros}, {}, 13) == Values(4, 0.5));
  CHECK(result("Add", {counting({2, 2}), floats({2}, {10, 20})}, {{"broadcast", 1}, {"axis", 0}}, 6) ==
        Values{10, 11, 22, 23});
  CHECK(result("Clip", {counting({3})}, {{"max", 1.0}}, 6) == Values{0, 1, 1});
  CHECK(result("ReduceSum", {counting({2, 2})}, {{"axes", Integers{1}}}, 11) == Values{1, 5});
  CHECK(result("Resize", {counting({2, 3}), floats({2}, {1.5, 0.67})}, {}, 10) == Values{0, 2, 0, 2, 3, 5});
  CHECK_REFUSES("opset 99", result("Relu", {zeros}, {}, 99));
}

TEST_CASE("One error lists all that an ONNX model needs and symgraph lacks", "[onnx]") {
  ModelFile file;
  file.input("x").node("SequenceConstruct", {"x"}, {"list"}).node("TfIdfVectorizer", {"list"}, {"counts"});
  file.node("Relu", {"counts"}, {"y"}, {{"novel", 1}}).outputs({"y"});
  const std::string message = error_of([&] { file.load(); });
  for (const char* part : {"SequenceConstruct", "TfIdfVectorizer", "the attribute novel of Relu"})
    CHECK_CONTAINS(message, part);
}

TEST_CASE("ONNX nodes may come in any order, but not in a circle", "[onnx]") {
  ModelFile file;
  file.input("x").node("Neg", {"t"}, {"y"}).node("Abs", {"x"}, {"t"}).outputs({"y"});
  CHECK(values(file.predict({{"x", floats({1}, {-2})}})[0]) == Values{-2});
  file.model.graph.nodes[1].inputs = {"y"};
  CHECK_REFUSES("depends on itself", file.load());
}

TEST_CASE("Named extents flow through an exporter's shape arithmetic", "[onnx]") {
  const sg::Symbol graph = onnx_attention().load();
  CHECK(sg::to_string(sg::infer_partial(graph).outputs[0].shape.value()) == "(2*batch*sequence, sequence)");
  CHECK(sg::infer(graph, {.shapes = {{"x", {3, 5, 8}}}}).outputs[0].shape == sg::Shape{30, 5});

  int stages = 0;
  const auto count = [&](std::string_view pass, const std::string&) { stages += pass == "lower" ? 1 : 0; };
  sg::Executor net = sg::bind(graph, {.inputs = {{"x", {3, 5, 8}}}, .trace = count});
  CHECK(difference(net.forward({{"x", sg::Tensor::zeros({3, 5, 8})}})[0], sg::Tensor::full({30, 5}, 0.2)) < 1e-6);
  CHECK(stages == 1);
  CHECK(net.forward({{"x", sg::Tensor::zeros({1, 2, 8})}})[0].shape() == sg::Shape{4, 2});
}

TEST_CASE("Extents of one name are equal, and a conflict names them", "[onnx]") {
  const int64_t batch = sg::named_extent("batch");
  const sg::Symbol a = sg::variable("a", {.shape = sg::Shape{batch, 2}});
  const sg::Symbol b = sg::variable("b", {.shape = sg::Shape{batch, 3}});
  const sg::Symbol both = sg::group({sg::concat({a, a}, 0), b});
  CHECK(sg::to_string(sg::infer_partial(sg::from_json(sg::to_json(both))).outputs[0].shape.value()) == "(2*batch, 2)");
  CHECK(sg::infer(both, {.shapes = {{"a", {7, 2}}}}).outputs[1].shape == sg::Shape{7, 3});
  CHECK_REFUSES("batch", sg::infer(both, {.shapes = {{"a", {7, 2}}, {"b", {8, 3}}}}));
}

TEST_CASE("ONNX's loops and branches run, and give gradients to what they capture", "[onnx]") {
  // y = x * w^turns if x sums to more than 0, and otherwise -x.
  ModelFile turn;
  turn.input("i", {}, DType::int64).input("on", {}, DType::boolean).input("state");
  turn.node("Mul", {"state", "w"}, {"next"}).outputs({"on", "next"});
  const ModelFile repeated =
      ModelFile().node("Loop", {"turns", "", "x"}, {"power"}).subgraph("body", turn).outputs({"power"});
  ModelFile file;
  file.input("x", sg::Shape{2})
      .weight("w", floats({2}, {2, 3}))
      .weight("turns", tensor({}, {3}, DType::int64))
      .weight("zero", floats({}, {0}))
      .node("ReduceSum", {"x"}, {"sum"})
      .node("Greater", {"sum", "zero"}, {"is_positive"})
      .node("If", {"is_positive"}, {"y"})
      .subgraph("then_branch", repeated)
      .subgraph("else_branch", ModelFile().node("Neg", {"x"}, {"negated"}).outputs({"negated"}))
      .outputs({"y"});

  sg::Executor net = sg::bind(file.load(), {.inputs = {{"x", {2}}}, .train = true});
  CHECK(values(net.forward({{"x", floats({2}, {1, 2})}})[0]) == Values{8, 54});
  net.backward();
  CHECK(values(net.gradients().at("w")) == Values{12, 54});
  CHECK(values(net.forward({{"x", floats({2}, {1, -2})}})[0]) == Values{-1, 2});
}

TEST_CASE("An ONNX loop stacks as many turns as it takes, and a scan runs either way", "[onnx]") {
  ModelFile turn;
  turn.input("i", {}, DType::int64).input("on", {}, DType::boolean).input("state");
  turn.node("Add", {"state", "state"}, {"next"}).node("Less", {"next", "bound"}, {"again"});
  ModelFile loop;
  loop.input("x", sg::Shape()).weight("bound", floats({}, {10})).weight("yes", tensor({}, {1}, DType::boolean));
  loop.node("Loop", {"", "yes", "x"}, {"last", "all"}).subgraph("body", turn.outputs({"again", "next", "next"}));
  CHECK(values(loop.outputs({"all"}).predict({{"x", floats({}, {1.5})}})[0]) == Values{3, 6, 12});

  const ModelFile step = ModelFile().input("sum").input("item").node("Add", {"sum", "item"}, {"s"}).outputs({"s", "s"});
  ModelFile scan;
  scan.input("x").weight("zero", floats({}, {0}));
  scan.node("Scan", {"zero", "x"}, {"total", "sums"}, {{"num_scan_inputs", 1}, {"scan_input_directions", Integers{1}}});
  CHECK(values(scan.subgraph("body", step).outputs({"sums"}).predict({{"x", counting({3})}})[0]) == Values{2, 3, 3});
}

TEST_CASE("Imported operators have the gradients that finite differences give", "[onnx]") {
  ModelFile file(23);
  file.input("x", sg::Shape{3, 2, 4}, DType::float64)
      .weight("W", random({2, 8, 4}))
      .weight("R", random({2, 8, 2}))
      .weight("scale", random({2}))
      .node("LSTM", {"x", "W", "R"}, {"states"}, {{"hidden_size", 2}, {"direction", "bidirectional"}})
      .node("RMSNormalization", {"states", "scale"}, {"normal"}, {{"stash_type", 11}, {"epsilon", 0.5}})
      .node("Attention", {"normal", "states", "normal"}, {"mixed"}, {{"is_causal", 1}})
      .node("Gelu", {"mixed"}, {"y"}, {{"approximate", "tanh"}})
      .outputs({"y"});
  const sg::Symbol graph = file.load();
  sg::TensorMap all = sg::concrete_values(graph);
  all["x"] = random({3, 2, 4});
  CHECK(sg::check_gradients(graph, all).error < 1e-6);
}

TEST_CASE("Training leaves an ONNX model's buffers, masks and constants alone, but not its weights", "[onnx]") {
  const std::map<std::string, sg::Tensor> held{{"val_3", floats({1}, {2})},
                                               {"norm.std", floats({2}, {0.2, 0.3})},
                                               {"attention.bias", floats({2, 2}, {1, 0, 1, 1})}};
  ModelFile file;
  file.input("x").weight("onnx::PRelu_8", floats({1}, {0.25})).weight("logit_scale", floats({1}, {1}));
  ModelFile::Names terms{"active", "logit_scale"};
  for (const auto& [name, value] : held) file.weight(terms.emplace_back(name), value);
  file.node("PRelu", {"x", "onnx::PRelu_8"}, {"active"}).node("Sum", terms, {"y"}).outputs({"y"});
  const sg::Symbol graph = file.load();
  for (const auto& [name, value] : sg::concrete_values(graph)) {
    INFO(name);
    CHECK((graph.internals()[name].attribute("lr_mult") == "0") == held.contains(name));
  }
}

TEST_CASE("An imported graph saves as JSON, and loads again", "[onnx]") {
  const sg::Symbol graph = onnx_attention().load();
  const sg::Tensor x = random({2, 3, 8}, -1, 1, DType::float32);
  sg::Predictor again(sg::from_json(sg::to_json(graph)), sg::concrete_values(graph));
  CHECK(values(again.predict(x)[0]) == values(sg::Predictor(graph, {}).predict(x)[0]));
}

}  // namespace
}  // namespace testing::onnx_import

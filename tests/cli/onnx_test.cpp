#include "tests/cli/training_workspace.hpp"
#include "tests/io/onnx/model_file.hpp"

namespace symgraph::testing::cli {
namespace {

using ::testing::values;

/// With `model.onnx`, and data for it in `xy.npz`.
struct OnnxWorkspace : TrainingWorkspace {
  OnnxWorkspace() {
    ::testing::onnx_classifier().save(folder / "model.onnx");
    const TensorMap data = largest_of_three(4000);
    put("xy.npz", {{"x", data.at("data")}, {"label", data.at("label")}});
  }

  bool is_changed(const std::string& weight) const {
    return values(get("new.onnx").at(weight)) != values(get("model.onnx").at(weight));
  }
  double accuracy() const {
    Accuracy measure;
    measure.update(load_model(folder / "new.onnx").predict(get("xy.npz").at("x"))[0], get("xy.npz").at("label"));
    return measure.value();
  }
};

TEST_CASE_METHOD(OnnxWorkspace, "Every command takes an ONNX model", "[cli][onnx]") {
  CHECK_THAT(succeeds("infer model.onnx"), ContainsSubstring("(batch, 3)"));
  CHECK_THAT(succeeds("show model.onnx --shape x=rows,6"), ContainsSubstring("(rows, 16)"));
  succeeds("bench model.onnx --shape x=4,6 --seconds 0.01");
  fails(1, "bench model.onnx", "\"x\" has open extents");

  put("x.npz", {{"x", ::testing::random({2, 6})}});
  succeeds("run model.onnx --inputs x.npz --out y.npz --grads g.npz");
  CHECK(::testing::difference(get("y.npz").at("output0"), Tensor::full({2, 3}, 1.0 / 3)) < 1e-6);
  for (const char* name : {"x", "body.weight", "head.weight", "norm.scale"}) CHECK(get("g.npz").contains(name));
  fails(1, "run model.onnx --inputs in.npz --out z.npz", "lacks the model's input \"x\"");
}

TEST_CASE_METHOD(OnnxWorkspace, "train adds a loss to an ONNX model, and writes it back", "[cli][onnx]") {
  const std::string command =
      "train model.onnx --data xy.npz --loss cross-entropy --batch-size 32 --optimizer adam --epochs 3 --lr 0.03 --out "
      "new.onnx";
  succeeds(command + " --freeze 'body.*'");
  CHECK(accuracy() > 0.9);
  CHECK(is_changed("norm.mean"));
  CHECK_FALSE(is_changed("body.weight"));
  CHECK(to_json(load(folder / "new.onnx")) == to_json(load(folder / "model.onnx")));

  succeeds(command + " --freeze 'norm.*'");
  CHECK(is_changed("body.weight"));
  CHECK_FALSE(is_changed("norm.mean"));
  fails(1, command + " --label classes", "lacks an array called \"classes\"");
}

TEST_CASE("A loss takes its classes from a last softmax, and may ignore padding", "[onnx]") {
  const Symbol probabilities = softmax(variable("x", {.shape = Shape{1, 2, 2}}), {.axis = 1});
  const Symbol loss = with_loss(probabilities, LossKind::cross_entropy, {.ignore_label = -100});
  const TensorMap batch{{"x", Tensor::from({1, 2, 2}, {0.0, 5.0, std::log(3.0), 0.0})},
                        {"label", Tensor::from({1, 2}, {0, -100})}};
  CHECK(std::abs(Predictor(loss, {}).predict(batch)[0].item() - std::log(4.0)) < 1e-12);
}

TEST_CASE_METHOD(OnnxWorkspace, "An example fine-tunes an ONNX model", "[examples][onnx]") {
  const ProgramResult tuned = run_program(folder, "fine-tune-onnx model.onnx xy.npz new.onnx norm.scale");
  CAPTURE(tuned.out, tuned.err);
  REQUIRE(tuned.status == 0);
  CHECK(accuracy() > 0.8);
  CHECK_FALSE(is_changed("norm.scale"));
}

TEST_CASE_METHOD(Workspace, "convert exports a graph with its weights", "[cli][onnx]") {
  succeeds("convert dense.json dense.onnx --params dense.params --shape data=batch,3");
  succeeds("run dense.onnx --inputs in.npz --out y.npz");
  CHECK(values(get("y.npz").at("output0")) == std::vector{321.5, 0.0});
  CHECK_THAT(succeeds("infer dense.onnx"), ContainsSubstring("(batch, 2)"));
  fails(1, "convert dense.json other.onnx", "the weights lack");
}

}  // namespace
}  // namespace symgraph::testing::cli

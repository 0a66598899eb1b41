#pragma once

#include "symgraph/io/onnx/document.hpp"
#include "tests/support/check.hpp"
#include "tests/support/temporary_folder.hpp"

namespace testing {

namespace onnx = sg::onnx;
using Integers = std::vector<int64_t>;

inline sg::Tensor floats(const sg::Shape& shape, const std::vector<double>& values) {
  return tensor(shape, values, sg::DType::float32);
}
inline sg::Tensor integers(const Integers& values) { return sg::Tensor::from({std::ssize(values)}, values); }

/// Builds an ONNX model, or a subgraph of one, a node at a time.
class ModelFile {
 public:
  using Names = std::vector<std::string>;

  explicit ModelFile(int64_t opset = 19) : model{.opset = opset} {}

  ModelFile& input(const std::string& name, std::optional<sg::Shape> shape = {}, sg::DType dtype = sg::DType::float32) {
    model.graph.inputs.push_back({name, onnx::code_of(dtype), std::move(shape)});
    return *this;
  }
  ModelFile& weight(const std::string& name, const sg::Tensor& value) {
    model.graph.initializers.push_back({name, value});
    return *this;
  }
  ModelFile& node(const std::string& op, const Names& inputs, const Names& outputs, onnx::SettingList settings = {}) {
    model.graph.nodes.push_back({op, inputs, outputs});
    for (const auto& [name, value] : settings)
      model.graph.nodes.back().attributes.push_back({std::string(name), value});
    return *this;
  }
  /// An attribute of the last node.
  ModelFile& subgraph(const std::string& name, const ModelFile& body) {
    model.graph.nodes.back().attributes.push_back({name, std::make_shared<onnx::GraphDef>(body.model.graph)});
    return *this;
  }
  ModelFile& outputs(const Names& names) {
    for (const std::string& name : names) model.graph.outputs.push_back({name});
    return *this;
  }

  void save(const std::string& path) const { onnx::save_model(model, path); }
  sg::Symbol load() const {
    const sg::testing::TemporaryFolder folder;
    save(folder / "model.onnx");
    return sg::load(folder / "model.onnx");
  }
  std::vector<sg::Tensor> predict(const sg::TensorMap& inputs) const {
    return sg::Predictor(load(), {}).predict(inputs);
  }

  onnx::ModelDef model;
};

/// Scores for three classes, from `x` of (batch, 6). It has a BatchNorm, and ends in a
/// softmax.
inline ModelFile onnx_classifier() {
  ModelFile file;
  file.input("x", sg::Shape{sg::named_extent("batch"), 6})
      .weight("body.weight", random({16, 6}, -1, 1, sg::DType::float32))
      .weight("head.weight", sg::Tensor::zeros({16, 3}))
      .weight("norm.scale", sg::Tensor::full({16}, 1))
      .weight("norm.bias", sg::Tensor::zeros({16}))
      .weight("norm.mean", sg::Tensor::zeros({16}))
      .weight("norm.var", sg::Tensor::full({16}, 1))
      .node("Gemm", {"x", "body.weight"}, {"hidden"}, {{"transB", 1}})
      .node("BatchNormalization", {"hidden", "norm.scale", "norm.bias", "norm.mean", "norm.var"}, {"normal"})
      .node("Relu", {"normal"}, {"active"})
      .node("MatMul", {"active", "head.weight"}, {"scores"})
      .node("Softmax", {"scores"}, {"probabilities"})
      .outputs({"probabilities"});
  return file;
}

/// One head of attention over `x` of (batch, sequence, 8), with its shapes computed as PyTorch's exporter does.
inline ModelFile onnx_attention() {
  ModelFile file;
  file.input("x", sg::Shape{sg::named_extent("batch"), sg::named_extent("sequence"), 8})
      .weight("query", random({8, 8}, -1, 1, sg::DType::float32))
      .weight("leading", integers({0, 1}))
      .weight("heads", integers({2, 4}))
      .node("Shape", {"x"}, {"shape"})
      .node("Gather", {"shape", "leading"}, {"extents"})
      .node("Concat", {"extents", "heads"}, {"split_shape"}, {{"axis", 0}})
      .node("MatMul", {"x", "query"}, {"projected"})
      .node("Reshape", {"projected", "split_shape"}, {"split"})
      .node("Transpose", {"split"}, {"q"}, {{"perm", Integers{0, 2, 1, 3}}})
      .node("Transpose", {"split"}, {"k"}, {{"perm", Integers{0, 2, 3, 1}}})
      .node("MatMul", {"q", "k"}, {"scores"})
      .node("Softmax", {"scores"}, {"weights"})
      .node("Flatten", {"weights"}, {"rows"}, {{"axis", 3}})
      .outputs({"rows"});
  return file;
}

}  // namespace testing

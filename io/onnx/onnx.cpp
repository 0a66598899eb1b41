#include "symgraph/io/onnx.hpp"

#include "symgraph/io/files/bytes.hpp"
#include "symgraph/io/files/file.hpp"
#include "symgraph/io/onnx/export.hpp"
#include "symgraph/io/onnx/import.hpp"

namespace symgraph {

void save_onnx(const Symbol& graph, const TensorMap& weights, const std::string& path, const Known& known) {
  onnx::save_model(within("cannot export", path, [&] { return onnx::export_model(graph, weights, known); }), path);
}

void save_onnx_weights(const std::string& original, const TensorMap& weights, const std::string& path) {
  const FileContents file(original);
  std::optional<onnx::Document> document;
  std::map<const void*, Tensor> values;
  within("cannot replace the weights of", original, [&] {
    require(onnx::is_model(file.bytes()), "it is not an ONNX model");
    for (const auto& [name, stored] : onnx::import_model(document.emplace(file.bytes(), original).model()).tensors) {
      const auto weight = weights.find(name);
      if (weight == weights.end()) continue;
      require(weight->second.defined() && weight->second.shape() == stored->value.shape(),
              "\"{}\" must have the shape {}", name, stored->value.shape());
      require(stored->message != nullptr, "\"{}\" is stored as a sparse tensor; export the graph instead", name);
      values.emplace(stored->message, weight->second.to(stored->value.dtype()));
    }
    require(!values.empty() || weights.empty(), "none of the {} weights is one of its initializers", weights.size());
  });
  document->save(values, path);
}

}  // namespace symgraph

#pragma once

#include <optional>
#include <string>
#include <vector>

#include "symgraph/executor/executor.hpp"
#include "symgraph/io/graph_file.hpp"

namespace SYMGRAPH_API symgraph {

/// A graph with its weights, which predicts on inputs of any shape that fits them. Use it from one thread at a time.
class Predictor {
 public:
  /// Throws, naming them, if weights are missing or misshapen. Of `options`, the inputs and parameters are replaced.
  Predictor(Symbol graph, TensorMap weights, BindOptions options = {});

  /// For a graph with one input.
  std::vector<Tensor> predict(const Tensor& input);
  /// Inputs take the dtype that the weights call for.
  std::vector<Tensor> predict(const TensorMap& inputs);

  /// As `Executor::reset_states`.
  void reset_states() {
    if (executor_) executor_->reset_states();
  }

  const Symbol& graph() const { return graph_; }
  /// Those that the graph uses. Pass them to `bind` to fine-tune the model.
  const TensorMap& weights() const { return options_.parameters; }
  /// The names of those that it does not use.
  const std::vector<std::string>& unused_weights() const { return unused_; }
  /// The variables without a weight, loss layers' labels aside.
  const std::vector<std::string>& inputs() const { return inputs_; }

 private:
  Symbol graph_;
  BindOptions options_;
  std::vector<std::string> unused_;
  std::vector<std::string> inputs_;
  /// The dtypes of inputs that the weights settle.
  DTypeMap dtypes_;
  /// Bound at the first prediction, when there are shapes.
  std::optional<Executor> executor_;
};

/// Reads a graph's JSON and a weights file of any format, or an ONNX model, whose own weights such a file overrides.
Predictor load_model(const std::string& graph_path, const std::string& weights_path = {},
                     const BindOptions& options = {}, const GraphFileOptions& graph_options = {});

}  // namespace SYMGRAPH_API symgraph

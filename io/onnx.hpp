#pragma once

// Writing ONNX. `load`, `load_model` and `load_tensors` read it.

#include <string>

#include "symgraph/engine/tensor.hpp"
#include "symgraph/graph/infer.hpp"

namespace SYMGRAPH_API symgraph {

/// Exports what the graph computes in inference. Variables that are among the weights, or concrete, become
/// initializers. The others are inputs, whose extents stay open unless `known` or their own hints give numbers.
void save_onnx(const Symbol& graph, const TensorMap& weights, const std::string& path, const Known& known = {});

/// Writes a copy of the ONNX file `original` in which these weights replace its initializers, and nothing else changes.
/// Weights that it has no initializer for, such as those of a loss, are left out.
void save_onnx_weights(const std::string& original, const TensorMap& weights, const std::string& path);

}  // namespace SYMGRAPH_API symgraph

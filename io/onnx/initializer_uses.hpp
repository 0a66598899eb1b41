#pragma once

#include <unordered_set>

#include "symgraph/io/onnx/document.hpp"

namespace symgraph::onnx {

/// Tells a model's weights from its constants. A file does not: exporters make initializers of buffers, masks and the
/// numbers in the code too. What reads one usually settles it, and otherwise its name and its values do.
class InitializerUses {
 public:
  explicit InitializerUses(const GraphDef& graph) { add(graph); }

  /// Whether training should leave it alone.
  bool is_constant(const StoredTensor& stored) const;

 private:
  void add(const GraphDef& graph);

  std::unordered_set<std::string_view> weights_;
  std::unordered_set<std::string_view> constants_;
};

}  // namespace symgraph::onnx

#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "symgraph/graph/operator_info.hpp"
#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// How a graph is read.
struct GraphFileOptions {
  /// Keep an attribute that its operator lacks as a user attribute, rather than refuse it. If it mattered to the fork
  /// of MXNet that wrote the file, results will differ.
  bool ignore_unknown_attributes = false;
};

/// The graph as MXNet symbol JSON.
std::string to_json(const Symbol& graph);

/// Reads MXNet symbol JSON.
Symbol from_json(std::string_view text, const GraphFileOptions& options = {});

/// Writes the JSON to a file, which appears whole or not at all.
void save(const Symbol& graph, const std::string& path);

/// Reads a graph from a JSON or an ONNX file, which is known by its content. An ONNX model's weights come with it, as
/// concrete variables.
Symbol load(const std::string& path, const GraphFileOptions& options = {});

/// One node, from an operator's name and attributes as a graph file spells them; "null" makes a variable. Weights,
/// labels and states that are left out of `inputs` become variables named after the node.
Symbol apply_operator(std::string_view op, std::vector<Symbol> inputs, const Attributes& attributes = {},
                      const Name& name = {});

/// The names of the inputs that an operator takes with these attributes.
std::vector<std::string> list_operator_inputs(std::string_view op, const Attributes& attributes = {});

/// Every operator that a graph file may use, by name, but for those that stand for ONNX's.
std::vector<OperatorInfo> list_operators();

/// The operator of that name or alias.
OperatorInfo describe_operator(std::string_view name);

}  // namespace SYMGRAPH_API symgraph

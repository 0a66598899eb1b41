#include "symgraph/io/graph_file.hpp"

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/mxnet/json.hpp"
#include "symgraph/graph/mxnet/spelling.hpp"
#include "symgraph/io/files/file.hpp"
#include "symgraph/io/onnx/import.hpp"
#include "symgraph/io/register_operator.hpp"
#include "symgraph/registry/registry.hpp"

namespace symgraph {
namespace {

Symbol read_graph(std::string_view text, const std::string& source, const GraphFileOptions& options) {
  try {
    Symbol graph;
    read_registry([&](const Registry& ops) { graph = read_json(text, ops, options.ignore_unknown_attributes); });
    return graph;
  } catch (const Error& error) {
    fail("cannot load {}: {}", source, error.what());
  }
}

}  // namespace

std::string to_json(const Symbol& graph) { return write_json(graph); }

Symbol from_json(std::string_view text, const GraphFileOptions& options) {
  return read_graph(text, "the graph", options);
}

void save(const Symbol& graph, const std::string& path) { write_file(path, to_json(graph)); }

Symbol load(const std::string& path, const GraphFileOptions& options) {
  const FileContents file(path);
  if (!onnx::is_model(file.bytes())) return read_graph(file.bytes(), path, options);
  try {
    return onnx::import_model(onnx::Document(file.bytes(), path).model()).graph;
  } catch (const Error& error) {
    fail("cannot load {}: {}", path, error.what());
  }
}

std::vector<OperatorInfo> list_operators() {
  std::vector<OperatorInfo> all;
  read_registry([&](const Registry& ops) { all = ops.describe(); });
  return all;
}

void register_operator(std::unique_ptr<Operator> prototype, std::vector<std::string> aliases) {
  require(prototype != nullptr, "cannot register a null operator");
  add_to_registry(std::move(prototype), std::move(aliases));
}

Symbol apply_operator(std::string_view op, std::vector<Symbol> inputs, const Attributes& attributes, const Name& name) {
  const auto node = std::make_shared<Node>();
  node->name = name.text;
  node->where = name.where;
  node->inputs = std::move(inputs);
  if (op == "null") return spell_variable(node, attributes, ShapeDialect::classic);
  return spell_operation(node, registered_operator(op), attributes, dialect_of_name(op), MissingInputs::make_variables);
}

std::vector<std::string> list_operator_inputs(std::string_view op, const Attributes& attributes) {
  return spelled_inputs(registered_operator(op), attributes, dialect_of_name(op));
}

OperatorInfo describe_operator(std::string_view name) {
  const std::string_view known = registered_operator(name).name();
  OperatorInfo info;
  read_registry([&](const Registry& ops) { info = ops.describe(known); });
  return info;
}

}  // namespace symgraph

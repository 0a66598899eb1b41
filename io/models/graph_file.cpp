#include "symgraph/io/graph_file.hpp"

#include <algorithm>
#include <mutex>
#include <shared_mutex>

#include "symgraph/autograd/passes/differentiate.hpp"
#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/mxnet/json.hpp"
#include "symgraph/graph/mxnet/spelling.hpp"
#include "symgraph/io/files/file.hpp"
#include "symgraph/io/register_operator.hpp"
#include "symgraph/ops/core/families.hpp"

namespace symgraph {
namespace {

std::shared_mutex& registry_mutex() {
  static std::shared_mutex mutex;
  return mutex;
}

Registry& registry() {
  static Registry all = [] {
    Registry ops;
    add_builtin_ops(ops);
    add_gradient_ops(ops);
    ops.begin_family("Registered");
    return ops;
  }();
  return all;
}

const Operator& prototype_of(std::string_view name) {
  const std::shared_lock lock(registry_mutex());
  const Operator* op = registry().find(name);
  if (op == nullptr)
    fail("unknown operator \"{}\"{}\nAn operator of your own needs register_operator first.", name,
         suggest(name, registry().names()));
  return *op;
}

/// How a caller spells shapes. That goes by the name that was used, which may be a NumPy alias of a classic operator.
ShapeDialect dialect_of_name(std::string_view op) {
  return op.starts_with("_np") ? ShapeDialect::numpy : ShapeDialect::classic;
}

Symbol read_graph(std::string_view text, const std::string& source, const GraphFileOptions& options) {
  const std::shared_lock lock(registry_mutex());
  try {
    return read_json(text, registry(), options.ignore_unknown_attributes);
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
  return read_graph(FileContents(path).bytes(), path, options);
}

std::vector<OperatorInfo> list_operators() {
  const std::shared_lock lock(registry_mutex());
  return registry().describe();
}

void register_operator(std::unique_ptr<Operator> prototype, std::vector<std::string> aliases) {
  require(prototype != nullptr, "cannot register a null operator");
  const std::scoped_lock lock(registry_mutex());
  registry().add_prototype(std::move(prototype), std::move(aliases));
}

Symbol apply_operator(std::string_view op, std::vector<Symbol> inputs, const Attributes& attributes, const Name& name) {
  const auto node = std::make_shared<Node>();
  node->name = name.text;
  node->where = name.where;
  node->inputs = std::move(inputs);
  if (op == "null") return spell_variable(node, attributes, ShapeDialect::classic);
  return spell_operation(node, prototype_of(op), attributes, dialect_of_name(op), MissingInputs::make_variables);
}

std::vector<std::string> list_operator_inputs(std::string_view op, const Attributes& attributes) {
  return spelled_inputs(prototype_of(op), attributes, dialect_of_name(op));
}

OperatorInfo describe_operator(std::string_view name) {
  const std::vector<OperatorInfo> all = list_operators();
  return *std::ranges::find(all, prototype_of(name).name(), &OperatorInfo::name);
}

}  // namespace symgraph

#include "symgraph/graph/symbol.hpp"

#include <algorithm>
#include <filesystem>
#include <ostream>
#include <set>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/names.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/graph/mxnet/json.hpp"

namespace symgraph {
namespace {

std::vector<std::string> variable_names(const Symbol& graph, bool (*is_wanted)(Port::Role)) {
  std::vector<std::string> names;
  for (const auto& [variable, role] : list_variables(topological_order({&graph, 1}))) {
    if (is_wanted(role)) names.push_back(variable.name());
  }
  return names;
}

Symbol whole(const Symbol& node) {
  return node.node().is_variable() || node.node().signature->visible_outputs == 1
             ? node
             : Node::sibling(node, Node::every_output);
}

std::string reference(const Symbol& value) {
  return whole(value).size() == 1 && value.index() == 0 ? value.name()
                                                        : fmt::format("{}[{}]", value.name(), value.index());
}

std::string indented(std::string_view lines) {
  std::string text;
  for (const char letter : lines) (text += letter) += letter == '\n' ? "  " : "";
  return text;
}

}  // namespace

const Node& Symbol::node() const {
  require(defined(), "this Symbol is undefined: nothing was assigned to it");
  return *node_;
}

const std::string& Symbol::name() const { return node().name; }

std::string_view Symbol::op() const { return node().op ? node_->op->name() : ""; }

const std::vector<Symbol>& Symbol::inputs() const { return node().inputs; }

std::vector<Symbol> Symbol::subgraphs() const {
  std::vector<Symbol> all;
  for (const Subgraph& subgraph : node().subgraphs) all.push_back(group(subgraph.outputs));
  return all;
}

std::string Symbol::location() const {
  const std::source_location& where = node().where;
  if (where.line() == 0) return {};
  return fmt::format("{}:{}", std::filesystem::path(where.file_name()).filename().string(), where.line());
}

size_t Symbol::size() const {
  if (node().kind == Node::Kind::group) return node_->inputs.size();
  return index_ == Node::every_output ? node_->signature->visible_outputs : 1;
}

std::vector<Symbol> Symbol::outputs() const {
  std::vector<Symbol> all(size());
  for (size_t i = 0; i < all.size(); ++i) all[i] = (*this)[i];
  return all;
}

Symbol Symbol::operator[](size_t index) const {
  require(index < size(), "there is no output {}: the symbol has {}", index, size());
  if (node_->kind == Node::Kind::group) return node_->inputs[index];
  return index_ == Node::every_output ? Node::sibling(*this, static_cast<int>(index)) : *this;
}

Symbol Symbol::operator[](std::string_view name) const {
  std::vector<Symbol> matches = outputs();
  std::erase_if(matches, [&](const Symbol& output) { return output.name() != name && output_name(output) != name; });
  if (matches.empty()) fail("there is no output \"{}\"{}", name, suggest(name, list_outputs()));
  require(matches.size() == 1, "\"{}\" names {} outputs; pick one by its own name or its index", name, matches.size());
  return matches[0];
}

Symbol Symbol::internals() const {
  std::vector<Symbol> nodes = topological_order({this, 1});
  std::ranges::transform(nodes, nodes.begin(), whole);
  return group(nodes);
}

std::vector<std::string> Symbol::list_arguments() const {
  return variable_names(*this, [](Port::Role role) { return role != Port::Role::state; });
}

std::vector<std::string> Symbol::list_parameters() const {
  return variable_names(*this, [](Port::Role role) { return role == Port::Role::parameter; });
}

std::vector<std::string> Symbol::list_auxiliary_states() const {
  return variable_names(*this, [](Port::Role role) { return role == Port::Role::state; });
}

std::vector<std::string> Symbol::list_outputs() const {
  std::vector<std::string> names;
  std::ranges::transform(outputs(), std::back_inserter(names), output_name);
  return names;
}

Symbol Symbol::substitute(const std::map<std::string, Symbol, std::less<>>& replacements) const {
  std::set<std::string, std::less<>> present;
  Rewriter rewrite([&](const Node& node, const Symbol& rebuilt) {
    if (!node.is_variable()) return all_outputs(rebuilt);
    present.insert(node.name);
    const auto found = replacements.find(node.name);
    return found != replacements.end() ? found->second.outputs() : std::vector{rebuilt};
  });
  for (const auto& [name, replacement] : replacements) {
    require(replacement.size() == 1, "\"{}\" cannot be replaced by a symbol with {} outputs", name, replacement.size());
  }
  const std::vector<Symbol> replaced = rewrite(outputs());
  for (const auto& [name, replacement] : replacements) {
    if (present.contains(name)) continue;
    fail("the graph has no variable \"{}\"{}", name, suggest(name, std::vector(present.begin(), present.end())));
  }
  if (index_ == Node::every_output && node_->kind == Node::Kind::operation) return whole(replaced.at(0));
  return group(replaced);
}

Attributes Symbol::attributes() const { return saved_attributes(node(), dialect_for(node())); }

std::optional<std::string> Symbol::attribute(std::string_view key) const {
  const Attributes all = attributes();
  auto found = all.find(key);
  if (found == all.end()) found = all.find(user_attribute_key(key));
  return found != all.end() ? std::optional(found->second) : std::nullopt;
}

Symbol Symbol::with_attribute(std::string_view key, std::string value) const {
  require(node().kind != Node::Kind::group, "a group has no attributes of its own");
  auto copy = std::make_shared<Node>(*node_);
  annotate(*copy, user_attribute_key(key), std::move(value), ShapeDialect::classic);
  return Node::output(std::move(copy), index_);
}

const TensorType& Symbol::type() const {
  if (node().value.defined() && !node_->is_typed()) return node_->value.type();
  require(node().is_typed() && index_ != Node::every_output, "the type of \"{}\" is not known here; use infer()",
          name());
  return node_->types[index_];
}

Symbol variable(Name name, const Variable& hints) {
  require(!name.text.empty(), "a variable needs a name");
  if (hints.shape)
    require(is_declarable(*hints.shape), "the variable \"{}\" cannot have the shape {}", name.text, *hints.shape);
  reserve_name(name.text);
  auto node = std::make_shared<Node>();
  node->name = std::move(name.text);
  node->where = name.where;
  node->hints = hints;
  return Node::output(std::move(node), 0);
}

Symbol group(const std::vector<Symbol>& symbols) {
  auto node = std::make_shared<Node>();
  node->kind = Node::Kind::group;
  for (const Symbol& symbol : symbols) std::ranges::move(symbol.outputs(), std::back_inserter(node->inputs));
  if (node->inputs.size() == 1) return node->inputs[0];
  return Node::output(std::move(node), Node::every_output);
}

std::string to_string(const Symbol& symbol) {
  if (!symbol.defined()) return "undefined";
  std::string text;
  for (const Symbol& node : topological_order({&symbol, 1})) {
    std::string arguments;
    const auto add = [&](const std::string& argument) { arguments += (arguments.empty() ? "" : ", ") + argument; };
    for (const Symbol& input : node.inputs()) add(reference(input));
    for (const auto& [key, value] : node.attributes()) add(fmt::format("{}={}", key, value));
    text += fmt::format("{} = {}({})", node.name(), node.node().is_variable() ? "variable" : node.op(), arguments);
    for (const TensorType& type : node.node().types) text += fmt::format(" : {}", type);
    for (const Symbol& subgraph : node.subgraphs()) text += " {" + indented('\n' + to_string(subgraph)) + "\n}";
    text += '\n';
  }
  text += "return";
  for (const Symbol& output : symbol.outputs()) text += (text.ends_with("\nreturn") ? " " : ", ") + reference(output);
  return text;
}

std::ostream& operator<<(std::ostream& out, const Symbol& symbol) { return out << to_string(symbol); }

}  // namespace symgraph

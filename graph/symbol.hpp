#pragma once

#include <functional>
#include <initializer_list>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "symgraph/engine/error.hpp"
#include "symgraph/engine/shape.hpp"

namespace symgraph {
struct Node;
}  // namespace symgraph

namespace SYMGRAPH_API symgraph {

/// Attribute values by name, spelled as in JSON.
using Attributes = std::map<std::string, std::string, std::less<>>;

class Scope;

/// Functions such as `sg::silu` and `sg::matmul`, which many programs have written for themselves. Argument-dependent
/// lookup does not find them here, so those programs' calls stay unambiguous.
namespace qualified {}
using namespace qualified;

/// The last argument of every operator function: an optional node name. It also records the calling line.
struct Name {
  Name(std::source_location where = std::source_location::current()) : where(where) {}
  Name(const char* text, std::source_location where = std::source_location::current()) : text(text), where(where) {}
  Name(std::string text, std::source_location where = std::source_location::current())
      : text(std::move(text)), where(where) {}
  /// The scope's path, with `#2` for the second node there. The weights that the node makes are the scope's.
  Name(const Scope& place, std::source_location where = std::source_location::current());

  std::string text;
  std::source_location where;
  std::shared_ptr<const Scope> scope;
};

/// One or more values of a graph. A Symbol is a cheap handle: graphs are immutable and share their nodes.
class Symbol {
 public:
  /// No symbol at all; `defined` tells it apart.
  Symbol() = default;

  bool defined() const { return node_ != nullptr; }

  /// The name of the node; empty for a group.
  const std::string& name() const;
  /// The name of the node's operator; empty for a variable or a group.
  std::string_view op() const;
  /// The node's inputs.
  const std::vector<Symbol>& inputs() const;
  /// The graphs that the node holds, such as a loop's body. Their variables stand for the node's inputs.
  std::vector<Symbol> subgraphs() const;
  /// The C++ line that made the node, as `train.cpp:4`; empty for a loaded node.
  std::string location() const;

  /// The number of outputs.
  size_t size() const;
  /// Each output as a symbol of its own.
  std::vector<Symbol> outputs() const;
  /// One output.
  Symbol operator[](size_t index) const;
  /// The output called `name` (`fc1_output`), or the only output of the node called `name` (`fc1`).
  Symbol operator[](std::string_view name) const;
  /// A group of every value in the graph, so that `net.internals()["fc1_output"]` picks an inner one.
  Symbol internals() const;

  /// The variables that are inputs or learned parameters, in graph order.
  std::vector<std::string> list_arguments() const;
  /// Those of them that a layer takes as a learned weight.
  std::vector<std::string> list_parameters() const;
  /// The variables that operators update themselves, such as BatchNorm's statistics.
  std::vector<std::string> list_auxiliary_states() const;
  /// Names such as `fc1_output`.
  std::vector<std::string> list_outputs() const;

  /// A graph in which each named variable is replaced by a symbol.
  Symbol substitute(const std::map<std::string, Symbol, std::less<>>& replacements) const;

  /// The node's attributes, the operator's and the user's, as they are saved.
  Attributes attributes() const;
  /// One of them. A user attribute is found with or without its `__underscores__`.
  std::optional<std::string> attribute(std::string_view key) const;
  /// A copy of the node with a user attribute, which is saved as `__key__`. Use the copy in place of the original.
  Symbol with_attribute(std::string_view key, std::string value) const;

  /// The type of a value inside an operator's gradient or expansion, where all types are known. Elsewhere use `infer`.
  const TensorType& type() const;
  const Shape& shape() const { return type().shape; }
  DType dtype() const { return type().dtype; }
  int rank() const { return shape().rank(); }

  /// Whether both are the same value of the same node.
  bool is(const Symbol& other) const { return node_ == other.node_ && index_ == other.index_; }

  /// The node. It is opaque, but its address tells it from others.
  const Node& node() const;
  /// Which of the node's outputs this is; -1 if it stands for several.
  int index() const { return index_; }

 private:
  friend struct Node;

  std::shared_ptr<const Node> node_;
  int index_ = 0;
};

/// The inputs of a layer: its data alone, or a list such as `{data, weight}`. Weights left out become new variables.
struct Inputs : std::vector<Symbol> {
  Inputs(Symbol data) : std::vector<Symbol>{std::move(data)} {}
  Inputs(std::initializer_list<Symbol> symbols) : std::vector<Symbol>(symbols) {}
  Inputs(std::vector<Symbol> symbols) : std::vector<Symbol>(std::move(symbols)) {}
};

/// What a variable may say about itself. Inference uses the shape and dtype unless the caller gives others.
struct Variable {
  std::optional<Shape> shape{};
  std::optional<DType> dtype{};
};

/// An input or a parameter of a graph.
Symbol variable(Name name, const Variable& hints = {});

/// One symbol with the outputs of all of these.
Symbol group(const std::vector<Symbol>& symbols);

/// The graph, one node to a line.
std::string to_string(const Symbol& symbol);
std::ostream& operator<<(std::ostream& out, const Symbol& symbol);

}  // namespace SYMGRAPH_API symgraph

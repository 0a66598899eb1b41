#pragma once

#include <memory>
#include <source_location>
#include <string>
#include <vector>

#include "symgraph/engine/tensor/write_watch.hpp"
#include "symgraph/graph/core/binder.hpp"
#include "symgraph/graph/core/signature.hpp"

namespace symgraph {

/// What imperative use has found out about a node. A copy of the node starts afresh.
struct Memo {
  Memo() = default;
  Memo(const Memo& /*other*/) {}
  Memo& operator=(const Memo&) = delete;

  struct Read {
    Symbol variable;
    WriteWatch watch;
  };

  std::vector<Tensor> values;
  /// The variables that those were computed from, shared by the nodes of one evaluation.
  std::shared_ptr<const std::vector<Read>> reads;
  /// By input, its states as they were before it trained or computed `values`.
  std::map<size_t, Tensor> states;
  /// What its random numbers are drawn from.
  std::optional<int64_t> key;
  bool trained = false;
};

/// A closed graph that a node holds, such as a loop's body. It shares no node with the graph around it.
struct Subgraph {
  /// Its variables.
  std::vector<Symbol> inputs;
  std::vector<Symbol> outputs;
};

/// Counts the nodes of the process in the order of their making. A copy of a node is a new one.
struct Serial {
  Serial();
  Serial(const Serial& /*other*/) : Serial() {}
  Serial& operator=(const Serial&) = delete;

  uint64_t value;
};

/// A variable, an application of an operator, or a group of other nodes' outputs. Once it is shared, only its
/// memo changes.
struct Node {
  enum class Kind : uint8_t { variable, operation, group };

  Node() = default;
  Node(const Node&) = default;
  Node& operator=(const Node&) = delete;
  /// Frees a chain of any length without recursing.
  ~Node();

  /// The index of a symbol that stands for every visible output.
  static constexpr int every_output = -1;

  /// One output of a finished node.
  static Symbol output(std::shared_ptr<const Node> node, int index) {
    Symbol symbol;
    symbol.node_ = std::move(node);
    symbol.index_ = index;
    return symbol;
  }
  /// Another output of the same node.
  static Symbol sibling(const Symbol& value, int index) { return output(value.node_, index); }

  bool is_variable() const { return kind == Kind::variable; }
  bool is_typed() const { return !types.empty(); }
  /// Hidden ones and new states included.
  size_t output_count() const { return is_variable() ? 1 : signature->all_outputs(); }

  Kind kind = Kind::variable;
  std::string name;
  /// Each is a single output.
  std::vector<Symbol> inputs;
  std::shared_ptr<const Operator> op;
  std::vector<Subgraph> subgraphs;
  std::shared_ptr<const Signature> signature;
  Variable hints;
  /// The user's attributes, and MXNet's hints that change no result.
  Attributes annotations;
  /// Line 0 if the node was loaded.
  std::source_location where;
  /// Of a concrete variable.
  Tensor value;
  mutable Memo memo;
  Serial serial;

  // Set for the graph that is being bound.

  /// In a plan that trains, whether the node repeats what imperative use computed in inference, or in both modes.
  enum class Repeats : uint8_t { nothing, inference, both_modes };

  std::vector<TensorType> types;
  Repeats repeats = Repeats::nothing;
  /// Whether the gradient of a loop keeps only its states, and computes the rest of each turn again.
  bool recomputes = false;
  /// From 1, and the same for a node of the user's and all that are made for it.
  int64_t number = 0;
  /// For a node that a pass made, the operator of the user's node whose name it carries.
  std::shared_ptr<const Operator> made_for;
};

/// An error that already says which node it is about.
class NodeError : public Error {
 public:
  using Error::Error;
};

/// `"fc1" (FullyConnected, train.cpp:4)`
std::string describe(const Node& node);

/// Calls `work`, and makes any error that it throws name the node.
template <class Work>
auto on_behalf_of(const Node& node, const Work& work) {
  try {
    return work();
  } catch (const NodeError&) {
    throw;
  } catch (const Error& error) {
    throw NodeError(describe(node) + ": " + error.what());
  }
}

/// While one exists, the nodes that this thread makes are typed at once, and take their name and line from `origin`.
/// Passes open one around a gradient or an expansion.
class DefinitionScope {
 public:
  explicit DefinitionScope(const Node& origin);
  ~DefinitionScope();
  DefinitionScope(const DefinitionScope&) = delete;
  DefinitionScope& operator=(const DefinitionScope&) = delete;

  /// Null outside any scope.
  static const Node* origin();

 private:
  const Node* outer_;
};

/// Which inputs `make_node` may make up.
enum class MissingInputs : uint8_t { refuse, make_states, make_variables };

/// Checks the attributes and the number of inputs, and completes the node. An empty name is replaced.
Symbol make_node(std::shared_ptr<Node> node, std::unique_ptr<Operator> op, MissingInputs missing,
                 const Scope* scope = nullptr);

/// The ports that the node's operator has with its attributes, feeds aside.
Signature signature_of(Node& node);

/// Whether a variable may say this of itself.
bool is_declarable(const Shape& shape);

/// The user attribute of the variables of an ONNX file, which says `input` or `initializer`.
inline constexpr std::string_view onnx_role_key = "__onnx__";
/// Whether a variable is a weight, whatever reads it.
bool is_initializer(const Node& node);

/// The user attribute of a variable whose tensor each executor owns.
inline constexpr std::string_view executor_state_key = "__executor_state__";
inline bool is_executor_state(const Node& node) {
  return node.is_variable() && node.annotations.contains(executor_state_key);
}

/// `__key__`
std::string user_attribute_key(std::string_view key);

}  // namespace symgraph

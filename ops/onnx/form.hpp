#pragma once

// ONNX's operators, with the meaning that they have in the newest opset. Each is a *form*: a row of a table that
// expands into our own operators, and has no kernel or gradient. The importer brings older opsets up to these.

#include <span>
#include <variant>

#include "symgraph/graph/core/node.hpp"
#include "symgraph/graph/core/registry.hpp"

namespace symgraph::onnx {

using Symbols = std::vector<Symbol>;

inline constexpr int64_t newest_opset = 29;

/// By the numbers of ONNX's `TensorProto.DataType`.
std::optional<DType> dtype_of_code(int64_t code);
int64_t code_of(DType dtype);

/// An input or an attribute. An input that is not a tensor, such as Reshape's `shape`, is an *argument*: the plan needs
/// its value, so it is an attribute here, which a tensor feeds unless it is constant.
struct Parameter {
  enum class Kind : uint8_t { tensor, integer, integers, real, reals, flag, dtype, text };

  std::string_view name;
  Kind kind = Kind::tensor;
  std::string_view default_text;
  bool is_required = false;
  bool is_variadic = false;
  /// An argument that the expansion reads as a tensor too.
  bool is_also_tensor = false;
  /// The first opset that has it as it is here, if that is after 19.
  int64_t since = 0;

  bool is_tensor() const { return kind == Kind::tensor || is_also_tensor; }
  /// A name that begins with an underscore is ours, and not ONNX's.
  bool is_ours() const { return name.starts_with('_'); }
};

struct Form;

/// A form's signature, parsed.
struct Schema {
  const Form* form = nullptr;
  Parameter op;
  /// `onnx.Conv`
  std::string name;
  std::vector<Parameter> inputs;
  /// The arguments, then the attributes.
  std::vector<Parameter> settings;
  size_t arguments = 0;
  std::vector<Parameter> outputs;

  /// Null if there is none of that name.
  const Parameter* setting(std::string_view setting_name) const;
  /// The last input stands for all later ones if it is variadic.
  const Parameter& input(size_t slot) const;
};

/// Null if there is no such operator.
const Schema* find_schema(std::string_view op);

using Setting = std::variant<int64_t, double, std::string, std::vector<int64_t>, std::vector<double>>;

/// A form with its attributes.
class Application {
 public:
  explicit Application(const Schema& schema);
  /// Null if the node is no form.
  static const Application* of(const Node& node);

  const Schema& schema() const { return *schema_; }
  Application& set(std::string_view name, const Setting& value);
  /// Absent if it is unset, empty or fed.
  std::optional<Setting> get(std::string_view name) const;
  /// Which of the node's feeds supplies it, if any does.
  std::optional<size_t> feed_of(std::string_view name) const;
  /// For each of the node's inputs but the feeds, its place among ONNX's.
  const std::vector<int64_t>& slots() const { return slots_; }
  size_t outputs() const { return outputs_; }

  /// A new node. The inputs are in ONNX's order, and one that is left out is undefined.
  Symbol apply(const Symbols& inputs, size_t outputs = 1, const Name& name = {},
               std::vector<Subgraph> subgraphs = {}) const;

 protected:
  void list_fields(Fields& f);

 private:
  using Value =
      std::variant<std::optional<int64_t>, std::optional<double>, std::string, FedList<int64_t>, FedList<double>>;

  size_t index_of(std::string_view name) const;
  void set_argument(const Parameter& argument, const Symbol& source);

  const Schema* schema_;
  std::vector<Value> values_;
  std::vector<int64_t> slots_;
  int64_t outputs_ = 1;
};

using SettingList = std::initializer_list<std::pair<std::string_view, Setting>>;

/// A node of one output.
Symbol apply_form(std::string_view op, const Symbols& inputs, SettingList settings = {}, const Name& name = {});

/// A subgraph as ONNX has it: its outputs, from variables for its arguments and from any older values.
struct Body {
  Symbols formals;
  Symbols outputs;
};

/// An If, a Loop or a Scan. The nodes of the bodies are those that were made after `start`.
Symbol apply_holder(Application application, Symbols inputs, size_t outputs, const std::vector<Body>& bodies,
                    const Serial& start, const Name& name = {});
/// For each input of a subgraph of such a node: which of the formals it is, or after those which of the captured
/// values.
std::vector<int64_t> subgraph_sources(const Node& node, size_t subgraph);
/// What the node's subgraphs read from outside.
Symbols captured_values(const Node& node);
/// The node's inputs as ONNX has them, with a constant for each plain argument.
Symbols inputs_in_order(const Node& node);

void add_forms(Registry& ops);

}  // namespace symgraph::onnx

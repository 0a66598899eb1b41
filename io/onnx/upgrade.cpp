// Where opsets differ. An attribute that has since become an input, such as `axes`, needs nothing: it is an argument.

#include <algorithm>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/constant.hpp"
#include "symgraph/io/onnx/import.hpp"
#include "symgraph/ops/layers.hpp"

namespace symgraph::onnx {
namespace {

class Upgrade {
 public:
  explicit Upgrade(PendingNode& node) : node(node) {}

  template <class T>
  std::optional<T> take(const std::string& name) const {
    const auto entry = node.settings.extract(name);
    if (entry.empty()) return std::nullopt;
    require(std::holds_alternative<T>(entry.mapped()), "the attribute {} has the wrong type", name);
    return std::get<T>(entry.mapped());
  }
  Symbol& input(size_t slot) const {
    require(slot < node.inputs.size() && node.inputs[slot].defined(), "its input {} is missing", slot);
    return node.inputs[slot];
  }
  Symbol apply(std::string_view op, const Symbols& inputs, SettingList settings = {}) const {
    return apply_form(op, inputs, settings, node.name);
  }
  Symbol ones(const Shape& shape) const { return constant_tensor(Tensor::full(shape, 1, DType::int64), node.name); }

  /// A number that has become a tensor of the data's dtype.
  void to_input(const std::string& name, size_t slot) const {
    const std::optional<double> number = take<double>(name);
    if (!number) return;
    const Symbol typed = apply("CastLike", {constant_tensor(Tensor::full({}, *number), node.name), input(0)});
    node.inputs.resize(std::max(node.inputs.size(), slot + 1));
    node.inputs[slot] = typed;
  }

  /// Appends axes to the second input, so that its first lines up with that axis of the first input.
  void align(int64_t axis) const {
    const Symbol shape = apply("Shape", {input(1)});
    const Symbol rest = apply("Shape", {apply("Shape", {input(0)}, {{"start", axis}})});
    const Symbol missing = apply("Sub", {rest, apply("Shape", {shape})});
    const Symbol count = apply("Max", {missing, constant_tensor(Tensor::zeros({1}, DType::int64), node.name)});
    input(1) =
        apply("Reshape", {input(1), apply("Concat", {shape, apply("Expand", {ones({1}), count})}, {{"axis", 0}})});
  }

  void rename_mode(std::string_view from, const std::string& to) const {
    const auto mode = node.settings.find("mode");
    if (mode != node.settings.end() && mode->second == Setting(std::string(from))) mode->second = to;
  }

  PendingNode& node;
};

Symbol old_broadcast(const Upgrade& u) {
  const std::optional<int64_t> axis = u.take<int64_t>("axis");
  if (u.take<int64_t>("broadcast").value_or(0) != 0 && axis) u.align(*axis);
  return {};
}

/// The axes from `axis` on were one.
Symbol old_softmax(const Upgrade& u) {
  const int64_t axis = u.take<int64_t>("axis").value_or(1);
  if (axis == -1) return {};
  const Symbol rows = u.apply(u.node.op, {u.apply("Flatten", {u.input(0)}, {{"axis", axis}})});
  return u.apply("Reshape", {rows, u.apply("Shape", {u.input(0)})}, {{"allowzero", 1}});
}

Symbol old_resize(const Upgrade& u) {
  auto& [op, inputs, settings, outputs, name] = u.node;
  if (const std::optional<double> height = u.take<double>("height_scale"))
    settings["scales"] = std::vector<double>{1, 1, *height, u.take<double>("width_scale").value_or(1)};
  if (inputs.size() > 1) inputs.insert(inputs.begin() + 1, Symbol());
  std::optional<Contents> scales =
      inputs.size() > 2 && inputs[2].defined() ? constant_contents(inputs[2].node()) : std::nullopt;
  if (inputs.size() > 2 && inputs[2].defined() && inputs[2].node().value.defined())
    scales = contents_of(inputs[2].node().value);
  // An axis that shrinks rounded up, and one that grows down. Upsample only grows.
  const auto any = [&](const auto& test) {
    return !scales || std::ranges::any_of(scales->elements, test, &Element::number);
  };
  const bool shrinks = op == "Resize" && any([](const auto& scale) { return scale < 1; });
  if (shrinks && any([](const auto& scale) { return scale > 1; })) settings["_rounds_by_scale"] = 1;
  op = "Resize";
  u.rename_mode("bilinear", "linear");
  settings["coordinate_transformation_mode"] = "asymmetric";
  settings["nearest_mode"] = shrinks ? "ceil" : "floor";
  return {};
}

Symbol old_batch_norm(const Upgrade& u) {
  u.take<int64_t>("is_test");
  if (u.take<int64_t>("spatial") == 0) u.node.settings["spatial"] = 0;
  if (u.node.outputs > 1) u.node.settings["training_mode"] = 1;
  u.node.outputs = std::min<size_t>(u.node.outputs, 3);
  return {};
}

Symbol old_dropout(const Upgrade& u) {
  u.take<int64_t>("is_test");
  u.to_input("ratio", 1);
  u.node.settings["_follows_mode"] = 1;
  return {};
}

/// Its scale and its bias had an entry for each group.
Symbol old_group_norm(const Upgrade& u) {
  const GroupNorm attributes{u.take<int64_t>("num_groups").value_or(0), u.take<double>("epsilon").value_or(1e-5)};
  return group_norm({u.input(0), u.input(1), u.input(2)}, attributes, u.node.name);
}

Symbol old_scan(const Upgrade& u) {
  require(!u.node.inputs.empty() && !u.node.inputs[0].defined(), "sequence_lens is not supported");
  u.node.inputs.erase(u.node.inputs.begin());
  u.node.settings["_batched"] = 1;
  u.node.settings["scan_input_directions"] =
      u.take<std::vector<int64_t>>("directions").value_or(std::vector<int64_t>());
  return {};
}

/// For a change that takes no new node.
template <auto change>
Symbol in_place(const Upgrade& u) {
  change(u);
  return {};
}

struct Change {
  /// With a space on either side of each.
  std::string_view ops;
  /// The first opset that does not need it.
  int64_t until;
  Symbol (*apply)(const Upgrade&);
};

using U = const Upgrade&;

constexpr auto changes = std::to_array<Change>({
    {" Add Sub Mul Div Pow And Or Xor Equal Greater Less Gemm ", 7, old_broadcast},
    {" PRelu ", 7, in_place<[](U u) { u.align(1); }>},
    {" RNN GRU LSTM ", 7, in_place<[](U u) { u.take<int64_t>("output_sequence"); }>},
    {" Scan ", 9, old_scan},
    {" Upsample Resize ", 11, old_resize},
    {" Pad ", 11, in_place<[](U u) { u.to_input("value", 2); }>},
    {" Clip ", 11, in_place<[](U u) { u.to_input("min", 1), u.to_input("max", 2); }>},
    {" Dropout ", 12, old_dropout},
    {" Softmax LogSoftmax Hardmax ", 13, old_softmax},
    {" BatchNormalization ", 14, old_batch_norm},
    {" RoiAlign ", 16,
     in_place<[](U u) { u.node.settings.emplace("coordinate_transformation_mode", "output_half_pixel"); }>},
    {" DFT ", 20, in_place<[](U u) { u.node.settings.emplace("axis", 1); }>},
    {" GridSample ", 20, in_place<[](U u) { u.rename_mode("bilinear", "linear"), u.rename_mode("bicubic", "cubic"); }>},
    {" GroupNormalization ", 21, old_group_norm},
    {" HammingWindow ", 29, in_place<[](U u) { u.node.settings.insert({{"alpha", 25.0 / 46}, {"beta", 21.0 / 46}}); }>},
    {" Scatter ", INT64_MAX, in_place<[](U u) { u.node.op = "ScatterElements"; }>},
});

}  // namespace

Symbol upgrade(PendingNode& node, int64_t opset) {
  const std::string word = ' ' + node.op + ' ';
  for (const Change& change : changes) {
    if (opset < change.until && change.ops.find(word) != std::string_view::npos) return change.apply(Upgrade(node));
  }
  return {};
}

}  // namespace symgraph::onnx

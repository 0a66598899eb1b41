#include "symgraph/io/onnx/initializer_uses.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace symgraph::onnx {
namespace {

/// A letter for each input: `w` is a weight, `c` a constant, and `.` may be either.
constexpr auto roles = std::to_array<std::pair<std::string_view, std::string_view>>({
    {"BatchNormalization", ".wwcc"},
    {"Clip", ".cc"},
    {"Conv", ".ww"},
    {"ConvTranspose", ".ww"},
    {"DequantizeLinear", ".cc"},
    {"Dropout", ".c"},
    {"GRU", ".www"},
    {"Gemm", ".ww"},
    {"LSTM", ".www...w"},
    {"PRelu", ".w"},
    {"QLinearConv", ".cc.cccc"},
    {"QLinearMatMul", ".cc.cccc"},
    {"QuantizeLinear", ".cc"},
    {"RNN", ".www"},
    {"RotaryEmbedding", ".cc"},
});

/// The usual names of buffers, and those that exporters give what the code made.
constexpr auto constant_names = std::to_array<std::string_view>(
    {"inv_freq", "mean", "std", "running_mean", "running_var", "mask", "ones", "zeros", "full", "eye", "tril", "triu"});

/// Such as `val_12`, `onnx::Mul_7` and `/layer/Constant_output_0`. A module's weight has a dotted path.
bool is_generated(std::string_view name) {
  const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
  const size_t stem = name.find_last_not_of("0123456789");
  const bool is_numbered = stem == std::string::npos || (name[stem] == '_' && stem + 1 < name.size());
  return !has(".") && !has("weight") && !has("bias") &&
         (is_numbered || has("::") || has("/") || has("onst") || has("scalar"));
}

}  // namespace

void InitializerUses::add(const GraphDef& graph) {
  std::unordered_map<std::string_view, std::string_view> originals;
  const auto original_of = [&](std::string_view name) { return originals.contains(name) ? originals[name] : name; };
  for (const NodeDef& node : graph.nodes) {
    if ((node.op == "Identity" || node.op == "Cast") && node.inputs.size() == 1 && node.outputs.size() == 1)
      originals.emplace(node.outputs[0], original_of(node.inputs[0]));
    const auto* known = std::ranges::find(roles, node.op, [](const auto& entry) { return entry.first; });
    for (size_t i = 0; known != roles.end() && i < std::min(known->second.size(), node.inputs.size()); ++i) {
      if (known->second[i] != '.')
        (known->second[i] == 'w' ? weights_ : constants_).insert(original_of(node.inputs[i]));
    }
    for (const Attribute& attribute : node.attributes) {
      if (const auto* inner = std::get_if<std::shared_ptr<GraphDef>>(&attribute.value)) add(**inner);
    }
  }
}

bool InitializerUses::is_constant(const StoredTensor& stored) const {
  const std::string_view name = stored.name;
  if (constants_.contains(name) || weights_.contains(name)) return constants_.contains(name);
  if (std::ranges::count(constant_names, name.substr(name.rfind('.') + 1)) > 0) return true;
  // A mask shows itself within its first rows.
  const Tensor flat = stored.value.reshape({stored.value.elements()});
  const std::vector<double> first = flat.slice(0, std::min<int64_t>(flat.elements(), 1 << 12)).to_vector<double>();
  if (std::ranges::any_of(first, [](double value) { return std::abs(value) >= 1e30; })) return true;
  if (std::ranges::adjacent_find(first, std::not_equal_to()) == first.end()) return is_generated(name);
  return stored.value.shape().rank() > 1 &&
         std::ranges::all_of(first, [](double value) { return value == 0 || value == 1; });
}

}  // namespace symgraph::onnx

// The target for ONNX files: decoding, import, and a small model's whole way to its gradients.

#include <set>

#include "symgraph/io/onnx/import.hpp"
#include "symgraph/ops/onnx/definition.hpp"
#include "tests/fuzz/targets.hpp"
#include "tests/support/read_file.hpp"
#include "tests/support/temporary_folder.hpp"

namespace symgraph::fuzz {
namespace {

void read_model(std::string_view input) {
  if (onnx::is_model(input)) infer_bind_run(onnx::import_model(onnx::Document(input, "").model()).graph, input.size());
}

Seeds exported_samples(const std::string& samples) {
  constexpr size_t largest = 2048;
  const testing::TemporaryFolder folder;
  std::set<std::string> seeds;
  for (const std::string& text : sample_graphs(samples)) {
    try {
      const Symbol graph = from_json(text);
      TensorMap weights;
      for (const auto& [name, shape, dtype] : infer(graph).arguments) {
        if (name != "in0") weights[name] = Tensor::full(shape.value(), 1, dtype.value_or(DType::float32));
      }
      save_onnx(graph, weights, folder / "seed.onnx");
    } catch (const Error&) {
      continue;
    }
    if (std::string bytes = read_file(folder / "seed.onnx"); bytes.size() <= largest) seeds.insert(std::move(bytes));
  }
  return {seeds.begin(), seeds.end()};
}

onnx::Setting any_setting(const onnx::Parameter& parameter, Dice& dice) {
  constexpr std::array<int64_t, 12> numbers{-3, -2, -1, 0, 1, 1, 2, 2, 3, 7, INT64_MAX, INT64_MIN};
  constexpr std::array texts{"SAME_UPPER", "VALID", "reflect", "linear", "cubic", "add", "reverse", "ij,jk->ik"};
  std::vector<int64_t> list(dice.below(5));
  for (int64_t& entry : list) entry = dice.pick(numbers);
  using Kind = onnx::Parameter::Kind;
  switch (parameter.kind) {
    case Kind::text: return dice.pick(texts);
    case Kind::real: return static_cast<double>(dice.pick(numbers)) / 2;
    case Kind::reals: return std::vector<double>(list.begin(), list.end());
    case Kind::integers: return list;
    default: return dice.pick(numbers);
  }
}

/// Gives a node another operator, attribute or input, or the model another opset.
std::string mutate_model(const std::string& input, Dice& dice) {
  if (dice.one_in(3) || !onnx::is_model(input)) return mutate_bytes(input);
  onnx::ModelDef model = onnx::Document(input, "").model();
  if (model.graph.nodes.empty()) return mutate_bytes(input);
  onnx::NodeDef& node = dice.pick(model.graph.nodes);
  if (dice.one_in(3)) node = {std::string(dice.pick(onnx::all_schemas()).first), node.inputs, node.outputs};
  if (dice.one_in(8)) model.opset = static_cast<int64_t>(dice.below(onnx::newest_opset + 1));
  if (dice.one_in(3) && !model.graph.inputs.empty()) node.inputs.push_back(dice.pick(model.graph.inputs).name);
  const onnx::Schema* schema = onnx::find_schema(node.op);
  for (size_t i = 0; schema != nullptr && i < schema->settings.size(); ++i) {
    const onnx::Parameter& setting = schema->settings[i];
    if (setting.is_required || dice.one_in(3))
      node.attributes.push_back({std::string(setting.name), any_setting(setting, dice)});
  }
  static const testing::TemporaryFolder folder;
  onnx::save_model(model, folder / "mutant.onnx");
  return read_file(folder / "mutant.onnx");
}

}  // namespace

std::vector<Target> onnx_targets() { return {{"onnx", read_model, exported_samples, mutate_model}}; }

}  // namespace symgraph::fuzz

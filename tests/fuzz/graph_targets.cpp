// The targets for graph files: the JSON, each operator's attributes, and a graph's whole way to its gradients.

#include <algorithm>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <nlohmann/json.hpp>
#include <set>
#include <sstream>

#include "symgraph/autograd/passes/differentiate.hpp"
#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/attributes.hpp"
#include "symgraph/graph/core/registry.hpp"
#include "symgraph/io/files/file.hpp"
#include "symgraph/registry/registry.hpp"
#include "tests/fuzz/graph_mutations.hpp"
#include "tests/support/read_file.hpp"

namespace symgraph::fuzz {
namespace {

using Json = nlohmann::json;

/// Runs what must not be refused.
void expect_success(std::string_view promise, const auto& work) {
  try {
    expect(work(), promise);
  } catch (const Error& error) {
    expect(false, fmt::format("{}: {}", promise, error.what()));
  }
}

void read_graph(std::string_view input) {
  const Symbol graph = from_json(input, {.ignore_unknown_attributes = input.size() % 2 == 0});
  const std::string saved = to_json(graph);
  expect_success("a saved graph loads as itself", [&] { return to_json(from_json(saved)) == saved; });
}

Seeds graph_seeds(const std::string& samples) {
  Seeds seeds = sample_graphs(samples);
  // What MXNet wrote before 0.9.
  seeds.emplace_back(R"({"nodes":[{"op":"null","param":{},"name":"x","inputs":[],"attr":{"lr_mult":"2"}},
{"op":"BatchNorm","param":{"eps":0.1},"attr":{"gamma_wd_mult":"0"},"name":"n","inputs":[[0,0],[0,0],[0,0]]},
{"op":"argmax","param":{"axis":"-1"},"name":"a","inputs":[[1,0]]}],"heads":[[2,0]]})");
  return seeds;
}

std::string mutate_graph_text(const std::string& input, Dice& dice) {
  if (dice.one_in(2)) return mutate_bytes(input);
  return dice.one_in(2) ? mutate_json(input, dice) : mutate_graph(input, dice);
}

/// An operator's name, and then a line `key=value` for each attribute.
void read_attributes(std::string_view input) {
  static const Registry registry = [] {
    Registry ops;
    add_builtin_ops(ops);
    return ops;
  }();
  std::istringstream lines{std::string(input)};
  std::string name;
  std::getline(lines, name);
  const Operator* prototype = registry.find(name);
  if (prototype == nullptr) return;
  Attributes attributes;
  for (std::string key; std::getline(lines, key, '=');) std::getline(lines, attributes[key]);

  const ShapeDialect dialect = input.size() % 2 == 0 ? ShapeDialect::classic : ShapeDialect::numpy;
  std::unique_ptr<Operator> op = configure(*prototype, attributes, dialect);
  const Attributes spelled = spell_attributes(*op, dialect);
  expect_success("saved attributes load as themselves",
                 [&] { return spell_attributes(*configure(*prototype, spelled, dialect), dialect) == spelled; });
  const auto is_slow = [&](const Field& field) {
    return field.high == Fields::most_ports && print_field(field, dialect).size() > std::strlen("999");
  };
  if (std::ranges::any_of(fields_of(*op), is_slow)) return;
  make(std::move(op), {}, "node");  // Checks the bounds and states the relations, before it misses the inputs.
}

Seeds attribute_seeds(const std::string& samples) {
  std::set<std::string> seeds;
  for (const OperatorInfo& op : all_operators()) seeds.insert(op.name + "\n");
  for (const std::string& graph : sample_graphs(samples)) {
    const Symbol head = from_json(graph)[0];
    std::string text = fmt::format("{}\n", head.op());
    for (const auto& [key, value] : head.attributes()) text += fmt::format("{}={}\n", key, value);
    seeds.insert(text);
  }
  return {seeds.begin(), seeds.end()};
}

std::string mutate_attributes(const std::string& input, Dice& dice) {
  const auto op = std::ranges::find(all_operators(), input.substr(0, input.find('\n')), &OperatorInfo::name);
  if (op == all_operators().end() || op->attributes.empty() || dice.one_in(4)) return mutate_bytes(input);
  const AttributeInfo& attribute = dice.pick(op->attributes);
  const std::string value = any_value(attribute, dice);
  return fmt::format("{}{}={}\n", input, attribute.name, dice.one_in(4) ? mutate_bytes(value) : value);
}

/// How much work a graph asks for.
struct Demand {
  double elements = 1;
  /// Sizes of windows and counts of samples make work that no shape shows.
  double attribute = 0;
};

Demand demand_of(const Symbol& graph) {
  Demand demand;
  const Symbol internals = graph.internals();
  for (const Inferred& value : infer_partial(internals).outputs) {
    double elements = 1;
    for (const int64_t extent : value.shape.value_or(Shape())) elements *= std::max(1.0, static_cast<double>(extent));
    demand.elements = std::max(demand.elements, elements);
  }
  for (const Symbol& value : internals.outputs()) {
    for (const auto& [key, text] : value.attributes()) {
      for (size_t i = 0; i < text.size(); ++i) {
        demand.attribute = std::max(demand.attribute, std::abs(std::strtod(&text[i], nullptr)));
      }
    }
  }
  return demand;
}

void bind_and_run(const Symbol& graph, BindOptions options, bool runs) {
  Executor net = symgraph::bind(graph, std::move(options));
  if (!runs) return;
  for (const auto& [name, parameter] : net.parameters()) {
    // Small whole numbers pass for indices, lengths and boxes.
    std::vector<float> values(parameter.elements());
    for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>((i + 1) % 3);
    parameter.copy_from(Tensor::from(parameter.shape(), values));
  }
  TensorMap labels;
  for (const auto& [name, type] : net.inputs()) labels[name] = Tensor::zeros(type.shape, type.dtype);
  net.forward(labels);
  if (!net.gradients().empty()) net.backward();
}

void load_infer_bind(std::string_view input) { infer_bind_run(from_json(input), input.size()); }

}  // namespace

Seeds sample_graphs(const std::string& samples) {
  Seeds seeds;
  for (const std::filesystem::path& folder : std::set<std::filesystem::path>(
           std::filesystem::directory_iterator(samples), std::filesystem::directory_iterator())) {
    Json graph = Json::parse(read_file(folder / "symbol.json"));
    const TensorMap inputs = exists(folder / "inputs.npz") ? load_tensors(folder / "inputs.npz") : TensorMap();
    for (Json& node : graph["nodes"]) {
      const auto input = inputs.find(node["name"].get<std::string>());
      if (input == inputs.end()) continue;
      node["attrs"] = {{"__shape__", to_string(input->second.shape())},
                       {"__dtype__", to_string(input->second.dtype())}};
    }
    graph.erase("arg_nodes");
    graph.erase("node_row_ptr");
    graph["attrs"]["is_np_shape"] = {"int", 1};
    seeds.push_back(graph.dump());
  }
  return seeds;
}

void infer_bind_run(const Symbol& graph, size_t variant) {
  // Graphs between these sizes are not wrong, only too slow to try. Larger ones fit in no machine.
  constexpr double quick_to_bind = 1 << 20;
  constexpr double beyond_memory = 1LL << 39;
  constexpr double quick_to_run = 1 << 12;
  constexpr double small_attribute = 100;
  constexpr size_t most_values = 32;

  if (graph.internals().size() > most_values) return;
  list_layers(graph);
  infer(graph);
  const Demand demand = demand_of(graph);
  if (demand.elements > quick_to_bind && demand.elements < beyond_memory) return;
  BindOptions options{.train = variant % 2 == 0, .threads = 1};
  if (variant % 7 == 0) options.passes = Passes::none();
  bind_and_run(graph, std::move(options), demand.elements <= quick_to_run && demand.attribute <= small_attribute);
}

std::vector<Target> graph_targets() {
  return {{"bind", load_infer_bind, sample_graphs, mutate_graph, graft},
          {"graph", read_graph, graph_seeds, mutate_graph_text},
          {"attributes", read_attributes, attribute_seeds, mutate_attributes}};
}

}  // namespace symgraph::fuzz

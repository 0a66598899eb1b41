#include "symgraph/train/initializer.hpp"

#include <array>
#include <optional>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/train/init/initial_values.hpp"
#include "symgraph/train/rewrite/name_patterns.hpp"

namespace symgraph {
namespace {

struct NameRule {
  std::string_view suffix;
  double value;
};
constexpr std::array<NameRule, 7> name_rules{{{"bias", 0},
                                              {"beta", 0},
                                              {"gamma", 1},
                                              {"moving_mean", 0},
                                              {"moving_var", 1},
                                              {"running_mean", 0},
                                              {"running_var", 1}}};

/// What a graph says about how a parameter should start.
struct Hints {
  std::optional<std::string> saved;
  std::optional<Initializer> by_operator;
  std::optional<RnnLayout> rnn;
};

/// Exported graphs may give their variables names that say nothing, so the operators that read them matter.
std::map<std::string, Hints, std::less<>> hints_of(const Symbol& graph) {
  std::map<std::string, Hints, std::less<>> hints;
  for (const Symbol& node : topological_order({&graph, 1})) {
    if (node.op().empty()) hints[node.name()].saved = node.attribute("init");
    const Traits traits = traits_of(node);
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const auto start = traits.initial_values.find(node.node().signature->inputs[i].name);
      if (start == traits.initial_values.end()) continue;
      // `freeze` puts a node between a layer and its weight.
      const Symbol& given = node.inputs()[i];
      const Symbol& input = traits_of(given).blocks_gradient ? given.inputs()[0] : given;
      if (!input.op().empty()) continue;
      Hints& hint = hints[input.name()];
      if (const auto* layout = std::get_if<RnnLayout>(&start->second.rule)) {
        hint.rnn = *layout;
      } else if (const auto* value = std::get_if<double>(&start->second.rule)) {
        hint.by_operator = hint.by_operator.value_or(Constant{*value});
      } else {
        hint.by_operator = Bilinear{};
      }
    }
  }
  return hints;
}

Initializer default_for(const std::string& name, DType dtype, const Hints& hints, const Initializer& weights) {
  if (hints.by_operator) return *hints.by_operator;
  for (const NameRule& rule : name_rules) {
    if (name.ends_with(rule.suffix)) return Constant{rule.value};
  }
  return is_floating(dtype) ? weights : Constant{0};
}

template <class Values>
void set(const std::string& name, const Tensor& parameter, const Values& values) {
  try {
    parameter.copy_from(Tensor::from(parameter.shape(), values()));
  } catch (const Error& error) {
    fail("cannot initialise \"{}\": {}", name, error.what());
  }
}

/// For what a saved initialiser leaves open.
Xavier fallback_of(const Initializer& weights) {
  if (const auto* xavier = std::get_if<Xavier>(&weights)) return *xavier;
  const auto seed_of = [](const auto& initializer) -> uint64_t {
    if constexpr (requires { initializer.seed; }) return initializer.seed;
    return 0;
  };
  return {.seed = std::visit(seed_of, weights)};
}

void initialize_chosen(const Executor& net, const TensorMap& chosen, const Initializer& weights) {
  const auto all_hints = hints_of(net.graph());
  for (const auto& entry : chosen) {
    const Hints& hints = all_hints.at(entry.first);
    const ParameterSpec spec{entry.first, entry.second.shape(), hints.rnn};
    set(spec.name, entry.second, [&] {
      if (hints.saved && !hints.saved->empty()) return saved_initial_values(spec, *hints.saved, fallback_of(weights));
      return initial_values(spec, default_for(spec.name, entry.second.dtype(), hints, weights));
    });
  }
}

}  // namespace

void initialize(Executor& net, const Initializer& weights) {
  // Chosen before any is written, because views of one tensor share its version.
  TensorMap chosen = net.parameters();
  std::erase_if(chosen, [](const auto& entry) { return entry.second.version() > 0 || entry.second.borrowed(); });
  initialize_chosen(net, chosen, weights);
}

void reinitialize(Executor& net, const Initializer& weights) { initialize_chosen(net, net.parameters(), weights); }

void initialize(Executor& net, const Patterns& parameters, const Initializer& initializer) {
  check_patterns(parameters, names_of(net.parameters()));
  const auto hints = hints_of(net.graph());
  for (const auto& [name, parameter] : net.parameters()) {
    if (!matches_any(parameters, name)) continue;
    const ParameterSpec spec{name, parameter.shape(), hints.at(name).rnn};
    set(name, parameter, [&] { return initial_values(spec, initializer); });
  }
}

}  // namespace symgraph

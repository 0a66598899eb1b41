#include "symgraph/train/initializer.hpp"

#include <array>
#include <optional>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/train/init/initial_values.hpp"
#include "symgraph/train/rewrite/patterns.hpp"

namespace symgraph {
namespace {

struct OperatorRule {
  std::string_view op;
  size_t input;
  double value;
};
constexpr auto operator_rules = std::to_array<OperatorRule>({{"FullyConnected", 2, 0},
                                                             {"Convolution", 2, 0},
                                                             {"BatchNorm", 1, 1},
                                                             {"BatchNorm", 2, 0},
                                                             {"BatchNorm", 3, 0},
                                                             {"BatchNorm", 4, 1},
                                                             {"LayerNorm", 1, 1},
                                                             {"LayerNorm", 2, 0},
                                                             {"InstanceNorm", 1, 1},
                                                             {"InstanceNorm", 2, 0},
                                                             {"GroupNorm", 1, 1},
                                                             {"GroupNorm", 2, 0},
                                                             {"Deconvolution", 2, 0},
                                                             {"IdentityAttachKLSparseReg", 1, 0},
                                                             {"LeakyReLU", 1, 0.25}});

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

RnnLayout layout_of(const Symbol& rnn) {
  const auto count = [&](std::string_view key, const char* absent) {
    return std::stoll(rnn.attribute(key).value_or(absent));
  };
  return {rnn.attribute("mode").value_or("lstm"), count("state_size", "0"), count("num_layers", "1"),
          rnn.attribute("bidirectional") == "True", count("projection_size", "0")};
}

/// Exported graphs may give their variables names that say nothing, so the operators that read them matter.
std::map<std::string, Hints, std::less<>> hints_of(const Symbol& graph) {
  std::map<std::string, Hints, std::less<>> hints;
  for (const Symbol& node : topological_order({&graph, 1})) {
    if (node.op().empty()) hints[node.name()].saved = node.attribute("init");
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      const Symbol& given = node.inputs()[i];
      const Symbol& input = given.op() == "BlockGrad" ? given.inputs()[0] : given;
      if (!input.op().empty()) continue;
      Hints& hint = hints[input.name()];
      for (const OperatorRule& rule : operator_rules) {
        if (node.op() == rule.op && i == rule.input && !hint.by_operator) hint.by_operator = Constant{rule.value};
      }
      if (i == 1 && node.op() == "UpSampling" && node.attribute("sample_type") == "bilinear")
        hint.by_operator = Bilinear{};
      if (i == 1 && node.op() == "RNN") hint.rnn = layout_of(node);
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

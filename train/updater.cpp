#include "symgraph/train/updater.hpp"

#include <utility>

#include "symgraph/engine/convert.hpp"
#include "symgraph/engine/fail.hpp"
#include "symgraph/executor/model.hpp"
#include "symgraph/ops/elementwise.hpp"

namespace symgraph {

/// The update of all parameters while it is being built. Its variables are called `ROLE:PARAMETER`, or for a
/// scalar `SETTING:DTYPE`.
struct UpdateGraph {
  const Settings& settings;
  TensorMap& states;
  std::vector<std::pair<std::string, Tensor>>& scalars;
  BindOptions options;
  std::map<std::string, Symbol, std::less<>> setting_variables;
  std::vector<Symbol> writes;

  Symbol add_tensor(const std::string& name, const Tensor& tensor) {
    options.parameters[name] = tensor;
    return variable(name);
  }
};

namespace {

Symbol convert(const Symbol& value, DType from, DType to) { return from == to ? value : cast(value, to); }

/// Calls `visit(name, parameter, gradient)`. Inputs may have gradients too, but they are not trained.
template <class Visitor>
void for_each_trained(const Executor& net, const Visitor& visit) {
  for (const auto& [name, gradient] : net.gradients()) {
    const auto parameter = net.parameters().find(name);
    if (parameter != net.parameters().end()) visit(name, parameter->second, gradient);
  }
}

}  // namespace

ParameterUpdate::ParameterUpdate(UpdateGraph& graph, std::string name, const Tensor& parameter, const Tensor& gradient)
    : graph_(graph),
      name_(std::move(name)),
      parameter_(parameter),
      dtype_(compute_type(parameter.dtype())),
      variable_(graph.add_tensor("weight:" + name_, parameter)),
      weight_(convert(variable_, parameter.dtype(), dtype_)),
      gradient_(convert(graph.add_tensor("gradient:" + name_, gradient), gradient.dtype(), dtype_)) {}

bool ParameterUpdate::has(const std::string& setting) const { return graph_.settings.contains(setting); }

Symbol ParameterUpdate::setting(const std::string& name) {
  const std::string input = fmt::format("{}:{}", name, dtype_);
  Symbol& scalar = graph_.setting_variables[input];
  if (!scalar.defined()) {
    const Tensor value = Tensor::zeros({}, dtype_, parameter_.device());
    graph_.scalars.emplace_back(name, value);
    scalar = graph_.add_tensor(input, value);
  }
  return scalar;
}

Symbol ParameterUpdate::times(const std::string& setting, const Symbol& value) {
  return broadcast_mul(value, this->setting(setting));
}

Symbol ParameterUpdate::state(const std::string& name) {
  const std::string key = fmt::format("{}:{}", name, name_);
  if (!graph_.states.contains(key))
    graph_.states[key] = Tensor::full(parameter_.shape(), 0, dtype_, parameter_.device());
  return graph_.add_tensor(key, graph_.states[key]);
}

Symbol ParameterUpdate::store(const Symbol& state, const Symbol& value) {
  graph_.writes.push_back(assign(state, value));
  return value;
}

void ParameterUpdate::store_weight(const Symbol& value) {
  store(variable_, convert(value, dtype_, parameter_.dtype()));
}

void Updater::step(Executor& net, const TensorMap* inputs, UpdateRule rule, const Settings& settings) {
  Signature signature{rule};
  for (const auto& [name, value] : settings) signature.settings.push_back(name);
  for_each_trained(net, [&](const std::string& name, const Tensor& parameter, const Tensor& gradient) {
    require(inputs != nullptr || gradient.version() > 0,
            "\"{}\" has no gradient yet: call backward before the optimiser's step", name);
    signature.memory.insert(signature.memory.end(), {parameter.data(), gradient.data()});
  });
  require(!signature.memory.empty(), "the executor has no gradients of parameters; bind it with `.train = true`");

  if (!executor_ || signature != signature_) {
    executor_.reset();
    scalars_.clear();
    executor_ = bind_update(net, rule, settings);
    signature_ = std::move(signature);
  }
  for (const auto& [name, scalar] : scalars_) scalar.fill(settings.at(name));
  if (inputs != nullptr) {
    whole_step(net, *inputs, *executor_);
  } else {
    executor_->forward({}, Mode::training);
  }
  ++steps_;
}

Executor Updater::bind_update(const Executor& net, UpdateRule rule, const Settings& settings) {
  const BindOptions& options = net.options();
  UpdateGraph graph{
      settings, states_, scalars_, {.device = options.device, .threads = options.threads, .passes = options.passes}};
  for_each_trained(net, [&](const std::string& name, const Tensor& parameter, const Tensor& gradient) {
    const Tensor& first_seen = parameters_.emplace(name, parameter).first->second;
    require(first_seen.data() == parameter.data() && first_seen.type() == parameter.type(),
            "this optimiser has trained another tensor called \"{}\"; give each model an optimiser of its own", name);
    ParameterUpdate update(graph, name, parameter, gradient);
    update.store_weight(rule(update));
  });
  return symgraph::bind(group(graph.writes), std::move(graph.options));
}

}  // namespace symgraph

#include "symgraph/io/predictor.hpp"

#include <set>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/executor/evaluate.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/graph/labels.hpp"
#include "symgraph/io/tensor_file.hpp"

namespace symgraph {
namespace {

/// The variables that are read as more than a label.
std::set<std::string> read_by_inference(const Symbol& graph) {
  std::set<std::string> names;
  const auto read = [&](const Symbol& value) {
    if (value.node().is_variable()) names.insert(value.name());
  };
  for (const Symbol& output : graph.outputs()) read(output);
  for (const Symbol& node : topological_order({&graph, 1})) {
    for (size_t i = 0; i < node.inputs().size(); ++i) {
      if (node.node().signature->inputs[i].role != Port::Role::label) read(node.inputs()[i]);
    }
  }
  return names;
}

}  // namespace

Predictor::Predictor(Symbol graph, TensorMap weights, BindOptions options)
    : graph_(std::move(graph)), options_(std::move(options)) {
  options_.parameters.clear();
  weights.merge(concrete_values(graph_));
  const std::set<std::string> needed =
      read_by_inference(without_absent_labels(graph_, [&](const std::string& name) { return weights.contains(name); }));
  Known known;
  std::vector<std::string> missing;
  for (const auto& [variable, role] : list_variables(topological_order({&graph_, 1}))) {
    const std::string& name = variable.name();
    if (auto weight = weights.extract(name)) {
      known.shapes.emplace(name, weight.mapped().shape());
      known.dtypes.emplace(name, weight.mapped().dtype());
      options_.parameters.insert(std::move(weight));
    } else if (needed.contains(name) && !is_executor_state(variable.node())) {
      (role == Port::Role::input || role == Port::Role::label ? inputs_ : missing).push_back(name);
    }
  }
  for (const auto& [name, weight] : weights) unused_.push_back(name);
  require(missing.empty(), "the weights lack {}{}", quoted_list(missing),
          unused_.empty() ? "" : "; the graph does not use their " + quoted_list(unused_));

  // An input's hint is often the training batch, so only its rank counts.
  for (const Inferred& argument : infer_partial(graph_).arguments) {
    if (argument.shape) known.shapes.emplace(argument.name, Shape(argument.shape->size(), unknown_extent));
  }
  for (const Inferred& argument : infer_partial(graph_, known).arguments) {
    if (argument.dtype && !options_.parameters.contains(argument.name)) dtypes_.emplace(argument.name, *argument.dtype);
  }
}

std::vector<Tensor> Predictor::predict(const Tensor& input) {
  require(inputs_.size() == 1, "this model has {} inputs ({}), so give them by name", inputs_.size(),
          quoted_list(inputs_));
  return predict({{inputs_[0], input}});
}

std::vector<Tensor> Predictor::predict(const TensorMap& inputs) {
  for (const std::string& name : inputs_) {
    require(inputs.contains(name), "\"{}\" is neither among the weights nor among the inputs", name);
  }
  if (!executor_) {
    BindOptions options = options_;
    options.inputs.clear();
    const Symbol graph = without_absent_labels(
        graph_, [&](const std::string& name) { return inputs.contains(name) || weights().contains(name); });
    for (const std::string& name : graph.list_arguments()) {
      if (const auto dtype = dtypes_.find(name); dtype != dtypes_.end()) options.dtypes.insert(*dtype);
    }
    for (const auto& [name, input] : inputs) {
      options.inputs.emplace(name, input.shape());
      options.dtypes.emplace(name, input.dtype());
    }
    executor_ = symgraph::bind(graph, std::move(options));
    for (const auto& [name, weight] : executor_->parameters()) options_.parameters[name] = weight;
  }
  return executor_->forward(inputs, Mode::inference);
}

Predictor load_model(const std::string& graph_path, const std::string& weights_path, const BindOptions& options,
                     const GraphFileOptions& graph_options) {
  Symbol graph = load(graph_path, graph_options);
  if (weights_path.empty()) return {std::move(graph), {}, options};
  const bool keeps_dtypes = !concrete_values(graph).empty();
  return {std::move(graph), load_tensors(weights_path, {.keep_dtypes = keeps_dtypes}), options};
}

}  // namespace symgraph

#include "symgraph/train/fine_tune.hpp"

#include <algorithm>
#include <numeric>
#include <ranges>
#include <set>

#include "symgraph/autograd/grad.hpp"
#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/ops/axes.hpp"
#include "symgraph/ops/elementwise.hpp"
#include "symgraph/ops/losses.hpp"
#include "symgraph/ops/shape.hpp"
#include "symgraph/train/export.hpp"
#include "symgraph/train/rewrite/loss_scaling.hpp"
#include "symgraph/train/rewrite/name_patterns.hpp"

namespace symgraph {
namespace {

/// The layer as it is, unless it updates one of these variables.
Symbol with_frozen_states(const Symbol& layer, const std::set<const Node*>& states) {
  const Node& node = layer.node();
  const auto is_frozen = [&](size_t input) { return states.contains(&node.inputs[input].node()); };
  if (node.is_variable() || std::ranges::none_of(node.signature->states, is_frozen)) return layer;
  auto copy = std::make_shared<Node>(node);
  for (size_t index = 0; index < copy->subgraphs.size(); ++index) {
    auto& [inputs, outputs] = copy->subgraphs[index];
    std::set<const Node*> inner;
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (is_frozen(node.signature->subgraph_sources[index][i])) inner.insert(&inputs[i].node());
    }
    outputs = Rewriter(
        [&](const Node&, const Symbol& rebuilt) { return all_outputs(with_frozen_states(rebuilt, inner)); })(outputs);
  }
  if (node.subgraphs.empty()) {
    const Traits traits = traits_of(node);
    if (!traits.with_frozen_states) fail("the states of {} cannot be frozen", describe(node));
    copy->op = traits.with_frozen_states();
  }
  return Node::output(std::move(copy), 0);
}

struct Logits {
  Symbol scores;
  int64_t class_axis = -1;
};

/// The same output without the operator that makes probabilities of it, if that is last but for reshaping.
Logits logits_of(const Symbol& output, bool Traits::* makes_probabilities) {
  std::vector<Symbol> reshapes;
  Symbol value = output;
  for (; traits_of(value).keeps_terms; value = value.inputs()[0]) reshapes.push_back(value);
  const Traits last = traits_of(value);
  if (!(last.*makes_probabilities)) return {output};
  value = value.inputs()[0];
  for (const Symbol& reshape : reshapes | std::views::reverse) {
    std::vector<Symbol> inputs = reshape.inputs();
    inputs[0] = value;
    value = with_inputs(reshape, std::move(inputs));
  }
  return {value, last.softmax_axis};
}

Symbol with_classes_last(const Symbol& scores, int64_t axis, const Name& name) {
  if (axis == -1) return scores;
  const std::optional<Shape> shape = infer_partial(scores).outputs[0].shape;
  require(shape.has_value(),
          "the classes are axis {} of \"{}\", whose rank is not known; give its inputs' shapes as hints", axis,
          scores.name());
  std::vector<int64_t> axes(shape->size());
  std::iota(axes.begin(), axes.end(), 0);
  const auto classes = axes.begin() + normalize_axis(axis, axes.size());
  std::rotate(classes, classes + 1, axes.end());
  return std::ranges::is_sorted(axes) ? scores : transpose(scores, axes, name);
}

}  // namespace

Symbol with_loss(const Symbol& graph, LossKind kind, const LossOptions& options) {
  const Symbol prediction = inference_graph(graph)[0];
  require(std::ranges::count(prediction.list_arguments(), options.label) == 0,
          "the graph already has a variable \"{}\"; give the label another name", options.label);
  require(kind == LossKind::cross_entropy || (!options.class_axis && !options.ignore_label),
          "only cross-entropy has a class axis and an ignored label");
  // Errors must not point to a line of this file.
  const auto named = [](const std::string& text) { return Name(text, std::source_location()); };
  const Symbol target = variable(named(options.label));
  switch (kind) {
    case LossKind::cross_entropy: {
      const auto [scores, axis] = logits_of(prediction, &Traits::is_softmax);
      return cross_entropy(with_classes_last(scores, options.class_axis.value_or(axis), named("classes_last")), target,
                           {.ignore_label = options.ignore_label}, named("loss"));
    }
    case LossKind::binary_cross_entropy:
      return binary_cross_entropy(logits_of(prediction, &Traits::is_sigmoid).scores, target, {}, named("loss"));
    case LossKind::mean_squared_error: return mean_squared_error(prediction, target, {}, named("loss"));
    case LossKind::mean_absolute_error: return mean_absolute_error(prediction, target, {}, named("loss"));
    default: return huber_loss(prediction, target, {}, named("loss"));
  }
}

Symbol freeze(const Symbol& graph, const Patterns& variables) {
  std::vector<std::string> names;
  std::set<const Node*> arguments;
  std::set<const Node*> states;
  for (const auto& [variable, role] : list_variables(topological_order({&graph, 1}))) {
    names.push_back(variable.name());
    if (role == Port::Role::label || !matches_any(variables, variable.name())) continue;
    (role == Port::Role::state ? states : arguments).insert(&variable.node());
  }
  check_patterns(variables, names);

  Rewriter rewrite([&](const Node& node, const Symbol& rebuilt) {
    if (arguments.contains(&node))
      return std::vector{stop_gradient(rebuilt.with_attribute("lr_mult", "0"), node.name + "_frozen")};
    return all_outputs(with_frozen_states(rebuilt, states));
  });
  return group(rewrite(graph.outputs()));
}

UnmatchedWeights copy_weights(Executor& net, const TensorMap& weights, const Patterns& skip) {
  check_patterns(skip, names_of(weights));
  UnmatchedWeights unmatched;
  TensorMap chosen;
  for (const auto& [name, weight] : weights) {
    const auto parameter = net.parameters().find(name);
    if (parameter == net.parameters().end() || matches_any(skip, name)) {
      unmatched.unused.push_back(name);
      continue;
    }
    require(weight.defined(), "the weight \"{}\" is an undefined Tensor", name);
    require(weight.shape() == parameter->second.shape(),
            "\"{}\" has the shape {} in the weights, but {} in the graph; skip it to start it afresh", name,
            weight.shape(), parameter->second.shape());
    chosen.emplace(name, weight);
  }
  require(!chosen.empty(), "no weight is used: the weights have {}, and the graph has {}",
          quoted_list(names_of(weights), 3), quoted_list(names_of(net.parameters()), 3));
  for (const auto& [name, parameter] : net.parameters()) {
    if (chosen.contains(name)) {
      parameter.copy_from(chosen.at(name));
    } else {
      unmatched.missing.push_back(name);
    }
  }
  return unmatched;
}

Symbol with_head_gradients(const Symbol& graph) {
  std::vector<Symbol> outputs = graph.outputs();
  for (Symbol& output : outputs) {
    if (!ignores_head_gradient(output)) continue;
    // Each such layer's output is shaped like its data. The added term is 0, and has the layer's own slope.
    const Symbol data = output.inputs()[0];
    const Symbol term = (data - stop_gradient(data)) * stop_gradient(grad(output, {data}));
    output = add(stop_gradient(output), term, output.name() + "_scaled").with_attribute(scaled_layer_key, "1");
  }
  return group(outputs);
}

}  // namespace symgraph

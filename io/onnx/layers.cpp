// Puts back the layers that an exporter took apart or fixed.
//
//     d = x - mean(x);  y = d / sqrt(mean(d^2) + eps) * gamma + beta    ->    y = LayerNormalization(x, gamma, beta)
//
// Before opset 17 that is how every transformer is written, and the one operator has a kernel that reads x once.

#include "symgraph/graph/core/constant.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/io/onnx/import.hpp"
#include "symgraph/ops/nn.hpp"

namespace symgraph::onnx {
namespace {

/// The inputs of a value that is that form; otherwise undefined ones, so that a pattern can be read to its end.
std::array<Symbol, 2> operands_of(const Symbol& value, std::string_view op) {
  const Application* form = value.defined() ? Application::of(value.node()) : nullptr;
  if (form == nullptr || form->schema().op.name != op || value.inputs().size() > 2) return {};
  return {value.inputs()[0], value.inputs().size() > 1 ? value.inputs()[1] : Symbol()};
}

/// With a variable last, if either is one.
std::array<Symbol, 2> weight_last(std::array<Symbol, 2> both) {
  if (both[0].defined() && both[0].node().is_variable()) std::swap(both[0], both[1]);
  return both;
}

std::optional<double> scalar_of(const Symbol& value) {
  const std::optional<Contents> known = value.defined() ? constant_contents(value.node()) : std::nullopt;
  return known && known->shape.rank() <= 1 && known->elements.size() == 1
             ? std::optional<double>(known->elements[0].number)
             : std::nullopt;
}

Symbol averaged_over_last_axis(const Symbol& value) {
  const Symbol data = operands_of(value, "ReduceMean")[0];
  if (!data.defined()) return {};
  const Application& form = *Application::of(value.node());
  return form.get("axes") == Setting(std::vector<int64_t>{-1}) && form.get("keepdims") == Setting(1) ? data : Symbol();
}

bool is_stored_vector(const Symbol& value) {
  return value.defined() && value.node().value.defined() && value.rank() == 1 && value.shape()[0] > 1 &&
         is_floating(value.dtype());
}

Symbol as_layer_norm(const Symbol& value) {
  const auto [scaled, beta] = weight_last(operands_of(value, "Add"));
  const auto [unit, gamma] = weight_last(operands_of(scaled, "Mul"));
  const auto [centred, deviation] = operands_of(unit, "Div");
  const auto [x, mean] = operands_of(centred, "Sub");
  const auto [variance, epsilon] = operands_of(operands_of(deviation, "Sqrt")[0], "Add");
  const auto [base, exponent] = operands_of(averaged_over_last_axis(variance), "Pow");
  const bool matches = x.defined() && averaged_over_last_axis(mean).is(x) && base.is(centred) &&
                       scalar_of(exponent) == 2 && scalar_of(epsilon) >= 0 && is_stored_vector(gamma) &&
                       is_stored_vector(beta);
  if (!matches) return {};
  return apply_form("LayerNormalization", {x, gamma, beta}, {{"epsilon", *scalar_of(epsilon)}},
                    file_name(value.name()));
}

/// Our BatchNorm, which uses and updates the statistics in training, if nothing else reads them.
Symbol as_batch_norm(const Symbol& value, const NodeMap<int>& readers) {
  const Application* form = Application::of(value.node());
  if (form == nullptr || form->schema().op.name != "BatchNormalization") return {};
  const Symbols& inputs = value.inputs();
  for (const size_t statistic : {3, 4}) {
    const Node& node = inputs[statistic].node();
    if (!node.value.defined() || size_of(node.value.dtype()) < 4 || readers.at(&node) > 1) return {};
    for (const Symbol& weight : {inputs[1], inputs[2]}) {
      if (weight.node().value.defined() && weight.dtype() != node.value.dtype()) return {};
    }
  }
  const auto number = [&](std::string_view name) { return std::get<double>(form->get(name).value()); };
  const Symbol layer =
      batch_norm(inputs, {.eps = number("epsilon"), .momentum = number("momentum")}, file_name(value.name()));
  // Such a node asks for the batch's statistics even in inference.
  return form->get("training_mode") == Setting(0) ? layer
                                                  : apply_form("_ByMode", {layer, value}, {}, file_name(value.name()));
}

}  // namespace

Symbols recognize_layers(const Symbols& outputs) {
  NodeMap<int> readers;
  for (const Symbol& output : outputs) ++readers[&output.node()];
  for (const Symbol& node : topological_order(outputs)) {
    for (const Symbol& input : node.inputs()) ++readers[&input.node()];
  }
  return Rewriter([&](const Node& /*original*/, const Symbol& rebuilt) {
    Symbols results = all_outputs(rebuilt);
    for (const Symbol& layer : {as_layer_norm(rebuilt), as_batch_norm(rebuilt, readers)}) {
      if (layer.defined()) results[0] = layer;
    }
    return results;
  })(outputs);
}

}  // namespace symgraph::onnx

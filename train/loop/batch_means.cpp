#include "symgraph/train/loop/batch_means.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/attributes.hpp"
#include "symgraph/graph/core/node.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/indexing.hpp"
#include "symgraph/ops/loss_layers.hpp"
#include "symgraph/ops/nn.hpp"
#include "symgraph/train/loop/batch_shapes.hpp"

namespace symgraph {
namespace {

using core::as;
using core::reshape_to;
using core::widen;

/// Each is summed over all its axes.
struct Fraction {
  Symbol total;
  Symbol count;
};

Symbol sum_of(const Symbol& x) { return as(DType::float64, reshape_to(core::sum_over(x, row_major(x.rank())), {})); }
Symbol number(int64_t count) { return core::full({}, static_cast<double>(count), DType::float64); }

/// Runs a formula once the shapes are known.
struct BatchMean {
  static constexpr std::string_view name = "batch_mean", doc = "A mean over a batch, and the count that it is over.";
  size_t inputs = 0;
  std::function<Fraction(const Expansion&)> formula;

  void relate(const Rule& r) const {
    for (size_t i = 0; i < inputs; ++i) r.input(fmt::format("input{}", i), r.type(any_dtype), r.dims());
    r.output(r.type(DType::float64), Shape(), "mean");
    r.output(r.type(DType::float64), Shape(), "count");
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    const Fraction fraction = formula(e);
    const Symbol count = stop_gradient(sum_of(fraction.count));
    return {sum_of(fraction.total) / maximum(count, 1), count};
  }
};

using Measure = Fraction(const Symbol& node, const Expansion& e);

Symbol mean_of(const Symbol& node, const std::function<Measure>& formula, std::vector<Symbol> inputs) {
  BatchMean mean{inputs.size(), [=](const Expansion& e) { return formula(node, e); }};
  return make(std::move(mean), std::move(inputs), {node.name(), node.node().where});
}

/// The input that only gives the batch's size comes last.
int64_t samples(const Expansion& e) { return e.inputs().back().shape()[0]; }

Field::Member member(const Symbol& node, std::string_view name) {
  const std::vector<Field> fields = fields_of(*node.node().op);
  const auto found = std::ranges::find(fields, name, &Field::name);
  require(found != fields.end(), "{} has no attribute {}", node.op(), name);
  return found->member;
}
template <class T>
T attribute(const Symbol& node, std::string_view name) {
  return *std::get<T*>(member(node, name));
}
LossNormalization normalization(const Symbol& layer) {
  return static_cast<LossNormalization>(*std::get<Field::Choice>(member(layer, "normalization")).value);
}

bool is_one_of(const Symbol& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, node.op()) != ops.end();
}

/// The label of padding, if the node has one.
std::optional<double> ignored_label(const Symbol& node) {
  if (node.node().is_variable()) return {};
  for (const Field& field : fields_of(*node.node().op)) {
    if (field.name != "ignore_label") continue;
    if (const auto* always = std::get_if<double*>(&field.member)) return std::trunc(**always);
    if (const auto* whole = std::get_if<std::optional<int64_t>*>(&field.member)) return **whole;
    if (const auto* any = std::get_if<std::optional<double>*>(&field.member)) return **any;
  }
  return {};
}

/// 1 where a label is not padding, which may be NaN.
Symbol is_present(const Symbol& label, double ignored) {
  const Symbol value = as(DType::float64, stop_gradient(label));
  return std::isnan(ignored) ? equal(value, value) : not_equal(value, ignored);
}

/// Scores as (samples, classes, positions), and their labels.
struct Classes {
  Classes(const Symbol& node, const Expansion& e) : label(e.input(1)) {
    const Shape& shape = e.input(0).shape();
    const bool is_layer = node.op() == "SoftmaxOutput";
    const bool second_axis = is_layer && attribute<bool>(node, "multi_output");
    const bool last_axis = !is_layer || attribute<bool>(node, "preserve_shape");
    const int first = last_axis && !second_axis ? shape.rank() - 1 : 1;
    const int last = second_axis ? 2 : shape.rank();
    scores = reshape_to(widen(e.input(0)), {shape.sub(0, first).elements(), shape.sub(first, last).elements(),
                                            shape.sub(last, shape.rank()).elements()});
    is_distribution = label.shape() == shape && count() > 1;
    require(is_distribution || label.shape().elements() == places().elements(),
            "the label has the shape {}, but the data has {} samples of {} classes", label.shape(), places().elements(),
            count());
    label = reshape_to(is_distribution ? as(scores.dtype(), label) : as(DType::int64, label),
                       is_distribution ? scores.shape() : places());
  }

  int64_t count() const { return scores.shape()[1]; }
  Shape places() const { return {scores.shape()[0], 1, scores.shape()[2]}; }
  Symbol highest(const Symbol& values) const { return reshape_to(argmax(values, {.axis = 1}), places()); }
  /// 1 where the label is not the node's `ignore_label`.
  Symbol present(const Symbol& node) const {
    const std::optional<double> ignored = is_distribution ? std::nullopt : ignored_label(node);
    return ignored ? as(scores.dtype(), is_present(label, *ignored)) : core::full(places(), 1, scores.dtype());
  }

  Symbol scores;
  Symbol label;
  bool is_distribution = false;
};

/// Written so that its gradient is softmax(scores) - target, even where the target does not add up to 1.
Symbol cross_entropy_with(const Symbol& scores, const Symbol& target) {
  const Symbol shifted = scores - stop_gradient(core::reduce(Reduction::max, scores, {1}));
  return log(core::sum_over(exp(shifted), {1})) - core::sum_over(core::masked(target, shifted) * target, {1});
}

Fraction softmax_loss(const Symbol& layer, const Expansion& e) {
  const Classes classes(layer, e);
  const auto scale = attribute<double>(layer, "grad_scale");
  if (classes.is_distribution) return {cross_entropy_with(classes.scores, classes.label) * scale, number(samples(e))};

  const Symbol present = classes.present(layer);
  const Symbol label = core::checked_index(core::masked(present, classes.label), classes.count(), "a label");
  Symbol target = as(present.dtype(), equal(label, core::positions({classes.count(), 1}))) * present;
  const auto smoothing = attribute<double>(layer, "smooth_alpha");
  if (smoothing != 0 && !attribute<bool>(layer, "multi_output")) {
    const double wrong = smoothing / static_cast<double>(classes.count() - 1);
    target = target * (1 - smoothing - wrong) + wrong;
  }
  Symbol losses = cross_entropy_with(classes.scores, target) * scale;
  if (attribute<bool>(layer, "use_ignore")) losses = core::masked(present, losses);
  switch (normalization(layer)) {
    case LossNormalization::valid: return {losses, present};
    case LossNormalization::batch: return {losses, number(classes.places().elements())};
    default: return {losses, number(samples(e) * classes.places()[2])};
  }
}

Fraction regression_loss(const Symbol& layer, const Expansion& e) {
  const Symbol x = widen(e.input(0));
  const Shape& given = e.input(1).shape();
  const Symbol y = reshape_to(as(x.dtype(), e.input(1)), x.shape());
  // The layers' slopes at 0 are not those of `abs`.
  const Symbol sign_of_error = stop_gradient(greater(layer.op() == "MAERegressionOutput" ? x - y : x, 0) * 2 - 1);
  Symbol losses = square(x - y) / 2;
  if (layer.op() == "MAERegressionOutput") losses = (x - y) * sign_of_error;
  if (layer.op() == "LogisticRegressionOutput")
    losses = log1p(exp(-x * sign_of_error)) + x * ((sign_of_error + 1) / 2 - y);
  return {losses * attribute<double>(layer, "grad_scale"), number(samples(e) * given.sub(1, given.rank()).elements())};
}

Fraction hinge_loss(const Symbol& layer, const Expansion& e) {
  const Classes classes(layer, e);
  const Symbol label = core::checked_index(classes.label, classes.count(), "a label");
  const Symbol direction = 1 - as(classes.scores.dtype(), equal(label, core::positions({classes.count(), 1}))) * 2;
  const Symbol hinge = relu(direction * classes.scores + attribute<double>(layer, "margin"));
  const Symbol losses = attribute<bool>(layer, "use_linear") ? hinge : square(hinge);
  return {losses * attribute<double>(layer, "regularization_coefficient"), number(samples(e))};
}

/// What a value is computed from, past the operators that neither sum nor average.
Symbol source_of(Symbol value) {
  while (is_one_of(value, {"Reshape", "Flatten", "Cast", "_copy", "negative"})) value = Symbol(value.inputs()[0]);
  return value;
}

/// Whether a value has terms for each sample, or is the sum of one that has.
bool adds_up_samples(const Executor& net, Symbol value) {
  while (is_one_of(source_of(value), {"sum", "_np_sum", "softmax_cross_entropy"}))
    value = Symbol(source_of(value).inputs()[0]);
  return is_per_sample(net, value);
}

/// The value; its labels, if it leaves out padding; and the batch.
std::vector<Symbol> inputs_to_average(const Symbol& value, const Symbol& batch) {
  const Symbol source = source_of(value);
  if (ignored_label(source)) return {value, source.inputs()[1], batch};
  return {value, batch};
}

Fraction averaged_once(const Symbol& value, bool is_sum, const Expansion& e) {
  if (const std::optional<double> ignored = ignored_label(source_of(value))) {
    const Symbol labels = sum_of(is_present(e.input(1), *ignored));
    return {as(DType::float64, e.input(0)) * labels, labels};
  }
  const int64_t count = samples(e);
  return {is_sum ? widen(e.input(0)) : as(DType::float64, e.input(0)) * static_cast<double>(count), number(count)};
}

Fraction made_loss(const Symbol& layer, bool is_sum, const Expansion& e) {
  Fraction loss = averaged_once(layer.inputs()[0], is_sum, e);
  if (layer.op() == "make_loss") return loss;
  const Symbol x = widen(e.input(0));
  if (x.shape().elements() > 1 && normalization(layer) == LossNormalization::valid) {
    loss = {x, greater(x, attribute<double>(layer, "valid_thresh"))};
  } else if (x.shape().elements() > 1 && x.rank() > 1 && normalization(layer) == LossNormalization::batch) {
    // For a vector, the layer itself divides by 1.
    loss = {x, number(x.shape().sub(0, x.rank() - 1).elements())};
  }
  return {loss.total * attribute<double>(layer, "grad_scale"), loss.count};
}

Fraction class_hits(const Symbol& node, const Expansion& e) {
  const Classes classes(node, e);
  const Symbol truth = classes.is_distribution ? classes.highest(classes.label) : classes.label;
  const Symbol present = classes.present(node);
  return {as(present.dtype(), equal(classes.highest(classes.scores), truth)) * present, present};
}

/// One output is a yes or a no; several are classes.
Fraction logistic_hits(const Symbol& /*layer*/, const Expansion& e) {
  const Shape& shape = e.input(0).shape();
  const Shape rows{shape[0], shape.sub(1, shape.rank()).elements()};
  const Symbol scores = reshape_to(widen(e.input(0)), rows);
  const Symbol label = reshape_to(as(scores.dtype(), e.input(1)), rows);
  const Symbol hits = rows[1] == 1 ? equal(greater(scores, 0), greater(label, 0.5))
                                   : equal(argmax(scores, {.axis = 1}), argmax(label, {.axis = 1}));
  return {as(scores.dtype(), hits), number(rows[0])};
}

constexpr std::array<std::pair<std::string_view, Measure*>, 5> labelled_layers{{
    {"SoftmaxOutput", softmax_loss},
    {"LinearRegressionOutput", regression_loss},
    {"LogisticRegressionOutput", regression_loss},
    {"MAERegressionOutput", regression_loss},
    {"SVMOutput", hinge_loss},
}};

Measure* formula_with_label(const Symbol& node) {
  const auto found = std::ranges::find(labelled_layers, node.op(), &decltype(labelled_layers)::value_type::first);
  return found != labelled_layers.end() ? found->second : nullptr;
}

}  // namespace

bool is_loss_layer(const Symbol& node) {
  return formula_with_label(node) != nullptr || is_one_of(node, {"MakeLoss", "make_loss"});
}

std::optional<Symbol> implied_loss(const Executor& net, const Symbol& layer, const Symbol& batch) {
  const Symbol& data = layer.inputs()[0];
  // Both are ways to output a value for watching only.
  if (data.op() == "BlockGrad" || (layer.op() == "MakeLoss" && attribute<double>(layer, "grad_scale") == 0)) return {};
  if (Measure* formula = formula_with_label(layer)) return mean_of(layer, formula, {data, layer.inputs()[1], batch});
  const bool is_sum = adds_up_samples(net, data);
  const auto formula = [is_sum](const Symbol& node, const Expansion& e) { return made_loss(node, is_sum, e); };
  return mean_of(layer, formula, inputs_to_average(data, batch));
}

Symbol mean_loss(const Executor& net, const Symbol& value, const Symbol& batch) {
  const bool is_sum = adds_up_samples(net, value);
  const auto formula = [is_sum](const Symbol& node, const Expansion& e) { return averaged_once(node, is_sum, e); };
  return mean_of(value, formula, inputs_to_average(value, batch));
}

std::optional<Symbol> accuracy_of(const Symbol& node) {
  const std::vector<Symbol>& inputs = node.inputs();
  if (node.op() == "LogisticRegressionOutput") return mean_of(node, logistic_hits, inputs);
  const bool picks_class =
      node.op() == "pick" && inputs[0].op() == "log_softmax" && node.attribute("axis").value_or("-1") == "-1";
  if (!picks_class && !is_one_of(node, {"SoftmaxOutput", "SVMOutput", "cross_entropy", "softmax_cross_entropy",
                                        "sparse_softmax_cross_entropy"}))
    return {};
  return mean_of(node, class_hits, {inputs[0], inputs[1]});
}

}  // namespace symgraph

// Losses that have a value for each sample or element.

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <limits>
#include <utility>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/loss/classes.hpp"
#include "symgraph/ops/losses.hpp"
#include "symgraph/ops/math.hpp"
#include "symgraph/ops/nn.hpp"

namespace symgraph {
namespace {

using core::as;
using core::label_type;
using core::reshape_to;
using core::sum_over;
using core::widen;

/// The operator's output: the mean of the losses where `counts`, of the same shape, is not 0.
Symbol mean_of_counted(const Expansion& e, const Symbol& losses, const Symbol& counts) {
  const AxisOrder all = row_major(losses.rank());
  const Symbol count = maximum(sum_over(as(losses.dtype(), counts), all), 1);
  return as(e.output_type().dtype, reshape_to(sum_over(core::masked(counts, losses), all) / count, {1}));
}

void relate_class_loss(const Rule& r, Dims samples) {
  const Type t = r.type(floating);
  r.input("data", t, {samples, r.dim("classes")});
  r.label("label", label_type(r, t), samples);
  r.output(t, {1});
}

/// What a loss needs of each row of logits, less their greatest: the logarithm of softmax's denominator, the label's
/// logit, and their mean. Its gradient is one pass that reads the logits alone, so nothing of their size is stored.
struct RowTerms {
  static constexpr std::string_view name = "_row_terms", doc = "The terms of a cross-entropy.";

  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dim rows = r.dim();
    r.input("data", t, {rows, r.dim()});
    r.input("greatest", t, {rows, 1});
    r.input("label", r.type(DType::int64), {rows, 1});
    for (const char* term : {"total", "picked", "mean"}) r.output(t, {rows, 1}, term);
  }
  static std::vector<Symbol> expand(const Expansion& e) {
    const Symbol shifted = e.input("data") - e.input("greatest");
    return {log(maximum(sum_over(exp(shifted), {1}), 1)),
            core::gather(e.input("data"), e.input("label"), 1) - e.input("greatest"), core::mean_over(shifted, {1})};
  }
  static void gradient(Backward& g) {
    const Symbol& x = g.input("data");
    const Symbol is_label = equal(as(x.dtype(), core::positions({x.shape()[1]})), as(x.dtype(), g.input("label")));
    // Spelt as in the expansion, x - greatest would merge with that, into a tensor that is written and kept.
    const Symbol probabilities = exp(x + -g.input("greatest") - g.output(0));
    g.set("data", probabilities * g.output_grad(0) + core::masked(is_label, g.output_grad(1)) +
                      g.output_grad(2) / static_cast<double>(x.shape()[1]));
  }
};

/// Columns, in the compute type, of each sample's log(softmax(logits)).
struct LogProbabilities {
  Symbol of_label;
  Symbol mean;
};

LogProbabilities log_probabilities(const Symbol& logits, const Symbol& labels) {
  const int64_t classes = logits.shape().back();
  const Symbol x = reshape_to(widen(logits), {labels.shape().elements(), classes});
  const Symbol label = reshape_to(core::checked_index(labels, classes, "a label"), {x.shape()[0], 1});
  // The softmax kernel takes fewer launches, but stores its result. Beside a vocabulary's logits, that copy counts
  // more.
  constexpr int64_t many_classes = 1024;
  if (classes < many_classes || classes > core::largest_exact_integer(x.dtype())) {
    const Symbol logs = log_softmax(x);
    return {sum_over(core::masked(equal(label, core::positions({classes})), logs), {1}), core::mean_over(logs, {1})};
  }
  const double lowest = x.dtype() == DType::float64 ? -DBL_MAX : -FLT_MAX;
  const Symbol terms =
      make(RowTerms{}, {x, stop_gradient(maximum(core::reduce(Reduction::max, x, {1}), lowest)), label});
  return {terms[1] - terms[0], terms[2] - terms[0]};
}

struct CrossEntropyOp : ClassLoss {
  static constexpr std::string_view name = "cross_entropy",
                                    doc = "The mean of -log(softmax(data)[label]), with classes along the last axis.";

  void traits(Traits& t) const {
    t.ignored_label = ignore_label;
    t.accuracy = core::accuracy_of_last_axis(t.ignored_label);
  }
  void fields(Fields& f) {
    f("ignore_label", ignore_label, "The label of padding, which is left out of the mean.");
    f("smoothing", smoothing, "The share of the target that is spread evenly over all classes.").between(0, 1);
  }
  static void relate(const Rule& r) { relate_class_loss(r, r.dims()); }

  Symbol losses(const Expansion& e, const Symbol& label) const {
    const auto [of_label, mean] = log_probabilities(e.input("data"), label);
    return smoothing == 0 ? -of_label : of_label * (smoothing - 1) - mean * smoothing;
  }
  Symbol expand(const Expansion& e) const {
    const Symbol& given = e.input("label");
    if (!ignore_label) {
      const auto count = static_cast<double>(std::max<int64_t>(given.shape().elements(), 1));
      return as(e.output_type().dtype, reshape_to(sum_over(losses(e, given), {0}) / count, {1}));
    }
    const Symbol label = reshape_to(as(DType::float64, stop_gradient(given)), {given.shape().elements(), 1});
    const Symbol counts = as(DType::boolean, not_equal(label, static_cast<double>(*ignore_label)));
    return mean_of_counted(e, losses(e, core::masked(counts, label)), counts);
  }
};

struct SoftmaxCrossEntropy {
  static constexpr std::string_view
      name = "softmax_cross_entropy",
      doc =
          "The sum over a matrix's rows of -log(softmax(data)[label]). The probability is floored at 1e-8 in the "
          "value, but not in the gradient.";

  static void traits(Traits& t) {
    t.sums_terms = true;
    t.accuracy = core::accuracy_of_last_axis();
  }
  static void relate(const Rule& r) { relate_class_loss(r, r.join({r.dim("batch")})); }
  static Symbol expand(const Expansion& e) {
    const Symbol logs = log_probabilities(e.input("data"), e.input("label")).of_label;
    const Symbol finite = maximum(logs, std::numeric_limits<float>::lowest());
    const Symbol floored = stop_gradient(maximum(logs, std::log(1e-8))) + (finite - stop_gradient(finite));
    return as(e.output_type().dtype, reshape_to(-sum_over(floored, {0}), {1}));
  }
};

struct SparseCrossEntropy {
  static constexpr std::string_view
      name = "sparse_softmax_cross_entropy",
      doc = "-log(softmax(logits)[label]) for each sample, with classes along the last axis and integer labels.";

  static void traits(Traits& t) { t.accuracy = core::accuracy_of_last_axis(); }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dims samples = r.dims();
    r.input("logits", t, {samples, r.dim("classes")});
    r.label("labels", r.type(integral), samples);
    r.output(t, samples);
  }
  static Symbol expand(const Expansion& e) {
    const Symbol logs = log_probabilities(e.input("logits"), e.input("labels")).of_label;
    return as(e.output_type().dtype, reshape_to(-logs, e.output_type().shape));
  }
};

struct CosineDistanceOp : CosineDistance {
  static constexpr std::string_view
      name = "cosine_distance_loss",
      doc =
          "weights * (1 - the dot product of predictions and labels along an axis, which keeps an extent of 1). "
          "Nothing is normalised, and the weights have no gradient.";

  static void traits(Traits& t) { t.compares_with_labels = true; }
  void fields(Fields& f) {
    f("axis", axis, "The axis of the vectors.").required();
    f("reduction", reduction, {"none", "sum", "mean_by_weight", "mean_by_nonzero_weights"},
      "Keep the losses, sum them, or divide their sum by the weights' sum or by the number that are not 0. "
      "Dividing by 0 gives 0.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims vectors = r.dims();
    const Dims weights = r.dims();
    r.input("predictions", t, vectors);
    r.input("labels", t, vectors);
    r.input("weights", t, weights);
    const Rule::Around cut = r.around(vectors, axis);
    const Dims losses = r.join({cut.before, 1, cut.after});
    core::relate_broadcast_to(r, weights, losses);
    r.output(t, reduction == LossReduction::none ? Pattern(losses) : Pattern(Shape()));
  }

  Symbol reduced(const Symbol& losses, const Symbol& weights) const {
    if (reduction == LossReduction::none) return losses;
    const AxisOrder all = row_major(losses.rank());
    Symbol total = sum_over(losses, all);
    if (reduction == LossReduction::sum) return total;
    const Symbol divisor = sum_over(reduction == LossReduction::mean_by_weight ? weights : not_equal(weights, 0), all);
    return core::masked(divisor, total / (divisor + equal(divisor, 0)));
  }

  Symbol expand(const Expansion& e) const {
    const Symbol products = widen(e.input("predictions")) * widen(e.input("labels"));
    const Symbol distances = 1 - sum_over(products, {normalize_axis(axis, products.rank())});
    const Symbol weights = core::broadcast_to(widen(stop_gradient(e.input("weights"))), distances.shape());
    return as(e.output_type().dtype, reshape_to(reduced(weights * distances, weights), e.output_type().shape));
  }
};

/// The mean of `Loss::of(prediction, label)`.
template <class Loss, class LossAttributes = ElementLoss>
struct MeanOverElements : LossAttributes {  // NOLINT(bugprone-crtp-constructor-accessibility): an aggregate.
  void traits(Traits& t) const { t.ignored_label = this->ignore_label; }
  void fields(Fields& f) {
    f("ignore_label", this->ignore_label, "The label of padding, which is left out of the mean. It may be nan.");
  }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dims shape = r.dims();
    r.input("data", t, shape);
    r.label("label", label_type(r, t), shape);
    r.output(t, {1});
  }

  Symbol counted(const Symbol& given) const {
    const std::optional<double>& ignored = this->ignore_label;
    if (!ignored) return core::full(given.shape(), 1, DType::boolean);
    const Symbol label = is_floating(given.dtype()) ? stop_gradient(given) : as(DType::float64, given);
    return as(DType::boolean, std::isnan(*ignored) ? equal(label, label) : not_equal(label, *ignored));
  }
  Symbol expand(const Expansion& e) const {
    const Symbol counts = counted(e.input("label"));
    // Masked before the loss too, so that what lies under padding cannot make a gradient NaN.
    const Symbol prediction = core::masked(counts, widen(e.input("data")));
    const Symbol label = core::masked(counts, as(prediction.dtype(), e.input("label")));
    return mean_of_counted(e, static_cast<const Loss&>(*this).of(prediction, label), counts);
  }
};

struct SquaredErrorOp : MeanOverElements<SquaredErrorOp> {
  static constexpr std::string_view name = "mean_squared_error", doc = "The mean of (data - label)^2.";

  static Symbol of(const Symbol& prediction, const Symbol& label) { return square(prediction - label); }
};

struct AbsoluteErrorOp : MeanOverElements<AbsoluteErrorOp> {
  static constexpr std::string_view name = "mean_absolute_error", doc = "The mean of |data - label|.";

  static Symbol of(const Symbol& prediction, const Symbol& label) { return abs(prediction - label); }
};

struct BinaryCrossEntropyOp : MeanOverElements<BinaryCrossEntropyOp> {
  static constexpr std::string_view name = "binary_cross_entropy",
                                    doc = "The mean cross-entropy of sigmoid(data) with labels from 0 to 1.";

  static Symbol of(const Symbol& logits, const Symbol& label) { return (1 - label) * logits - log_sigmoid(logits); }
};

struct HuberLossOp : MeanOverElements<HuberLossOp, HuberLoss> {
  static constexpr std::string_view
      name = "huber_loss",
      doc = "The mean of e^2 / 2 up to |e| = delta, and of delta * (|e| - delta / 2) from there, for e = data - label.";

  void fields(Fields& f) {
    f("delta", delta, "The error at which the loss becomes linear.").at_least(0);
    MeanOverElements::fields(f);
  }
  Symbol of(const Symbol& prediction, const Symbol& label) const {
    const Symbol error = prediction - label;
    const Symbol slope = clip(error, -delta, delta);
    return slope * (error - slope / 2);
  }
};

}  // namespace

Symbol cross_entropy(const Symbol& logits, const Symbol& label, const ClassLoss& attributes, Name name) {
  return make(CrossEntropyOp{attributes}, {logits, label}, name);
}

Symbol softmax_cross_entropy(const Symbol& logits, const Symbol& label, Name name) {
  return make(SoftmaxCrossEntropy{}, {logits, label}, name);
}

Symbol mean_squared_error(const Symbol& prediction, const Symbol& label, const ElementLoss& attributes, Name name) {
  return make(SquaredErrorOp{{attributes}}, {prediction, label}, name);
}

Symbol mean_absolute_error(const Symbol& prediction, const Symbol& label, const ElementLoss& attributes, Name name) {
  return make(AbsoluteErrorOp{{attributes}}, {prediction, label}, name);
}

Symbol binary_cross_entropy(const Symbol& logits, const Symbol& label, const ElementLoss& attributes, Name name) {
  return make(BinaryCrossEntropyOp{{attributes}}, {logits, label}, name);
}

Symbol huber_loss(const Symbol& prediction, const Symbol& label, const HuberLoss& attributes, Name name) {
  return make(HuberLossOp{{attributes}}, {prediction, label}, name);
}

Symbol sparse_softmax_cross_entropy(const Symbol& logits, const Symbol& labels, Name name) {
  return make(SparseCrossEntropy{}, {logits, labels}, name);
}

Symbol cosine_distance_loss(const Symbol& predictions, const Symbol& labels, const Symbol& weights,
                            const CosineDistance& attributes, Name name) {
  return make(CosineDistanceOp{attributes}, {predictions, labels, weights}, name);
}

void add_sample_loss_ops(Registry& ops) {
  ops.add<CrossEntropyOp>();
  ops.add<SoftmaxCrossEntropy>();
  ops.add<SparseCrossEntropy>();
  ops.add<CosineDistanceOp>();
  ops.add<SquaredErrorOp>();
  ops.add<AbsoluteErrorOp>();
  ops.add<BinaryCrossEntropyOp>();
  ops.add<HuberLossOp>();
}

}  // namespace symgraph

// MXNet's loss layers, which output a prediction and have a loss only in their gradient.

#include <algorithm>
#include <cmath>
#include <utility>

#include "symgraph/graph/infer.hpp"
#include "symgraph/ops/axes.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/indexing.hpp"
#include "symgraph/ops/loss/classes.hpp"
#include "symgraph/ops/loss_layers.hpp"
#include "symgraph/ops/math.hpp"
#include "symgraph/ops/nn.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

using core::as;
using core::label_type;
using core::reshape_to;
using core::widen;

/// Written so that its gradient is softmax(scores) - target, even where the target does not add up to 1.
Symbol cross_entropy_with(const Symbol& scores, const Symbol& target) {
  const Symbol shifted = scores - stop_gradient(core::reduce(Reduction::max, scores, {1}));
  return log(core::sum_over(exp(shifted), {1})) - core::sum_over(core::masked(target, shifted) * target, {1});
}

struct SoftmaxOutputOp : SoftmaxOutput {
  static constexpr std::string_view
      name = "SoftmaxOutput",
      doc =
          "Outputs probabilities. Its gradient is that of their summed cross-entropy with the labels, which are class "
          "numbers or, if shaped like the data, distributions. A number that is neither a class nor ignore_label is an "
          "error.";

  void fields(Fields& f) {
    f("grad_scale", grad_scale, "Multiplies the gradient.");
    f("ignore_label", ignore_label, "The label that marks a sample as absent.");
    f("multi_output", multi_output, "Classes lie along axis 1, with a label for each position.");
    f("use_ignore", use_ignore, "Give absent samples no gradient.");
    f("preserve_shape", preserve_shape, "Classes lie along the last axis, rather than along all after the first.");
    f("normalization", normalization, {"null", "batch", "valid"},
      "Divide the gradient by nothing, by the number of labels, or by the number that are not ignore_label.");
    f("out_grad", out_grad, "Multiply the gradient by the head gradient, which is otherwise ignored.");
    f("smooth_alpha", smooth_alpha, "The share of the target that is spread over the wrong classes.");
  }

  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims data = r.dims();
    const Dims label = r.dims();
    r.input("data", t, data);
    r.label("label", label_type(r, t), label);
    r.output(t, data);
    r.finally([this, data, label](const Rule& r) { prefer_label_shape(r, data, label); });
  }

  /// Labels come in several shapes, which their rank tells apart.
  void prefer_label_shape(const Rule& r, Dims data, Dims label) const {
    const std::optional<int64_t> rank = r.known(r.rank(label));
    const bool has_class_axis = rank && rank == r.known(r.rank(data));
    const Dim batch = r.around(data, 0).axis;
    if (!multi_output) {
      const bool per_row = preserve_shape || rank.value_or(1) > 1;
      r.prefer(label, has_class_axis ? data : per_row ? r.around(data, -1).before : r.join({batch}));
      return;
    }
    const Dims positions = r.around(data, 1).after;
    if (has_class_axis) {
      const Dim classes = r.dim();
      r.prefer(label, {batch, classes, positions});
      r.prefer(r.join({classes}), {1});
    } else {
      r.prefer(label, rank.value_or(2) == 2 ? Pattern{batch, r.elements(positions)} : Pattern{batch, positions});
    }
  }

  /// (samples, classes, positions)
  Shape grid(const Shape& data) const {
    const int first = preserve_shape && !multi_output ? data.rank() - 1 : 1;
    const int last = multi_output ? 2 : data.rank();
    return {data.sub(0, first).elements(), data.sub(first, last).elements(), data.sub(last, data.rank()).elements()};
  }

  Symbol expand(const Expansion& e) const {
    const Symbol& data = e.input("data");
    return reshape_to(softmax(reshape_to(data, grid(data.shape())), {.axis = 1}), data.shape());
  }

  void gradient(Backward& g) const {
    const Symbol& data = g.input("data");
    const Symbol p = widen(g.output());
    const Shape cells = grid(data.shape());
    Symbol dx = g.input("label").shape() == data.shape() && cells[1] > 1
                    ? (p - as(p.dtype(), g.input("label"))) * grad_scale
                    : reshape_to(class_gradient(reshape_to(p, cells), g.input("label")), data.shape());
    if (out_grad) dx = dx * widen(g.output_grad());
    g.set("data", as(data.dtype(), dx));
  }

  Symbol class_gradient(const Symbol& p, const Symbol& given) const {
    const int64_t classes = p.shape()[1];
    const Shape labels{p.shape()[0], 1, p.shape()[2]};
    require(given.shape().elements() == labels.elements(),
            "the label has the shape {}, but the data has {} samples of {} classes", given.shape(), labels.elements(),
            classes);
    const Symbol number = trunc(reshape_to(as(DType::float64, stop_gradient(given)), labels));
    const Symbol counts = as(p.dtype(), not_equal(number, std::trunc(ignore_label)));
    const Symbol label = core::select(counts, core::checked_index(core::masked(counts, number), classes, "a label"),
                                      as(DType::int64, number));

    const Symbol target = smoothed(as(p.dtype(), equal(label, core::positions({classes, 1}))));
    const Symbol difference = use_ignore ? core::masked(counts, p - target) : p - target;
    if (normalization == LossNormalization::valid) {
      return difference * (grad_scale / maximum(core::sum_over(counts, {0, 2}), 1));
    }
    const int64_t divisor = normalization == LossNormalization::batch ? labels.elements() : labels[2];
    return difference * (grad_scale / static_cast<double>(divisor));
  }

  Symbol smoothed(const Symbol& target) const {
    if (smooth_alpha == 0 || multi_output) return target;
    const double wrong = smooth_alpha / static_cast<double>(std::max<int64_t>(target.shape()[1] - 1, 1));
    return target * (1 - smooth_alpha - wrong) + wrong;
  }

  void traits(Traits& t) const {
    t.is_loss_layer = true;
    t.uses_head_gradient = out_grad;
    t.ignored_label = std::trunc(ignore_label);
    t.loss = [this](const Symbol& data, const Symbol& label, int64_t samples) {
      return loss(classes_of(data, label), samples);
    };
    t.accuracy = [this](const Symbol& data, const Symbol& label) { return classes_of(data, label).accuracy(); };
    t.prediction = [this](const Symbol& data, const Name& name) { return probabilities(data, name); };
  }

  core::Classes classes_of(const Symbol& data, const Symbol& label) const {
    return {data, label, std::trunc(ignore_label), grid(data.shape())};
  }

  Fraction loss(const core::Classes& classes, int64_t samples) const {
    if (classes.is_distribution)
      return {cross_entropy_with(classes.scores, classes.label) * grad_scale, core::as_count(samples)};
    const Symbol& present = classes.present;
    const Symbol label = core::checked_index(core::masked(present, classes.label), classes.count(), "a label");
    const Symbol target = smoothed(as(present.dtype(), equal(label, core::positions({classes.count(), 1}))) * present);
    Symbol losses = cross_entropy_with(classes.scores, target) * grad_scale;
    if (use_ignore) losses = core::masked(present, losses);
    if (normalization == LossNormalization::valid) return {losses, present};
    const Shape places = classes.places();
    return {losses,
            core::as_count(normalization == LossNormalization::batch ? places.elements() : samples * places[2])};
  }

  Symbol probabilities(const Symbol& data, const Name& name) const {
    if (multi_output) return softmax(data, {.axis = 1}, name);
    const std::optional<Shape> shape = infer_partial(data).outputs[0].shape;
    if (preserve_shape || (shape && shape->rank() == 2)) return softmax(data, {}, name);
    return reshape_like(softmax(flatten(data)), data, name);
  }
};

struct Regression : RegressionOutput {
  void fields(Fields& f) { f("grad_scale", grad_scale, "Multiplies the gradient."); }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dims sample = r.dims();
    const Dims data = r.join({batch, sample});
    const Dims label = r.join({r.dim(), r.dims()});
    r.input("data", t, data);
    r.label("label", label_type(r, t), label);
    r.output(t, data);
    r.same(r.elements(label), r.elements(data));
    r.when_known(sample, [=](const Rule& r, const Shape& extents) {
      r.prefer(label, extents == Shape{1} ? Pattern{batch} : Pattern(data));
    });
  }

  static Symbol error(const Backward& g) {
    const Symbol prediction = widen(g.output());
    return prediction - reshape_to(as(prediction.dtype(), g.input("label")), prediction.shape());
  }
  void set_gradient(Backward& g, const Symbol& slope) const {
    const Shape& label = g.input("label").shape();
    const double scale = grad_scale / static_cast<double>(label.sub(1, label.rank()).elements());
    g.set("data", as(g.input("data").dtype(), slope * scale));
  }

  /// `of` gives each element's loss.
  void set_loss(Traits& t, Symbol (*of)(const Symbol& x, const Symbol& label)) const {
    t.is_loss_layer = true;
    t.loss = [this, of](const Symbol& data, const Symbol& label, int64_t samples) -> Fraction {
      const Symbol x = widen(data);
      return {of(x, reshape_to(as(x.dtype(), label), x.shape())) * grad_scale,
              core::as_count(samples * label.shape().sub(1, label.rank()).elements())};
    };
  }
  /// The layers' slopes at 0 are not those of `abs`.
  static Symbol side_of(const Symbol& x) { return stop_gradient(greater(x, 0) * 2 - 1); }
};

struct LinearRegressionOutput : Regression {
  static constexpr std::string_view
      name = "LinearRegressionOutput",
      doc = "Outputs the data. Its gradient is (data - label) over the number of labels of a sample.";

  void traits(Traits& t) const {
    set_loss(t, [](const Symbol& x, const Symbol& y) { return square(x - y) / 2; });
  }
  static Symbol expand(const Expansion& e) { return e.input("data"); }
  void gradient(Backward& g) const { set_gradient(g, error(g)); }
};

struct LogisticRegressionOutput : Regression {
  static constexpr std::string_view
      name = "LogisticRegressionOutput",
      doc = "Outputs sigmoid(data). Its gradient is (output - label) over the number of labels of a sample.";

  void traits(Traits& t) const {
    set_loss(t, [](const Symbol& x, const Symbol& y) {
      const Symbol side = side_of(x);
      return log1p(exp(-x * side)) + x * ((side + 1) / 2 - y);
    });
    t.accuracy = accuracy;
    t.prediction = [](const Symbol& data, const Name& name) { return sigmoid(data, name); };
  }
  /// One output is a yes or a no; several are classes.
  static Fraction accuracy(const Symbol& data, const Symbol& given) {
    const Shape rows{data.shape()[0], data.shape().sub(1, data.rank()).elements()};
    const Symbol scores = reshape_to(widen(data), rows);
    const Symbol label = reshape_to(as(scores.dtype(), given), rows);
    const Symbol hits = rows[1] == 1 ? equal(greater(scores, 0), greater(label, 0.5))
                                     : equal(argmax(scores, {.axis = 1}), argmax(label, {.axis = 1}));
    return {as(scores.dtype(), hits), core::as_count(rows[0])};
  }

  static Symbol expand(const Expansion& e) { return sigmoid(e.input("data")); }
  void gradient(Backward& g) const { set_gradient(g, error(g)); }
};

struct MAERegressionOutput : Regression {
  static constexpr std::string_view
      name = "MAERegressionOutput",
      doc = "Outputs the data. Its gradient is 1 above the label, else -1, over the number of labels of a sample.";

  void traits(Traits& t) const {
    set_loss(t, [](const Symbol& x, const Symbol& y) { return (x - y) * side_of(x - y); });
  }
  static Symbol expand(const Expansion& e) { return e.input("data"); }
  void gradient(Backward& g) const { set_gradient(g, greater(error(g), 0) * 2 - 1); }
};

struct SVMOutputOp : SVMOutput {
  static constexpr std::string_view
      name = "SVMOutput",
      doc =
          "Outputs the data, which are scores along the last axis. Its gradient is that of the summed hinge losses, or "
          "their squares, of each class against the others.";

  void fields(Fields& f) {
    f("margin", margin, "How far above 0 the label's score should be, and how far below 0 the others.");
    f("regularization_coefficient", regularization_coefficient, "Multiplies the gradient.");
    f("use_linear", use_linear, "Do not square the losses.");
  }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dims samples = r.dims();
    const Dims data = r.join({samples, r.dim("classes")});
    r.input("data", t, data);
    r.label("label", label_type(r, t), samples);
    r.output(t, data);
  }
  static Symbol expand(const Expansion& e) { return e.input("data"); }

  /// -1 for the label's class, and 1 for the others.
  static Symbol direction_of(const Symbol& data, const Symbol& given) {
    Shape column = data.shape();
    const int64_t classes = std::exchange(column.back(), 1);
    const Symbol label = reshape_to(core::checked_index(given, classes, "a label"), column);
    return 1 - as(compute_type(data.dtype()), equal(label, core::positions({classes}))) * 2;
  }
  void gradient(Backward& g) const {
    const Symbol direction = direction_of(g.input("data"), g.input("label"));
    const Symbol hinge = relu(direction * widen(g.input("data")) + margin);
    const Symbol slope = use_linear ? sign(hinge) : hinge * 2;
    g.set("data", as(g.input("data").dtype(), slope * direction * regularization_coefficient));
  }
  void traits(Traits& t) const {
    t.is_loss_layer = true;
    t.accuracy = core::accuracy_of_last_axis();
    t.loss = [this](const Symbol& data, const Symbol& label, int64_t samples) -> Fraction {
      const Symbol hinge = relu(direction_of(data, label) * widen(data) + margin);
      return {(use_linear ? hinge : square(hinge)) * regularization_coefficient, core::as_count(samples)};
    };
  }
};

struct KLSparseness {
  static constexpr std::string_view
      name = "IdentityAttachKLSparseReg",
      doc =
          "Outputs a matrix of activations in (0, 1). Adds to their gradient that of the KL divergence of each "
          "column's moving average from a target.";
  double sparseness_target = 0.1;
  double penalty = 0.001;
  double momentum = 0.9;

  static void traits(Traits& t) {
    t.adds_gradient = true;
    t.initial_values = {{"moving_avg", {0.0}}};
  }
  void fields(Fields& f) {
    f("sparseness_target", sparseness_target, "The wanted average.").between(0, 1);
    f("penalty", penalty, "The weight of the divergence.");
    f("momentum", momentum, "The weight of the old value in the moving average.").between(0, 1);
  }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const std::vector<Dim> shape = r.dims(2);
    r.input("data", t, shape);
    r.state("moving_avg", t, {shape[1]});
    r.output(t, shape);
  }

  Symbol new_average(const Expansion& e) const {
    Symbol old = widen(e.input("moving_avg"));
    if (!e.training() || e.input("data").shape()[0] == 0) return old;
    return old * momentum + reshape_to(core::mean_over(widen(e.input("data")), {0}), old.shape()) * (1 - momentum);
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    return {e.input("data"), as(e.input("data").dtype(), new_average(e))};
  }
  void gradient(Backward& g) const {
    const Symbol average = widen(g.output(1));
    const Symbol slope = (1 - sparseness_target) / (1 - average) - sparseness_target / average;
    g.set("data", as(g.input("data").dtype(), widen(g.output_grad()) + slope * penalty));
  }
};

}  // namespace

Symbol softmax_output(const Inputs& inputs, const SoftmaxOutput& attributes, Name name) {
  return make(SoftmaxOutputOp{attributes}, inputs, name);
}

Symbol linear_regression_output(const Inputs& inputs, const RegressionOutput& attributes, Name name) {
  return make(LinearRegressionOutput{{attributes}}, inputs, name);
}

Symbol logistic_regression_output(const Inputs& inputs, const RegressionOutput& attributes, Name name) {
  return make(LogisticRegressionOutput{{attributes}}, inputs, name);
}

Symbol mae_regression_output(const Inputs& inputs, const RegressionOutput& attributes, Name name) {
  return make(MAERegressionOutput{{attributes}}, inputs, name);
}

Symbol svm_output(const Inputs& inputs, const SVMOutput& attributes, Name name) {
  return make(SVMOutputOp{attributes}, inputs, name);
}

void add_loss_ops(Registry& ops) {
  ops.add<SoftmaxOutputOp>({"Softmax"});
  ops.add<LinearRegressionOutput>();
  ops.add<LogisticRegressionOutput>();
  ops.add<MAERegressionOutput>();
  ops.add<SVMOutputOp>();
  ops.add<KLSparseness>();
}

}  // namespace symgraph

// Reductions, running totals and losses.

#include "symgraph/ops/nn.hpp"
#include "symgraph/ops/onnx/definition.hpp"
#include "symgraph/ops/reduce.hpp"

namespace symgraph::onnx {
namespace {

std::vector<int> reduced_axes(const Settings& s, size_t rank) {
  return !s.has("axes") && s.flag("noop_with_empty_axes") ? std::vector<int>() : s.axis_list(rank);
}

Axes without(R r, Axes axes, std::vector<int> reduced) {
  std::ranges::sort(reduced, std::greater());
  for (const int axis : reduced) {
    axes[axis] = 1;
    if (!r.flag("keepdims")) axes.erase(axes.begin() + axis);
  }
  return axes;
}

void relate_reduction(R r) {
  const Axes axes = r.axes(0);
  if (r.is_fed("axes")) return r.flag("keepdims") ? r.output(r.rule.dims(axes.size())) : r.output(r.rule.dims());
  r.output(without(r, axes, reduced_axes(r, axes.size())));
}

/// A maximum or a minimum whose ties share the gradient, as in PyTorch.
struct Extreme {
  static constexpr std::string_view name = "_extreme", doc = "The greatest or the least along some axes.";
  bool is_greatest = true;
  std::vector<int64_t> axes;
  Shape output;

  void fields(Fields& f) {
    f("is_greatest", is_greatest, "Which of the two.");
    f("axes", axes, "The axes, from 0.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    r.input("data", t, r.dims());
    r.output(t, output);
  }
  Symbol expand(const Expansion& e) const {
    return core::reduce(is_greatest ? Reduction::max : Reduction::min, e.input(), {axes.begin(), axes.end()});
  }
  void gradient(Backward& g) const {
    const Symbol ties = widen(equal(g.input(), g.output()));
    g.set(0, as(g.input().dtype(),
                masked(ties, widen(g.output_grad()) / maximum(sum_over(ties, {axes.begin(), axes.end()}), 1))));
  }
};

template <bool is_greatest>
Symbol extreme(const Symbol& x, const std::vector<int>& axes) {
  Shape shape = x.shape();
  for (const int axis : axes) shape[axis] = 1;
  if (x.shape().elements() > 0 || is_floating(x.dtype()))
    return make(Extreme{is_greatest, {axes.begin(), axes.end()}, shape}, {x});
  if (x.dtype() == DType::boolean) return full(shape, is_greatest ? 0 : 1, x.dtype());
  return full(shape, is_greatest ? lowest_integer(x.dtype()) : highest_integer(x.dtype()), x.dtype());
}

Symbol as_real(const Symbol& x) { return is_floating(x.dtype()) ? widen(x) : cast(x, DType::float64); }

/// What to subtract before taking exponentials: the greatest value, unless that is infinite.
Symbol finite_shift(const Symbol& greatest) { return masked(less(abs(greatest), infinity), stop_gradient(greatest)); }

Symbol log_sum_exp(const Symbol& data, const std::vector<int>& axes) {
  const Symbol x = as_real(data);
  const Symbol shift = finite_shift(core::reduce(Reduction::max, x, axes));
  return log(sum_over(exp(x - shift), axes)) + shift;
}

template <auto reduce>
Results reduced(C c) {
  return reduce(c[0], reduced_axes(c, c[0].rank()));
}

Elements fold_product(R r, const Shape& shape) {
  const Elements factors = r.contents(0).elements;
  if (shape.elements() != 1) return {};
  if (!r.contents(0).is_known()) return {r.defined(Solver::Definition::Kind::product, factors)};
  long double product = 1;
  for (const Element& factor : factors) product *= *factor.number;
  return {product};
}

template <bool is_greatest>
Results extreme_index(C c) {
  const int axis = c.axis(c[0].rank());
  const bool takes_last = c.flag("select_last_index");
  const Symbol x = takes_last ? flipped(c[0], axis) : c[0];
  // NaN sorts as the greatest, and is to win either way.
  const bool negates = !is_greatest && is_floating(x.dtype());
  const Symbol index = core::sorted_indices(negates ? -x : x, axis, is_greatest || negates, 1);
  return takes_last ? real(x.shape()[axis] - 1) - index : index;
}

void relate_extreme_index(R r) {
  const Axes axes = r.axes(0);
  r.output(DType::int64, without(r, axes, {r.axis(axes.size())}));
}

/// Moves the entries of an axis on by some places, behind copies of a number.
Symbol delayed(const Symbol& x, int axis, int64_t places, double fill) {
  Shape front = x.shape();
  front[axis] = places;
  return concat({full(front, fill, x.dtype()), slice_along(x, axis, 0, x.shape()[axis] - places)}, axis);
}

/// Running totals in a logarithmic number of passes.
Symbol prefix_totals(Symbol x, int axis, double identity, Symbol (*combine)(const Symbol&, const Symbol&)) {
  for (int64_t reach = 1; reach < x.shape()[axis]; reach *= 2) x = combine(delayed(x, axis, reach, identity), x);
  return x;
}

template <bool multiplies>
Results running(C c) {
  const int axis = c.axis(c[0].rank());
  Symbol x = c.flag("reverse") ? flipped(c.wide(0), axis) : c.wide(0);
  if (c.flag("exclusive")) x = delayed(x, axis, 1, multiplies ? 1 : 0);
  x = multiplies ? prefix_totals(x, axis, 1, [](const Symbol& a, const Symbol& b) { return a * b; })
                 : cumsum(x, {axis});
  return c.flag("reverse") ? flipped(x, axis) : x;
}

Results running_log_sum_exp(C c) {
  return prefix_totals(c.floats(0), c.axis(c[0].rank()), -infinity, [](const Symbol& a, const Symbol& b) {
    const Symbol shift = finite_shift(maximum(a, b));
    return log(exp(a - shift) + exp(b - shift)) + shift;
  });
}

/// Classes lie along axis 1.
Symbol negative_log_likelihood(C c, const Symbol& log_probabilities) {
  Shape shape = log_probabilities.shape();
  const int64_t classes = std::exchange(shape[1], 1);
  const Symbol label = reshape_to(c.wide(1), shape);
  const Symbol counts =
      c.has("ignore_index") ? not_equal(label, real(c.integer("ignore_index"))) : core::full_like(label, 1);
  const Symbol index = core::checked_index(masked(counts, label), classes, "a label");
  Symbol weight = as(log_probabilities.dtype(), counts);
  if (c.given(2))
    weight =
        masked(counts, reshape_to(gather(reshape_to(c.wide(2), {classes}), merged(index, 0, shape.rank()), 0), shape));
  Symbol losses = masked(counts, -gather(log_probabilities, index, 1) * weight);
  const int reduction = c.choice("reduction", {"none", "sum", "mean"});
  if (reduction == 0) return losses;
  const Symbol total = sum_over(losses, row_major(shape.rank()));
  return reduction == 1 ? total : total / sum_over(weight, row_major(shape.rank()));
}

void relate_class_loss(R r) {
  Axes axes = r.axes(0, at_least(2));
  axes.erase(axes.begin() + 1);
  r.rule.same_shape(r.shape(1), axes);
  r.output(r.text("reduction") == "none" ? axes : Axes());
  r.output(r.shape(0), 1);
}

Results cross_entropy_of(C c) {
  const Symbol log_probabilities = log_softmax(c.wide(0), {.axis = 1});
  return {negative_log_likelihood(c, log_probabilities), log_probabilities};
}

}  // namespace

#define SYMGRAPH_REDUCTION(name) "Reduce" name " data axes:ints? | keepdims:int=1 noop_with_empty_axes:int=0 | reduced"

std::span<const Form> reduction_forms() {
  using X = const Symbol&;
  using Over = const std::vector<int>&;
  static constexpr auto forms = std::to_array<Form>({
      {SYMGRAPH_REDUCTION("Sum"), reduced<sum_over>, relate_reduction},
      {SYMGRAPH_REDUCTION("Mean"), reduced<core::mean_over>, relate_reduction},
      {SYMGRAPH_REDUCTION("Max"), reduced<extreme<true>>, relate_reduction},
      {SYMGRAPH_REDUCTION("Min"), reduced<extreme<false>>, relate_reduction},
      {SYMGRAPH_REDUCTION("Prod"), reduced<[](X x, Over axes) { return core::reduce(Reduction::product, x, axes); }>,
       relate_reduction, fold_product},
      {SYMGRAPH_REDUCTION("L1"), reduced<[](X x, Over axes) { return sum_over(abs(x), axes); }>, relate_reduction},
      {SYMGRAPH_REDUCTION("L2"), reduced<[](X x, Over axes) { return core::euclidean_norm(as_real(x), axes); }>,
       relate_reduction},
      {SYMGRAPH_REDUCTION("SumSquare"), reduced<[](X x, Over axes) { return sum_over(square(widen(x)), axes); }>,
       relate_reduction},
      {SYMGRAPH_REDUCTION("LogSum"), reduced<[](X x, Over axes) { return log(sum_over(as_real(x), axes)); }>,
       relate_reduction},
      {SYMGRAPH_REDUCTION("LogSumExp"), reduced<log_sum_exp>, relate_reduction},
      {"ArgMax data | axis:int=0 keepdims:int=1 select_last_index:int=0 | reduced", extreme_index<true>,
       relate_extreme_index},
      {"ArgMin data | axis:int=0 keepdims:int=1 select_last_index:int=0 | reduced", extreme_index<false>,
       relate_extreme_index},
      {"CumSum x axis:int | exclusive:int=0 reverse:int=0 | y", running<false>, like_first},
      {"CumProd@26 x axis:int | exclusive:int=0 reverse:int=0 | y", running<true>, like_first},
      {"LogCumSumExp@29 X | axis:int=0 | Y", running_log_sum_exp, like_first},
      {"NegativeLogLikelihoodLoss input target weight? | ignore_index:int reduction:text=mean | loss",
       [](C c) -> Results { return negative_log_likelihood(c, c.wide(0)); }, relate_class_loss},
      {"SoftmaxCrossEntropyLoss scores labels weights? | ignore_index:int reduction:text=mean | output log_prob",
       cross_entropy_of, relate_class_loss},
  });
  return forms;
}

#undef SYMGRAPH_REDUCTION

}  // namespace symgraph::onnx

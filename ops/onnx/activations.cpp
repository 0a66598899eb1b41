// Element-wise functions of one tensor, and softmax.

#include <numbers>

#include "symgraph/ops/nn.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

template <Symbol (*function)(const Symbol&, Name)>
Results unary(C c) {
  return function(c[0], {});
}

template <auto function>
Elements fold_unary(R r, const Shape& /*shape*/) {
  Elements all = r.contents(0).elements;
  for (Element& each : all) each = each.number ? Element(function(*each.number)) : Element();
  return all;
}

void relate_test(R r) { r.output(DType::boolean, r.shape(0)); }

Symbol gelu_of(C c, const Symbol& x) {
  if (c.choice("approximate", {"none", "tanh"}) == 0) return gelu(x);
  return x * 0.5 * (1 + tanh((x + square(x) * x * 0.044715) * (std::numbers::sqrt2 * std::numbers::inv_sqrtpi)));
}

Symbol swish_of(C c, const Symbol& x) { return x * sigmoid(x * c.real("alpha")); }

Symbol exponential_unit(const Symbol& x, double alpha) { return leaky_relu(x, {LeakyType::elu, alpha}); }

Results celu(C c) {
  const Symbol x = c.wide(0);
  return select(greater(x, 0), x, expm1(minimum(x, 0) / c.real("alpha")) * c.real("alpha"));
}

Results infinities(C c) {
  const Symbol x = c.floats(0);
  return equal(x, infinity) * real(c.flag("detect_positive") ? 1 : 0) +
         equal(x, -infinity) * real(c.flag("detect_negative") ? 1 : 0);
}

Results shrunk(C c) {
  const Symbol x = c.floats(0);
  const double limit = c.real("lambd");
  return select(less(x, -limit), x + c.real("bias"), masked(greater(x, limit), x - c.real("bias")));
}

void relate_gate(R r) {
  r.rule.same_shape(r.shape(0), r.shape(1));
  like_first(r);
}

Results hardmax(C c) {
  const int axis = c.axis(c[0].rank());
  return equal(counting(c.shape()[axis], axis, c[0].rank()), core::sorted_indices(c[0], axis, true, 1));
}

Results dropped(C c) {
  const Symbol x = c.wide(0);
  // Before opset 12 the mode was the engine's to choose.
  if (!c.flag("training_mode") && !(c.flag("_follows_mode") && c.expansion().training()))
    return {c[0], core::full_like(x, 1)};
  // With a plain number it has the form that attention fusion knows.
  if (const std::optional<double> ratio = c.given(1) ? c.number(1) : 0.5) {
    const Symbol keep = as(DType::boolean, greater_equal(core::uniform(c.expansion(), x.shape(), x.dtype()), *ratio));
    return {masked(keep, x * (1 / (1 - *ratio))), keep};
  }
  const Symbol ratio = as(x.dtype(), as_scalar(stop_gradient(c[1])));
  const Symbol keep = as(DType::boolean, greater_equal(core::uniform(c.expansion(), x.shape(), x.dtype()), ratio));
  return {masked(keep, x * (1 / (1 - ratio))), keep};
}

void relate_dropout(R r) {
  like_first(r);
  r.output(DType::boolean, r.shape(0), 1);
}

}  // namespace

std::span<const Form> activation_forms() {
  using Number = long double;
  static constexpr auto forms = std::to_array<Form>({
      {"Abs X | | Y", unary<abs>, like_first, fold_unary<[](Number x) { return std::abs(x); }>},
      {"Neg X | | Y", unary<negative>, like_first, fold_unary<[](Number x) { return -x; }>},
      {"Floor X | | Y", unary<floor>, like_first, fold_unary<[](Number x) { return std::floor(x); }>},
      {"Ceil X | | Y", unary<ceil>, like_first, fold_unary<[](Number x) { return std::ceil(x); }>},
      {"Sqrt X | | Y", unary<sqrt>, like_first, fold_unary<[](Number x) { return std::sqrt(x); }>},
      {"Reciprocal X | | Y", unary<reciprocal>, like_first, fold_unary<[](Number x) { return 1 / x; }>},
      {"Not X | | Y", unary<logical_not>, like_first, fold_unary<[](Number x) { return x == 0 ? 1 : 0; }>},
      {"Sign input | | output", unary<sign>, like_first},
      {"Round X | | Y", [](C c) -> Results { return round_to_even(c[0]); }, like_first},
      {"Exp input | | output", unary<exp>, like_first},
      {"Expm1@29 input | | output", unary<expm1>, like_first},
      {"Log input | | output", unary<log>, like_first},
      {"Log1p@29 input | | output", unary<log1p>, like_first},
      {"Erf input | | output", [](C c) -> Results { return erf(c.floats(0)); }, like_first},
      {"Sin input | | output", unary<sin>, like_first},
      {"Cos input | | output", unary<cos>, like_first},
      {"Tan input | | output", unary<tan>, like_first},
      {"Asin input | | output", unary<arcsin>, like_first},
      {"Acos input | | output", unary<arccos>, like_first},
      {"Atan input | | output", unary<arctan>, like_first},
      {"Sinh input | | output", unary<sinh>, like_first},
      {"Cosh input | | output", unary<cosh>, like_first},
      {"Tanh input | | output", unary<tanh>, like_first},
      {"Asinh input | | output", unary<arcsinh>, like_first},
      {"Acosh input | | output", unary<arccosh>, like_first},
      {"Atanh input | | output", unary<arctanh>, like_first},
      {"IsNaN X | | Y", [](C c) -> Results { return not_equal(c[0], c[0]); }, relate_test},
      {"IsInf X | detect_negative:int=1 detect_positive:int=1 | Y", infinities, relate_test},

      {"Relu X | | Y", unary<relu>, like_first},
      {.signature = "Sigmoid X | | Y",
       .expand = unary<sigmoid>,
       .relate = like_first,
       .traits = [](const Settings&, Traits& t) { t.is_sigmoid = true; }},
      {"Softsign input | | output", unary<softsign>, like_first},
      {"Softplus X | | Y", [](C c) -> Results { return activation(c[0], ActivationType::softrelu); }, like_first},
      {"Mish X | | Y", unary<mish>, like_first},
      {"LeakyRelu X | alpha:real=0.01 | Y", [](C c) -> Results { return leaky_relu(c[0], {.slope = c.real("alpha")}); },
       like_first},
      {"PRelu X slope | | Y", [](C c) -> Results { return select(greater(c[0], 0), c[0], c[0] * c[1]); }, like_first},
      {"Elu X | alpha:real=1 | Y", [](C c) -> Results { return exponential_unit(c[0], c.real("alpha")); }, like_first},
      {"Celu X | alpha:real=1 | Y", celu, like_first},
      {"Selu X | alpha:real=1.67326319 gamma:real=1.05070102 | Y",
       [](C c) -> Results { return exponential_unit(c.wide(0), c.real("alpha")) * c.real("gamma"); }, like_first},
      {"ThresholdedRelu X | alpha:real=1 | Y",
       [](C c) -> Results { return masked(greater(c[0], c.real("alpha")), c[0]); }, like_first},
      {"HardSigmoid X | alpha:real=0.2 beta:real=0.5 | Y",
       [](C c) -> Results { return hard_sigmoid(c[0], {c.real("alpha"), c.real("beta")}); }, like_first},
      {"HardSwish X | | Y", [](C c) -> Results { return c.wide(0) * hard_sigmoid(c.wide(0), {1.0 / 6, 0.5}); },
       like_first},
      {"Shrink input | bias:real=0 lambd:real=0.5 | output", shrunk, like_first},
      {"Gelu@20 X | approximate:text=none | Y", [](C c) -> Results { return gelu_of(c, c.wide(0)); }, like_first},
      {"GeGLU@29 A B | approximate:text=none | Y", [](C c) -> Results { return gelu_of(c, c.wide(0)) * c.wide(1); },
       relate_gate},
      {"Swish@24 X | alpha:real=1 | Y", [](C c) -> Results { return swish_of(c, c.wide(0)); }, like_first},
      {"SwiGLU@28 A B | alpha:real=1 | Y", [](C c) -> Results { return swish_of(c, c.wide(0)) * c.wide(1); },
       relate_gate},

      {.signature = "Softmax input | axis:int=-1 | output",
       .expand = [](C c) -> Results { return softmax(c[0], {c.integer("axis")}); },
       .relate = like_first,
       .traits =
           [](const Settings& s, Traits& t) {
             t.is_softmax = true;
             t.softmax_axis = s.integer("axis");
           }},
      {"LogSoftmax input | axis:int=-1 | output", [](C c) -> Results { return log_softmax(c[0], {c.integer("axis")}); },
       like_first},
      {"Hardmax input | axis:int=-1 | output", hardmax, like_first},
      {.signature = "Dropout data ratio? training_mode:flag? | seed:int _follows_mode:int=0 | output mask",
       .expand = dropped,
       .relate = relate_dropout,
       .traits = is_random},
  });
  return forms;
}

}  // namespace symgraph::onnx

#include <numbers>

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/elementwise/unary.hpp"
#include "symgraph/ops/nn.hpp"

namespace symgraph {
namespace {

using X = const Expr&;
using S = const Symbol&;

constexpr double root_half = std::numbers::sqrt2 / 2;

constexpr UnaryFunction softplus{"_softplus", "log(1 + e^x).", floating,
                                 [](X x) { return math::maximum(x, 0) + math::log1p(math::exp(-math::abs(x))); },
                                 [](S dy, S x, S) { return dy * sigmoid(x); }};

Symbol gelu_derivative(S dy, S narrow, S /*y*/) {
  const Symbol x = core::widen(narrow);
  const Symbol density = exp(square(x) * -0.5) * (root_half * std::numbers::inv_sqrtpi);
  return core::as(dy.dtype(), core::widen(dy) * core::multiply_add(x, density, erf(x * root_half) * 0.5 + 0.5));
}

constexpr UnaryFunction exact_gelu{"_gelu", "x times the normal distribution function of x.", floating,
                                   [](X x) { return x * math::multiply_add(math::erf(x * root_half), 0.5, 0.5); },
                                   gelu_derivative};

/// The gradient of x * sigmoid(u), where `slope` is x times the derivative of u.
Symbol gated_derivative(S dy, S u, S slope) {
  const Symbol gate = sigmoid(u);
  const Symbol change = gate * sigmoid(-u);
  // Where the gate no longer moves, the slope may have overflowed.
  return core::as(dy.dtype(), core::widen(dy) * (gate + core::masked(change, change * slope)));
}

constexpr UnaryFunction sigmoid_linear{
    "silu", "x * sigmoid(x).", floating, [](X x) { return x / (1 + math::exp(-x)); },
    [](S dy, S x, S) { return gated_derivative(dy, core::widen(x), core::widen(x)); }};

// 1 + tanh(u) is 2 * sigmoid(2 u).
constexpr double gelu_linear = 2 * std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
constexpr double gelu_cubic = 0.044715 * gelu_linear;

Symbol tanh_gelu_derivative(S dy, S narrow, S /*y*/) {
  const Symbol x = core::widen(narrow);
  return gated_derivative(dy, x * (square(x) * gelu_cubic + gelu_linear),
                          x * (square(x) * (3 * gelu_cubic) + gelu_linear));
}

constexpr UnaryFunction tanh_gelu{
    "gelu_tanh", "x / 2 * (1 + tanh(sqrt(2 / pi) * (x + 0.044715 x^3))).", floating,
    [](X x) { return x / (1 + math::exp(x * math::multiply_add(x * x, -gelu_cubic, -gelu_linear))); },
    tanh_gelu_derivative};

struct ActivationOp : core::SameType<floating> {
  static constexpr std::string_view name = "Activation", doc = "An activation function; softrelu is log(1 + e^x).";
  ActivationType act_type = ActivationType::relu;

  void traits(Traits& t) const { t.is_sigmoid = act_type == ActivationType::sigmoid; }
  void fields(Fields& f) {
    f("act_type", act_type, {"relu", "sigmoid", "tanh", "softrelu", "softsign"}, "The function.").required();
  }
  Symbol expand(const Expansion& e) const {
    switch (act_type) {
      case ActivationType::relu: return relu(e.input());
      case ActivationType::sigmoid: return sigmoid(e.input());
      case ActivationType::tanh: return tanh(e.input());
      case ActivationType::softsign: return softsign(e.input());
      default: return make(UnaryOp(softplus), {e.input()});
    }
  }
};

struct LeakyReLUOp : LeakyReLU {
  static constexpr std::string_view name = "LeakyReLU", doc =
                                                            "Activations that differ from relu below 0, and the exact "
                                                            "gelu. prelu learns a slope for each entry of axis 1.";

  static void traits(Traits& t) {
    t.is_random = true;
    t.initial_values = {{"gamma", {0.25, true}}};
  }
  void fields(Fields& f) {
    f("act_type", act_type, {"leaky", "prelu", "elu", "selu", "gelu", "rrelu"}, "The function.");
    f("slope", slope, "The slope of leaky, and the alpha of elu.");
    f("lower_bound", lower_bound, "The least slope of rrelu.");
    f("upper_bound", upper_bound, "The greatest slope of rrelu.");
  }

  /// A vector of slopes lies along axis 1, and a matrix along axes 0 and 1.
  static Shape aligned(Shape slopes, size_t rank) {
    if (slopes.rank() <= 2 && rank > 2) slopes.insert(slopes.end(), rank - 2, 1);
    return slopes;
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims shape = r.dims();
    r.input("data", t, shape);
    r.output(t, shape);
    if (act_type != LeakyType::prelu) return;
    const Dims gamma = r.dims();
    r.parameter("gamma", t, gamma);
    r.when_ranked(shape, [=](const Rule& r, const std::vector<Dim>& axes) {
      require(!axes.empty(), "prelu needs data with at least one axis");
      const Dim channels = axes[axes.size() > 1 ? 1 : 0];
      r.finally([=](const Rule& r) {
        if (!r.known(r.rank(gamma))) r.same_shape(gamma, {channels});
      });
      r.when_ranked(gamma, [=](const Rule& r, const std::vector<Dim>& slopes) {
        if (slopes.size() == 1) r.prefer(gamma, {channels});
      });
      r.when_known(gamma, [=](const Rule& r, const Shape& slopes) {
        if (slopes.rank() != 1) core::relate_broadcast_to(r, r.join(aligned(slopes, axes.size())), shape);
        if (slopes.rank() == 1 && slopes[0] != 1) r.same_shape(gamma, {channels});
      });
    });
  }

  Symbol expand(const Expansion& e) const {
    const Symbol& x = e.input("data");
    if (act_type == LeakyType::gelu) return make(UnaryOp(exact_gelu), {x});
    constexpr double selu_scale = 1.0507009873554804934;
    const Symbol y = core::select(greater(x, 0), x, below_zero(e));
    return act_type == LeakyType::selu ? y * selu_scale : y;
  }

  Symbol below_zero(const Expansion& e) const {
    constexpr double selu_alpha = 1.6732632423543772848;
    const Symbol& x = e.input("data");
    switch (act_type) {
      case LeakyType::prelu: {
        const Symbol& gamma = e.input("gamma");
        return x * core::reshape_to(gamma, aligned(gamma.shape(), x.rank()));
      }
      case LeakyType::elu: return expm1(minimum(x, 0)) * slope;
      case LeakyType::selu: return expm1(minimum(x, 0)) * selu_alpha;
      case LeakyType::rrelu:
        if (!e.training()) return x * ((lower_bound + upper_bound) / 2);
        return x *
               core::as(x.dtype(), core::uniform(e, x.shape(), x.dtype()) * (upper_bound - lower_bound) + lower_bound);
      default: return x * slope;
    }
  }
};

struct DropoutOp : Dropout, core::SameType<floating> {
  static constexpr std::string_view
      name = "Dropout",
      doc = "In training, zeroes each element with probability p and scales the others by 1 / (1 - p).";

  static void traits(Traits& t) { t.is_random = true; }
  void fields(Fields& f) {
    f("p", p, "The chance of dropping an element.").between(0, 1);
    f("mode", mode, {"training", "always"}, "Whether inference drops elements too.");
    f("axes", axes, "The axes along which the mask is shared.");
  }
  Symbol expand(const Expansion& e) const {
    const Symbol& x = e.input();
    Shape mask = x.shape();
    for (const int64_t axis : axes) mask[normalize_axis(axis, mask.size())] = 1;
    if (p == 0 || (!e.training() && mode == DropoutMode::training)) return x;
    if (p == 1) return core::full_like(x, 0);
    // The mask is what the backward pass keeps, so it is stored as bytes.
    const Symbol keep = cast(greater_equal(core::uniform(e, mask, DType::float32), p), DType::boolean);
    return core::masked(keep, x * (1 / (1 - p)));
  }
};

}  // namespace

Symbol activation(const Symbol& data, ActivationType type, Name name) {
  return make(ActivationOp{{}, type}, {data}, name);
}

Symbol leaky_relu(const Inputs& inputs, const LeakyReLU& attributes, Name name) {
  return make(LeakyReLUOp{attributes}, inputs, name);
}

Symbol gelu(const Symbol& data, Name name) { return leaky_relu(data, {.act_type = LeakyType::gelu}, std::move(name)); }

Symbol qualified::gelu_tanh(const Symbol& data, Name name) { return make(UnaryOp(tanh_gelu), {data}, name); }

Symbol qualified::silu(const Symbol& data, Name name) { return make(UnaryOp(sigmoid_linear), {data}, name); }

Symbol dropout(const Symbol& data, const Dropout& attributes, Name name) {
  return make(DropoutOp{attributes, {}}, {data}, name);
}

void add_activation_ops(Registry& ops) {
  ops.add<ActivationOp>({"_npx_activation"});
  ops.add<LeakyReLUOp>({"_npx_leaky_relu"});
  ops.add(UnaryOp(tanh_gelu), {});
  ops.add(UnaryOp(sigmoid_linear), {});
  ops.add<DropoutOp>({"_npx_dropout"});
}

}  // namespace symgraph

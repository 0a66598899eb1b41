// Each distribution has three operators, which take its parameters from attributes or from tensors.

#include <limits>
#include <numbers>

#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/elementwise/spellings.hpp"
#include "symgraph/ops/math.hpp"
#include "symgraph/ops/random.hpp"
#include "symgraph/ops/shape/open_shape.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/random/rejection.inl"
}

namespace symgraph {
namespace {

constexpr std::string_view rejection_source =
#include "symgraph/ops/random/rejection.inl.text"
    ;

using E = const Expansion&;
using S = const Symbol&;

struct Rejection {
  static constexpr std::string_view name = "_rejection_sample", doc = "A gamma or Poisson variate for each seed.";
  enum class Kind : uint8_t { gamma, poisson };
  Kind kind = Kind::gamma;

  void fields(Fields& f) { f("kind", kind, {"gamma", "poisson"}, "The distribution."); }
  static void relate(const Rule& r) {
    const Type t = r.type(DType::float64);
    const Dims shape = r.dims();
    r.input("seeds", t, shape);
    r.input("parameter", t, shape);
    r.output(t, shape);
  }
  View prepare(const Binder& b) const {
    constexpr symgraph_kernel::Trials trials{100};
    constexpr int64_t cost = 64;
    Program& program = b.program();
    View values = program.allocate(DType::float64, b.output_type().shape);
    const Functor functor = kind == Kind::gamma ? SYMGRAPH_FUNCTOR(rejection_source, draw_gamma)
                                                : SYMGRAPH_FUNCTOR(rejection_source, draw_poisson);
    program.for_each(FunctorCall(functor, values.elements(), trials).costing(cost),
                     {program.plain(b.input(0)), program.plain(b.input(1))}, {values});
    return values;
  }
  static void gradient(Backward& /*g*/) {}
};

/// Each kind is a draw of its own, so that one operator can use both.
Symbol by_rejection(E e, Rejection::Kind kind, S parameter) {
  const Shape& shape = e.output_type().shape;
  const Symbol seeds = core::uniform(e, shape, DType::float64, static_cast<int64_t>(kind));
  const Symbol spread = core::broadcast_to(core::as(DType::float64, parameter), shape);
  return core::as(parameter.dtype(), make(Rejection{kind}, {seeds, spread}));
}

Symbol unit(E e, int64_t draw = 0) { return core::uniform(e, e.output_type().shape, e.output_type().dtype, draw); }
Symbol unit_exponential(E e) { return -log1p(-unit(e)); }
Symbol unit_normal(E e) { return sqrt(unit_exponential(e) * 2) * cos(unit(e, 1) * (2 * std::numbers::pi)); }
Symbol gamma_variates(E e, S shape, S scale) { return by_rejection(e, Rejection::Kind::gamma, shape) * scale; }
Symbol poisson_variates(E e, S mean) { return by_rejection(e, Rejection::Kind::poisson, mean); }

struct Parameter {
  /// As an attribute, and as an input; empty for a second parameter that does not exist.
  std::string_view attribute;
  std::string_view input;
  std::string_view doc;
  double usual = 1;
  double lowest = 0;
  double highest = std::numeric_limits<double>::infinity();
};

struct Distribution {
  /// Each is a name, then its aliases: with a shape, like a tensor, and with tensors of parameters.
  std::array<std::string_view, 3> names;
  std::string_view doc;
  std::array<Parameter, 2> parameters;
  /// The parameters have the output's compute type, and broadcast to its shape.
  Symbol (*draw)(E e, S first, S second);
};

constexpr double unbounded = -std::numeric_limits<double>::infinity();

constexpr Distribution uniform{
    {"_random_uniform random_uniform uniform", "_random_uniform_like", "_sample_uniform sample_uniform"},
    "Evenly distributed numbers.",
    {{{"low", "low", "The lower bound.", 0, unbounded}, {"high", "high", "The upper bound.", 1, unbounded}}},
    [](E e, S low, S high) { return core::multiply_add(unit(e), high - low, low); }};

constexpr Distribution normal{
    {"_random_normal random_normal normal", "_random_normal_like", "_sample_normal sample_normal"},
    "Normally distributed numbers.",
    {{{"loc", "mu", "The mean.", 0, unbounded}, {"scale", "sigma", "The standard deviation."}}},
    [](E e, S mean, S deviation) { return core::multiply_add(unit_normal(e), deviation, mean); }};

constexpr Distribution exponential{
    {"_random_exponential random_exponential", "_random_exponential_like", "_sample_exponential sample_exponential"},
    "Exponentially distributed numbers.",
    {{{"lam", "lam", "The rate, which is 1 / the mean."}}},
    [](E e, S rate, S) { return unit_exponential(e) / rate; }};

constexpr Distribution gamma_distribution{
    {"_random_gamma random_gamma", "_random_gamma_like", "_sample_gamma sample_gamma"},
    "Numbers with a gamma distribution.",
    {{{"alpha", "alpha", "The shape parameter."}, {"beta", "beta", "The scale."}}},
    gamma_variates};

constexpr Distribution poisson{
    {"_random_poisson random_poisson", "_random_poisson_like", "_sample_poisson sample_poisson"},
    "Counts with a Poisson distribution.",
    {{{"lam", "lam", "The mean."}}},
    [](E e, S mean, S) { return poisson_variates(e, mean); }};

constexpr Distribution negative_binomial{
    {"_random_negative_binomial random_negative_binomial", "_random_negative_binomial_like",
     "_sample_negative_binomial sample_negative_binomial"},
    "Counts of the failures before the kth success.",
    {{{"k", "k", "The number of successes."}, {"p", "p", "The probability of a success.", 1, 0, 1}}},
    [](E e, S k, S p) { return poisson_variates(e, gamma_variates(e, k, (1 - p) / p)); }};

constexpr Distribution generalized_negative_binomial{
    {"_random_generalized_negative_binomial random_generalized_negative_binomial",
     "_random_generalized_negative_binomial_like",
     "_sample_generalized_negative_binomial sample_generalized_negative_binomial"},
    "Counts with a negative binomial distribution of mean mu and variance mu + alpha mu^2.",
    {{{"mu", "mu", "The mean."}, {"alpha", "alpha", "The dispersion; 0 gives a Poisson distribution."}}},
    [](E e, S mean, S alpha) {
      return poisson_variates(e, core::select(alpha, gamma_variates(e, 1 / alpha, alpha * mean), mean));
    }};

void relate_floating_output(const Rule& r, DType dtype, const Pattern& shape) {
  r.output(r.type(dtype), shape);
  require(is_floating(dtype), "dtype must be a floating one, not {}", dtype);
}

/// With attributes for parameters; `like` takes the shape and dtype from an input.
template <const Distribution& distribution, bool like>
struct Random : Fill {
  static constexpr std::string_view name = first_word(distribution.names[like ? 1 : 0]), doc = distribution.doc;
  std::array<double, 2> values{distribution.parameters[0].usual, distribution.parameters[1].usual};

  static void traits(Traits& t) { t.is_random = true; }
  void fields(Fields& f) {
    for (size_t i = 0; i < values.size(); ++i) {
      const Parameter& p = distribution.parameters.at(i);
      if (!p.attribute.empty()) f(p.attribute, values.at(i), p.doc).between(p.lowest, p.highest);
    }
    if (like) return;
    f("shape", shape, "As for _zeros.");
    f("dtype", dtype, "The output's dtype.");
  }
  void relate(const Rule& r) const {
    if (like) {
      core::relate_same_type(r, floating);
    } else {
      relate_floating_output(r, dtype, open_shape(r, shape));
    }
  }
  Symbol expand(E e) const {
    const DType result = e.output_type().dtype;
    const auto constant = [&](double value) { return core::full({}, value, compute_type(result)); };
    return core::as(result, distribution.draw(e, constant(values[0]), constant(values[1])));
  }
};

struct Sample {
  const Distribution* distribution = nullptr;
  std::string_view name;
  std::string_view doc;
  std::vector<int64_t> shape;
  DType dtype = DType::float32;

  static void traits(Traits& t) { t.is_random = true; }
  void fields(Fields& f) {
    f("shape", shape, "The shape of the draws for each element of the inputs, which get no gradient.").at_least(0);
    f("dtype", dtype, "The output's dtype.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(numeric);
    const Dims batch = r.dims();
    for (const Parameter& parameter : distribution->parameters) {
      if (!parameter.input.empty()) r.input(std::string(parameter.input), t, batch);
    }
    relate_floating_output(r, dtype, {batch, r.join(shape)});
  }
  Symbol expand(E e) const {
    Shape aligned = e.input().shape();
    aligned.resize(e.output_type().shape.size(), 1);
    const auto parameter = [&](S input) { return core::reshape_to(core::as(compute_type(dtype), input), aligned); };
    return core::as(dtype, distribution->draw(e, parameter(e.inputs().front()), parameter(e.inputs().back())));
  }
  static void gradient(Backward& /*g*/) {}
};

/// NumPy's form, in which each parameter is an attribute or, where that is None, an input.
template <const Distribution& distribution>
struct NumpyRandom {
  static constexpr std::string_view name = &distribution == &uniform ? "_npi_uniform" : "_npi_normal",
                                    doc = distribution.doc;
  std::array<std::optional<double>, 2> values;
  /// None alone means that of the parameters.
  std::vector<std::optional<int64_t>> size{std::nullopt};
  DType dtype = DType::float32;

  static void traits(Traits& t) { t.is_random = true; }
  void fields(Fields& f) {
    for (size_t i = 0; i < values.size(); ++i) {
      const Parameter& p = distribution.parameters.at(i);
      f(p.attribute, values.at(i), p.doc).required().between(p.lowest, p.highest);
    }
    f("size", size, "The output's shape, or with None that of the inputs, which stand for parameters that are None.")
        .at_least(0);
    f("dtype", dtype, "The output's dtype.");
  }
  void relate(const Rule& r) const {
    const bool sized = size.size() != 1 || size[0];
    Shape extents;
    for (size_t i = 0; sized && i < size.size(); ++i) {
      require(size[i].has_value(), "None cannot be one of several extents");
      extents.push_back(size[i].value_or(0));
    }
    Dims shape = r.join(extents);
    for (size_t i = 0; i < values.size(); ++i) {
      if (values.at(i)) continue;
      const Dims given = r.dims();
      r.input(std::string(distribution.parameters.at(i).attribute), r.type(numeric), given);
      shape = r.broadcast(shape, given);
    }
    relate_floating_output(r, dtype, shape);
    if (sized) r.same_shape(shape, extents);
  }
  Symbol expand(E e) const {
    const DType wide = compute_type(dtype);
    const Symbol first = values[0] ? core::full({}, *values[0], wide) : core::as(wide, e.inputs().front());
    const Symbol second = values[1] ? core::full({}, *values[1], wide) : core::as(wide, e.inputs().back());
    return core::as(dtype, distribution.draw(e, first, second));
  }
};

template <const Distribution& distribution>
void add_distribution(Registry& ops) {
  ops.add<Random<distribution, false>>(later_words(distribution.names[0]));
  ops.add<Random<distribution, true>>();
  ops.add(Sample{&distribution, first_word(distribution.names[2]), distribution.doc},
          later_words(distribution.names[2]));
}

}  // namespace

Symbol random_uniform(double low, double high, const Fill& attributes, Name name) {
  return make(Random<uniform, false>{attributes, {low, high}}, {}, name);
}

Symbol random_normal(double mean, double deviation, const Fill& attributes, Name name) {
  return make(Random<normal, false>{attributes, {mean, deviation}}, {}, name);
}

Symbol random_normal_like(S data, double mean, double deviation, Name name) {
  return make(Random<normal, true>{{}, {mean, deviation}}, {data}, name);
}

void add_distribution_ops(Registry& ops) {
  add_distribution<uniform>(ops);
  add_distribution<normal>(ops);
  ops.add<NumpyRandom<uniform>>();
  ops.add<NumpyRandom<normal>>();
  add_distribution<exponential>(ops);
  add_distribution<gamma_distribution>(ops);
  add_distribution<poisson>(ops);
  add_distribution<negative_binomial>(ops);
  add_distribution<generalized_negative_binomial>(ops);
}

}  // namespace symgraph

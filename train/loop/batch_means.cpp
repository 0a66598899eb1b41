#include "symgraph/train/loop/batch_means.hpp"

#include <utility>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/node.hpp"
#include "symgraph/ops/loss/classes.hpp"
#include "symgraph/train/loop/batch_shapes.hpp"

namespace symgraph {
namespace {

using core::as;
using core::as_count;

Symbol sum_of(const Symbol& x) {
  return as(DType::float64, core::reshape_to(core::sum_over(x, row_major(x.rank())), {}));
}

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

/// The formula keeps the node, whose traits it calls.
Symbol mean_of(const Symbol& node, std::vector<Symbol> inputs,
               const std::function<Fraction(const Traits&, const Expansion&)>& formula) {
  BatchMean mean{inputs.size(), [=](const Expansion& e) { return formula(traits_of(node), e); }};
  return make(std::move(mean), std::move(inputs), {node.name(), node.node().where});
}

/// The input that only gives the batch's size comes last.
int64_t samples(const Expansion& e) { return e.inputs().back().shape()[0]; }

/// What a value is computed from, past the operators that neither sum nor average.
Symbol source_of(Symbol value) {
  while (traits_of(value).keeps_terms) value = Symbol(value.inputs()[0]);
  return value;
}

/// Whether a value has terms for each sample, or is the sum of one that has.
bool adds_up_samples(const Executor& net, Symbol value) {
  while (traits_of(source_of(value)).sums_terms) value = Symbol(source_of(value).inputs()[0]);
  return is_per_sample(net, value);
}

/// The mean of `value`, which is `node` or the input of that loss layer.
Symbol averaged_once(const Executor& net, const Symbol& node, const Symbol& value, const Symbol& batch) {
  const Symbol source = source_of(value);
  const std::optional<double> ignored = traits_of(source).ignored_label;
  const bool is_sum = adds_up_samples(net, value);
  const auto plain_mean = [=](const Expansion& e) -> Fraction {
    if (ignored) {
      const Symbol labels = sum_of(core::is_present(e.input(1), *ignored));
      return {as(DType::float64, e.input(0)) * labels, labels};
    }
    const int64_t count = samples(e);
    return {is_sum ? core::widen(e.input(0)) : as(DType::float64, e.input(0)) * static_cast<double>(count),
            as_count(count)};
  };
  return mean_of(node, ignored ? std::vector{value, source.inputs()[1], batch} : std::vector{value, batch},
                 [=](const Traits& traits, const Expansion& e) {
                   return traits.rescale_loss ? traits.rescale_loss(e.input(0), plain_mean(e)) : plain_mean(e);
                 });
}

}  // namespace

std::optional<Symbol> implied_loss(const Executor& net, const Symbol& layer, const Symbol& batch) {
  const Symbol& data = layer.inputs()[0];
  if (traits_of(data).blocks_gradient || traits_of(layer).only_watches) return {};
  if (!traits_of(layer).loss) return averaged_once(net, layer, data, batch);
  return mean_of(layer, {data, layer.inputs()[1], batch}, [](const Traits& traits, const Expansion& e) {
    return traits.loss(e.input(0), e.input(1), samples(e));
  });
}

Symbol mean_loss(const Executor& net, const Symbol& value, const Symbol& batch) {
  return averaged_once(net, value, value, batch);
}

std::optional<Symbol> accuracy_of(const Symbol& node) {
  const std::vector<Symbol>& inputs = node.inputs();
  const Traits own = traits_of(node);
  if (!own.accuracy && !(own.picks_class && traits_of(inputs[0]).gives_log_probabilities)) return {};
  return mean_of(node, {inputs[0], inputs[1]}, [](const Traits& traits, const Expansion& e) {
    return traits.accuracy ? traits.accuracy(e.input(0), e.input(1)) : core::Classes(e.input(0), e.input(1)).accuracy();
  });
}

}  // namespace symgraph

#include <numbers>

#include "tests/ops/samples.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using In = const Symbols&;
using A = const Arrays&;

constexpr int64_t draws = 20000;

/// The probability that a draw is at most `bound`.
struct Quantile {
  double bound;
  double probability;
};

/// For each quantile, 1 if the share of the draws is within five standard errors of it.
sg::Symbol agreement(const sg::Symbol& values, const std::vector<Quantile>& quantiles) {
  Symbols verdicts;
  for (const auto [bound, probability] : quantiles) {
    const sg::Symbol share = sg::mean(sg::less_equal(sg::cast(values, DType::float64), bound));
    verdicts.push_back(
        sg::less_equal(sg::abs(share - probability), 5 * std::sqrt(probability * (1 - probability) / draws)));
  }
  return sg::concat(verdicts, 0);
}

void add_draws(Samples& s, const Build& draw, std::vector<sg::Tensor> inputs, const std::vector<Quantile>& quantiles) {
  s.exact([=](In x) { return agreement(draw(x), quantiles); }, std::move(inputs),
          {{{std::ssize(quantiles)}, std::vector(quantiles.size(), 1.0)}})
      .one_way()
      .no_halves()
      .values_only();
}

double poisson_up_to(int most, double mean) {
  double total = 0;
  for (int k = 0; k <= most; ++k) total += std::exp(-mean) * std::pow(mean, k) / std::tgamma(k + 1);
  return total;
}

struct Distribution {
  std::string name;
  std::vector<std::pair<std::string, double>> parameters;
  std::vector<Quantile> quantiles;
};

SAMPLE_FAMILY("distributions", [](Samples& s) {
  const double e = std::numbers::e;
  const sg::Attributes shape{{"shape", std::to_string(draws)}};
  for (const auto& [name, parameters, quantiles] : std::initializer_list<Distribution>{
           {"uniform", {{"low", -1}, {"high", 3}}, {{-1.001, 0}, {0, 0.25}, {2, 0.75}, {3, 1}}},
           {"normal", {{"loc", 1}, {"scale", 2}}, {{-3, 0.02275}, {1, 0.5}, {3, 0.84134}}},
           {"exponential", {{"lam", 2}}, {{-0.001, 0}, {0.5, 1 - 1 / e}, {1, 1 - 1 / (e * e)}}},
           {"gamma", {{"alpha", 2}, {"beta", 3}}, {{3, 1 - 2 / e}, {6, 1 - 3 / (e * e)}}},
           {"gamma", {{"alpha", 0.5}, {"beta", 1}}, {{0.01, std::erf(0.1)}, {1, std::erf(1)}}},
           {"poisson", {{"lam", 2}}, {{0, poisson_up_to(0, 2)}, {3, poisson_up_to(3, 2)}}},
           {"poisson",
            {{"lam", 40}},
            {{30, poisson_up_to(30, 40)}, {40, poisson_up_to(40, 40)}, {50, poisson_up_to(50, 40)}}},
           {"negative_binomial", {{"k", 2}, {"p", 0.25}}, {{0, 1.0 / 16}, {1, 5.0 / 32}}},
           {"generalized_negative_binomial", {{"mu", 6}, {"alpha", 0.5}}, {{0, 1.0 / 16}, {1, 5.0 / 32}}},
           {"generalized_negative_binomial", {{"mu", 1}, {"alpha", 0}}, {{0, 1 / e}, {1, 2 / e}}}}) {
    sg::Attributes attributes;
    std::vector<sg::Tensor> tensors;
    for (const auto& [key, value] : parameters) {
      attributes.emplace(key, std::to_string(value));
      tensors.push_back(tensor({1}, {value}));
    }
    add_draws(s, op("_random_" + name + "_like", attributes), {random({draws})}, quantiles);
    attributes.insert(shape.begin(), shape.end());
    add_draws(s, op("_random_" + name, attributes), {}, quantiles);
    add_draws(s, op("_sample_" + name, shape), tensors, quantiles);
  }
  s.exact(op("_sample_normal", {{"shape", "2"}}), {tensor({2}, {1, 2}), tensor({2}, {0, 0})}, {{{2, 2}, {1, 1, 2, 2}}})
      .values_only();
  s.exact(op("_sample_poisson"), {tensor({2}, {0, -1})}, {{{2}, {0, std::nan("")}}})
      .values_only()
      .unlike_mxnet("it gives 0 for a negative mean");
  s.check([](In x) { return x[0] + sg::random_normal(0, 0, {}); }, {random({2, 3}, -1, 1, DType::float32)},
          [](A x) { return x; });

  const std::string size = "(" + std::to_string(draws) + ",)";
  add_draws(s, op("_npi_uniform", {{"low", "-1"}, {"high", "3"}, {"size", size}}), {},
            {{-1.001, 0}, {0, 0.25}, {3, 1}});
  add_draws(s, op("_npi_normal", {{"loc", "1"}, {"scale", "None"}, {"size", size}}), {tensor({1}, {2})},
            {{-3, 0.02275}, {1, 0.5}});
  s.exact(op("_npi_uniform", {{"low", "None"}, {"high", "None"}}), {tensor({2, 1}, {4, 4}), tensor({3}, {4, 4, 4})},
          {{{2, 3}, {4, 4, 4, 4, 4, 4}}})
      .one_way()
      .values_only()
      .unlike_mxnet("it gives the bounds no gradient");
  s.exact(op("_npi_uniform", {{"low", "2"}, {"high", "2"}, {"size", "None"}}), {}, {{{}, {2}}});
  s.rejects(op("_npi_normal", {{"loc", "None"}, {"scale", "1"}, {"size", "(2,)"}}), {random({3})},
            "cannot be both 2 and 3");
  s.rejects(op("_random_normal", {{"scale", "-1"}, {"shape", "2"}}), {}, "scale must be at least 0");
});

SAMPLE_FAMILY("random choices", [](Samples& s) {
  add_draws(s, op("_random_randint", {{"low", "-2"}, {"high", "2"}, {"shape", std::to_string(draws)}}), {},
            {{-3, 0}, {-2, 0.25}, {0, 0.75}, {1, 1}});
  s.rejects(op("_random_randint", {{"low", "2"}, {"high", "2"}, {"shape", "1"}}), {}, "there is no integer");

  add_draws(s, [](In x) { return sg::sample_multinomial(x[0], {.shape = {draws}}); }, {tensor({4}, {0, 0.25, 0.75, 0})},
            {{0, 0}, {1, 0.25}, {2, 1}});
  s.exact([](In x) { return sg::sample_multinomial(x[0], {.shape = {2}, .get_prob = true})[1]; },
          {tensor({2, 2}, {0, 1, 1, 0})}, {{{2, 2}, {0, 0, 0, 0}}})
      .one_way()
      .gradients([](A) { return Array{{2, 2}, {0, 2, 2, 0}}; });

  s.exact([](In x) { return sg::sum(sg::square(sg::shuffle(x[0])), {.axis = {0}}); },
          {tensor({3, 2}, {1, 2, 3, 4, 5, 6})}, {{{2}, {35, 56}}})
      .one_way();
});

TEST_CASE("shuffle puts an entry anywhere, and differently at each step", "[ops]") {
  sg::Executor net = sg::bind(sg::shuffle(sg::arange({.start = 4})), {});
  std::array<int, 4> times_first{};
  for (int step = 0; step < 400; ++step) ++times_first.at(net.forward()[0].to_vector<int64_t>()[0]);
  for (const int times : times_first) CHECK(std::abs(times - 100) < 44);
}

}  // namespace
}  // namespace testing

// Each random graph runs in several ways that must agree. SYMGRAPH_SEEDS=FIRST-LAST chooses other seeds.
//
// Rounding can move a value across a kink or a tie, or be magnified without bound. A disagreement is put down to that
// only if noise of the size of rounding moves the same float64 result about as far. Such cases are counted.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdlib>
#include <numeric>
#include <set>

#include "tests/executor/random_graphs/builder.hpp"
#include "tests/support/check.hpp"
#include "tests/support/seeds.hpp"

namespace testing {
namespace {

using sg::DType;
using Counts = std::map<std::string, int64_t, std::less<>>;
/// The outputs, the gradients and the variables after a step.
using Results = std::map<std::string, Array>;

struct Accuracy {
  double tolerance;
  /// What rounding does to a sum of a thousand terms.
  double noise;
};
constexpr Accuracy single_accuracy{1e-4, 2e-6};
constexpr Accuracy double_accuracy{1e-10, 1e-14};
constexpr double slope_tolerance = 1e-6;

/// The largest difference, relative to the largest finite element or to 1.
double distance(const Array& got, const Array& want) {
  double scale = 1;
  for (const double x : want.values) scale = std::isfinite(x) ? std::max(scale, std::abs(x)) : scale;
  const auto scaled = [&](Array array) {
    for (double& x : array.values) x /= scale;
    return array;
  };
  return difference(scaled(got), scaled(want));
}

double dot(const Array& a, const Array& b) {
  return std::inner_product(a.values.begin(), a.values.end(), b.values.begin(), 0.0);
}

/// A graph, bound with inputs and gradient requests that depend on the seed alone.
class Run {
 public:
  Run(uint64_t seed, const RandomGraph& drawn, sg::BindOptions options)
      : seed_(seed), start_(drawn.values), net_(bind(seed, drawn, std::move(options))) {}

  /// Where memory is reused, the second of two steps, which finds the arena dirty. So too in inference, whose random
  /// numbers cannot be wound back.
  Results step() {
    Results results;
    for (int left = net_.options().passes.reuse_memory || !net_.options().train ? 2 : 1; left > 0; --left) {
      const std::vector<sg::Tensor> outputs = forward({});
      for (size_t i = 0; i < outputs.size(); ++i) results["output " + std::to_string(i)] = Array::of(outputs[i]);
      for (const auto& [name, gradient] : net_.gradients()) gradient.fill(stale);
      if (!net_.gradients().empty()) net_.backward(heads(outputs));
    }
    for (const auto& [name, value] : net_.parameters()) results[name] = Array::of(value);
    for (const auto& [name, gradient] : net_.gradients()) results["gradient of " + name] = Array::of(gradient);
    return results;
  }

  /// A direction in which to move the variables that have a gradient.
  Results direction() const {
    Dice dice(seed_);
    Results moves;
    for (const auto& [name, gradient] : net_.gradients())
      moves[name] = Array::of(dice.uniform(gradient.shape(), -1, 1));
    return moves;
  }

  /// By the gradients of the last step.
  double slope(const Results& direction) const {
    double total = 0;
    for (const auto& [name, move] : direction) {
      const bool adds = net_.options().gradients.at(name) == sg::GradientRequest::add;
      total += dot(move, Array::of(net_.gradients().at(name)));
      if (adds) total -= stale * std::accumulate(move.values.begin(), move.values.end(), 0.0);
    }
    return total;
  }

  /// By a central difference. NaN if an output changes its shape on the way.
  double slope(const Results& direction, double step) {
    const std::vector<sg::Tensor> above = forward(direction, step);
    const std::vector<sg::Tensor> below = forward(direction, -step);
    const std::vector<sg::Tensor> weights = heads(above);
    double total = 0;
    for (size_t i = 0; i < above.size(); ++i) {
      if (above[i].shape() != below[i].shape()) return NAN;
      const std::vector<double> high = values(above[i]);
      const std::vector<double> low = values(below[i]);
      const std::vector<double> weight = values(weights[i]);
      for (size_t j = 0; j < high.size(); ++j) total += std::isfinite(high[j]) ? weight[j] * (high[j] - low[j]) : 0;
    }
    return total / (2 * step);
  }

 private:
  /// What each gradient holds beforehand.
  static constexpr double stale = 0.5;

  static sg::Executor bind(uint64_t seed, const RandomGraph& drawn, sg::BindOptions options) {
    using enum sg::GradientRequest;
    Dice dice(~seed);
    options.train = !dice.one_in(5);
    const std::vector<std::string> states = drawn.graph.list_auxiliary_states();
    for (const auto& [name, value] : drawn.values) {
      const bool is_state = std::ranges::count(states, name) > 0;
      if (!is_state && dice.one_in(3)) {
        options.inputs.emplace(name, value.shape());
      } else {
        options.parameters.emplace(name, value.clone());
      }
      const bool has_gradient = options.train && std::ranges::count(drawn.continuous, name) > 0;
      if (!is_state) options.gradients[name] = has_gradient ? dice.among(std::vector{null, write, write, add}) : null;
    }
    return sg::bind(drawn.graph, std::move(options));
  }

  /// From the first values and with the first random numbers, whatever has run before.
  std::vector<sg::Tensor> forward(const Results& direction, double step = 0) {
    sg::TensorMap inputs;
    for (const auto& [name, start] : start_) {
      const auto parameter = net_.parameters().find(name);
      const sg::Tensor value = parameter == net_.parameters().end() ? inputs[name] = start.clone() : parameter->second;
      value.copy_from(start);
      if (const auto move = direction.find(name); move != direction.end()) {
        for (size_t i = 0; double& x : value.mutable_values<double>()) x += step * move->second.values[i++];
      }
    }
    net_.set_training_steps(0);
    return net_.forward(inputs);
  }

  std::vector<sg::Tensor> heads(const std::vector<sg::Tensor>& outputs) const {
    Dice dice(seed_ + 1);
    std::vector<sg::Tensor> all;
    for (const sg::Tensor& output : outputs) all.push_back(dice.uniform(output.shape(), -1, 1));
    return all;
  }

  uint64_t seed_;
  sg::TensorMap start_;
  sg::Executor net_;
};

class Comparison {
 public:
  using Draw = RandomGraph (*)(uint64_t seed, const Flavour& flavour);

  Comparison(uint64_t seed, Counts& counts, Draw draw = random_graph)
      : seed_(seed), counts_(&counts), draw_(draw), wide_(draw(seed, {})), narrow_(draw(seed, {DType::float32})) {}

  const sg::Symbol& graph() const { return narrow_.graph; }

  void run() {
    Run plain(seed_, wide_, unoptimised());
    exact_ = plain.step();
    const Accuracy wide_accuracy = wide_.has_narrow_floats ? single_accuracy : double_accuracy;
    compare("optimised float64", Run(seed_, wide_, optimised()).step(), wide_accuracy);
    compare("plain float32", Run(seed_, narrow_, unoptimised()).step(), single_accuracy);
    const Results fast = Run(seed_, narrow_, traced(optimised())).step();
    compare("optimised float32", fast, single_accuracy);
    check_json(fast);
    if (wide_.is_smooth && !plain.direction().empty()) check_slope(plain);
  }

  /// After `run`.
  void check_unrolled() const {
    compare("unrolled", Run(seed_, draw_(seed_, {.unrolls = true}), unoptimised()).step(), double_accuracy);
  }

 private:
  static sg::BindOptions unoptimised() { return {.threads = 1, .passes = sg::Passes::none()}; }

  sg::BindOptions optimised() const {
    Dice dice(seed_ + 2);
    const auto mostly = [&] { return !dice.one_in(12); };
    return {.threads = static_cast<int>(dice.among({1, 1, 2, 2, 3, 5})),
            .passes = {mostly(), mostly(), mostly(), mostly(), mostly(), mostly(), mostly()},
            .recompute = dice.one_in(2)};
  }

  /// Counts the passes that find something to do.
  sg::BindOptions traced(sg::BindOptions options) const {
    options.trace = [counts = counts_, before = std::string()](std::string_view pass, const std::string& text) mutable {
      // Other steps change the program between the last pass and this one.
      const bool changed = pass == "chain" ? text.find(" chain") != std::string::npos : text != before;
      before = text;
      if (changed) ++(*counts)["changed by " + std::string(pass)];
    };
    return options;
  }

  /// Whether noise moves one of the named results beyond a bound.
  bool is_unstable(const std::vector<std::string>& names, double noise, double bound) const {
    constexpr int64_t draws = 16;
    for (int64_t draw = 0; draw < draws; ++draw) {
      const RandomGraph noisy = draw_(seed_, {DType::float64, noise, draw});
      const Results moved = Run(seed_, noisy, unoptimised()).step();
      for (const std::string& name : names) {
        if (distance(moved.at(name), exact_.at(name)) > bound) return true;
      }
    }
    return false;
  }

  void compare(const std::string& way, const Results& found, Accuracy accuracy) const {
    ++(*counts_)[way];
    REQUIRE(found.size() == exact_.size());
    std::pair<double, std::string> worst;
    for (const auto& [name, expected] : exact_) worst = std::max(worst, {distance(found.at(name), expected), name});
    const auto& [error, name] = worst;
    if (error <= accuracy.tolerance) return;
    settle(way, is_unstable({name}, accuracy.noise, std::max(accuracy.tolerance, std::min(error, 1.0) / 4)),
           fmt::format("; {} is off by {:.2g}", name, error));
  }

  void check_json(const Results& expected) const {
    RandomGraph loaded = narrow_;
    loaded.graph = sg::from_json(sg::to_json(narrow_.graph));
    CHECK(sg::to_json(loaded.graph) == sg::to_json(narrow_.graph));
    for (const auto& [name, found] : Run(seed_, loaded, optimised()).step()) {
      if (difference(found, expected.at(name)) > 0) FAIL_CHECK("saving and loading changes " << name);
    }
  }

  void check_slope(Run& plain) const {
    const std::string way = "finite differences";
    ++(*counts_)[way];
    const auto agree = [](double a, double b) {
      return std::abs(a - b) <= slope_tolerance * std::max(1.0, std::abs(b));
    };
    const Results direction = plain.direction();
    const double analytic = plain.slope(direction);
    // A long step may cross a kink, and a short one drown in rounding.
    std::vector<double> slopes;
    for (const double step : {1e-6, 1e-7, 1e-8, 1e-9}) {
      if (agree(analytic, slopes.emplace_back(plain.slope(direction, step)))) return;
    }
    std::vector<std::string> names;
    for (const auto& [name, result] : exact_) names.push_back(name);
    const bool converges = std::ranges::adjacent_find(slopes, agree) != slopes.end();
    settle(way, !converges || is_unstable(names, double_accuracy.noise, slope_tolerance),
           fmt::format("; backward gives {}, not {}", analytic, fmt::join(slopes, " or ")));
  }

  void settle(const std::string& way, bool unstable, const std::string& report) const {
    if (unstable) {
      ++(*counts_)[way + ", unstable"];
    } else {
      FAIL_CHECK(way << report);
    }
  }

  uint64_t seed_;
  Counts* counts_;
  Draw draw_;
  RandomGraph wide_;
  RandomGraph narrow_;
  Results exact_;
};

TEST_CASE("random graphs agree across passes, dtypes, finite differences and saving", "[compiler]") {
  const auto [first, last] = chosen_seeds(0, seeds_for_all_samples() - 1);
  Counts counts;
  std::set<std::string, std::less<>> drawn;
  for (uint64_t seed = first; seed <= last; ++seed) {
    INFO("SYMGRAPH_SEEDS=" << seed);
    Comparison comparison(seed, counts);
    INFO(comparison.graph());
    CHECK(error_of([&] { comparison.run(); }) == "no error");
    for (const sg::Symbol& node : comparison.graph().internals().outputs()) drawn.emplace(node.op());
  }
  std::vector<sg::OperatorInfo> operators = sg::list_operators();
  std::erase_if(operators, [](const sg::OperatorInfo& info) { return info.family == "Registered"; });
  std::vector<std::string> missing;
  for (const sg::OperatorInfo& info : operators) {
    if (!drawn.contains(info.name)) missing.push_back(info.name);
  }
  const uint64_t graphs = last - first + 1;
  fmt::print("{} graphs drew {} of {} operators: {}\n", graphs, operators.size() - missing.size(), operators.size(),
             counts);
  if (graphs < seeds_for_all_samples()) return;

  CAPTURE(missing);
  CHECK(missing.empty());
  for (const std::string pass : {"simplify", "fuse", "rematerialize", "recompute", "absorb", "chain"}) {
    INFO(pass);
    CHECK(counts["changed by " + pass] > 0);
  }
  for (const std::string way : {"optimised float64", "plain float32", "optimised float32", "finite differences"}) {
    INFO(way);
    CHECK(counts[way + ", unstable"] * 20 < counts[way]);
  }
}

TEST_CASE("random loops and branches agree with their unrolling too", "[compiler]") {
  const auto [first, last] = chosen_seeds(0, 79);
  Counts counts;
  for (uint64_t seed = first; seed <= last; ++seed) {
    INFO("SYMGRAPH_SEEDS=" << seed);
    Comparison comparison(seed, counts, random_control_graph);
    INFO(comparison.graph());
    comparison.run();
    comparison.check_unrolled();
  }
  CHECK(counts["unrolled, unstable"] == 0);
  CHECK(counts["optimised float32, unstable"] * 20 < counts["optimised float32"]);
}

}  // namespace
}  // namespace testing

// Splices operator samples into a graph of layers. A sample's inputs show what its operator accepts, so nothing here
// knows any operator.

#include <algorithm>
#include <array>

#include "tests/executor/random_graphs/builder.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using Tensors = std::vector<sg::Tensor>;

constexpr uint64_t samples_in_turn = 3;
/// Of a value in a resized sample.
constexpr int64_t most_elements = 30'000;

const std::vector<Sample>& accepted_samples() {
  static const std::vector<Sample> samples = [] {
    std::vector<Sample> all = all_samples();
    std::erase_if(all, [](const Sample& sample) { return !sample.refusal.empty(); });
    return all;
  }();
  return samples;
}

/// The greatest magnitude, or infinity if there is a NaN.
double magnitude(const sg::Tensor& tensor) {
  double greatest = 0;
  for (const double x : values(tensor)) greatest = std::isnan(x) ? INFINITY : std::max(greatest, std::abs(x));
  return greatest;
}

/// Whole numbers may be indices, labels or lengths, whatever their dtype.
bool is_continuous(const sg::Tensor& input) {
  return input.dtype() == DType::float64 && std::isfinite(magnitude(input)) &&
         (input.elements() == 0 || std::ranges::any_of(values(input), [](double x) { return x != std::floor(x); }));
}

/// The inputs with another extent wherever they had a certain one. The operator may well refuse them.
Tensors resized(Dice& dice, const Tensors& inputs) {
  if (inputs.empty() || inputs[0].shape().empty()) return inputs;
  const int64_t old_extent = dice.among(inputs[0].shape());
  const int64_t new_extent = dice.among({0, 1, 7, 16, 33, 130});
  Tensors result;
  for (const sg::Tensor& input : inputs) {
    sg::Shape shape = input.shape();
    std::ranges::replace(shape, old_extent, new_extent);
    if (input.elements() == 0 || shape.elements() > most_elements) return inputs;
    const std::vector<double> old = values(input);
    const auto [low, high] = std::ranges::minmax(old);
    const Array drawn = generate(shape, [&](const Index&) { return dice.among(old); });
    if (shape == input.shape()) {
      result.push_back(input);
    } else {
      result.push_back(is_continuous(input) ? dice.uniform(shape, low, high)
                                            : tensor(shape, drawn.values, input.dtype()));
    }
  }
  return result;
}

/// What a sample does on its own.
struct Trial {
  Trial(const Sample& sample, Tensors given, int64_t limit = INT64_MAX) : inputs(std::move(given)) {
    const sg::Symbol graph = graph_of(sample);
    sg::BindOptions options{.threads = 1, .passes = sg::Passes::none()};
    sg::Known known;
    for (const sg::Tensor& input : inputs) {
      const std::string name = "in" + std::to_string(options.parameters.size());
      options.parameters.emplace(name, input.clone());
      known.shapes.emplace(name, input.shape());
      known.dtypes.emplace(name, input.dtype());
      is_state.push_back(std::ranges::count(graph.list_auxiliary_states(), name) > 0);
    }
    for (const sg::Inferred& value : sg::infer(graph.internals(), known).outputs) {
      has_narrow_floats |= value.dtype != DType::float64 && sg::is_floating(value.dtype.value_or(DType::float32));
      if (value.shape && value.shape->complete() && value.shape->elements() > limit) throw sg::Error("too large");
    }
    // Some loss layers refuse their labels only in backward.
    options.train = sample.expected_gradients != nullptr;
    sg::Executor net = sg::bind(graph, options);
    outputs = net.forward({}, sg::Mode::training);
    if (options.train) net.backward();
    inferred = sg::infer(graph, known).outputs;
  }

  Tensors inputs;
  std::vector<bool> is_state;
  Tensors outputs;
  std::vector<sg::Inferred> inferred;
  bool has_narrow_floats = false;
};

/// Absent if the sample refuses the inputs, or gives something huge or undefined.
std::optional<Trial> attempt(const Sample& sample, const Tensors& inputs) {
  std::optional<Trial> trial;
  error_of([&] { trial.emplace(sample, inputs, most_elements); });
  const auto is_moderate = [](const sg::Tensor& output) { return magnitude(output) < 1e6; };
  return trial && std::ranges::all_of(trial->outputs, is_moderate) ? trial : std::nullopt;
}

Trial choose_size(Dice& dice, const Sample& sample) {
  const std::optional<Trial> trial =
      dice.one_in(2) && sample.resizes ? attempt(sample, resized(dice, sample.inputs)) : std::nullopt;
  return trial ? *trial : Trial(sample, sample.inputs);
}

bool takes_any_number(const Sample& sample, Tensors inputs, size_t index) {
  const auto has = [&](double sign) {
    return std::ranges::any_of(values(inputs[index]), [&](double x) { return x * sign > 0.25; });
  };
  if (!has(1) || !has(-1)) return false;
  return std::ranges::all_of(std::array{-16.0, 16.0}, [&](double far) {
    inputs[index] = Dice(0).uniform(inputs[index].shape(), far / 2, far);
    return attempt(sample, inputs).has_value();
  });
}

/// An earlier value, or one that depends on it and stays a little nearer to 0 than the sample's own input.
sg::Symbol feed(Builder& b, const Sample& sample, const Tensors& inputs, size_t index) {
  if (b.one_in(5)) return b.continuous(inputs[index]);
  const sg::Symbol earlier = b.fit(b.one_in(2) ? b.newest() : b.any(), inputs[index].shape());
  if (!b.one_in(4) && takes_any_number(sample, inputs, index)) return b.rounded(earlier);
  return b.rounded(b.continuous(inputs[index]) * (sg::softsign(earlier) * 0.03 + 0.96));
}

}  // namespace

void add_sample(Builder& b, const Sample& sample) {
  const Trial trial = choose_size(b, sample);
  if (trial.has_narrow_floats) b.note_narrow_floats();
  // Finite differences cannot see through these, so the graphs that take them keep such samples off every gradient's
  // way.
  const bool is_opaque = !sample.differentiates || sample.expected_gradients || trial.has_narrow_floats;
  // Kernels may differ in whether a NaN gradient times their padding is NaN.
  const auto has_nan = [](const sg::Tensor& input) {
    return std::ranges::any_of(values(input), [](double x) { return std::isnan(x); });
  };
  const bool is_aside = (b.is_smooth() && is_opaque) || std::ranges::any_of(trial.inputs, has_nan);
  Symbols inputs;
  for (size_t i = 0; i < trial.inputs.size(); ++i) {
    const sg::Tensor& input = trial.inputs[i];
    if (trial.is_state[i]) {
      inputs.push_back(b.discrete(input));
    } else {
      const bool is_fed = is_continuous(input) && !is_aside;
      inputs.push_back(
          b.laid_out_anyhow({is_fed ? feed(b, sample, trial.inputs, i) : b.discrete(input), input.shape()}));
    }
  }
  const sg::Symbol results = sample.build(inputs);
  for (size_t i = 0; i < results.size(); ++i) {
    const double size = magnitude(trial.outputs[i]);
    const sg::Symbol result = sg::cast(results[i], b.dtype());
    const std::optional<sg::Shape>& shape = trial.inferred[i].shape;
    if (!std::isfinite(size)) {
      b.output(sg::stop_gradient(result));
    } else if (shape && shape->complete()) {
      b.keep({size > 4 ? result / size : result, *shape});
    } else {
      b.output(result);
      b.keep({sg::softsign(sg::sum(result)), {1}});
    }
  }
}

uint64_t seeds_for_all_samples() { return (accepted_samples().size() + samples_in_turn - 1) / samples_in_turn; }

RandomGraph random_graph(uint64_t seed, const Flavour& flavour) {
  Builder b(seed, flavour);
  // Rematerialisation and chains leave values below 64 KB alone.
  const bool is_large = b.one_in(10);
  const sg::Shape shape =
      is_large ? sg::Shape{b.among({4, 6, 9}), b.among({8, 16, 19}), b.among({13, 16}), b.among({21, 24})}
               : sg::Shape{b.among({0, 1, 1, 2, 2, 3, 5}), b.among({1, 2, 3, 8, 17, 32}), b.among({1, 2, 5, 8}),
                           b.among({1, 3, 7, 16})};
  b.keep({b.weight(shape), shape});
  const auto add_layers = [&](int64_t most) {
    for (int64_t count = b.below(most + 1); count > 0; --count) add_layer(b, shape);
  };
  add_layer(b, shape);
  add_layers(2);
  const std::vector<Sample>& samples = accepted_samples();
  for (uint64_t turn = 0; turn < samples_in_turn; ++turn) {
    if (b.one_in(3)) add_sample(b, samples[b.below(samples.size())]);
    add_sample(b, samples[(seed + turn * seeds_for_all_samples()) % samples.size()]);
    if (b.one_in(2)) add_layers(1);
  }
  return b.finish();
}

}  // namespace testing

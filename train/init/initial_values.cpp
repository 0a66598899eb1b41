#include "symgraph/train/init/initial_values.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <numeric>
#include <random>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {
namespace {

using Values = std::vector<double>;
using Distribution = Xavier::Distribution;

std::mt19937 generator_for(const std::string& name, uint64_t seed) {
  std::vector<uint32_t> words{static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)};
  for (const char letter : name) words.push_back(static_cast<uint8_t>(letter));
  std::seed_seq sequence(words.begin(), words.end());
  return std::mt19937(sequence);
}

Values draw(const ParameterSpec& spec, Distribution distribution, double scale, uint64_t seed) {
  require(std::isfinite(scale) && scale >= 0, "random values cannot have the scale {}", scale);
  // The standard fixes its generators but not its distributions, and a seed must mean the same everywhere.
  std::mt19937 generator = generator_for(spec.name, seed);
  const auto between_0_and_1 = [&] { return (static_cast<double>(generator()) + 0.5) * 0x1p-32; };
  Values values(spec.shape.elements());
  for (double& value : values) {
    double unit = 2 * between_0_and_1() - 1;
    if (distribution == Distribution::gaussian) {
      // Box and Muller's transform.
      unit = std::cos(std::numbers::pi * unit) * std::sqrt(-2 * std::log(between_0_and_1()));
    }
    value = scale * unit;
  }
  return values;
}

/// Weights are laid out as (outputs, inputs, window...). A vector counts as having its length both ways.
double fan_of(const Shape& shape, Xavier::Fan fan) {
  const auto elements = static_cast<double>(shape.elements());
  if (shape.rank() < 2) return elements;
  const double in = elements / static_cast<double>(shape[0]);
  const double out = elements / static_cast<double>(shape[1]);
  if (fan == Xavier::Fan::average) return (in + out) / 2;
  return fan == Xavier::Fan::in ? in : out;
}

Values values_of(const ParameterSpec& spec, const Xavier& xavier) {
  require(std::isfinite(xavier.magnitude) && xavier.magnitude > 0, "Xavier's magnitude must be positive, not {}",
          xavier.magnitude);
  return draw(spec, xavier.distribution, std::sqrt(xavier.magnitude / fan_of(spec.shape, xavier.fan)), xavier.seed);
}

Values values_of(const ParameterSpec& spec, const He& he) {
  return values_of(spec, Xavier{Distribution::gaussian, he.fan, 2 / (1 + he.slope * he.slope), he.seed});
}

Values values_of(const ParameterSpec& spec, const Uniform& uniform) {
  return draw(spec, Distribution::uniform, uniform.scale, uniform.seed);
}

Values values_of(const ParameterSpec& spec, const Normal& normal) {
  return draw(spec, Distribution::gaussian, normal.sigma, normal.seed);
}

/// Gram and Schmidt's process on gaussian vectors, which favours no direction.
Values values_of(const ParameterSpec& spec, const Orthogonal& orthogonal) {
  require(spec.shape.rank() >= 2, "an orthogonal weight needs two axes, not the shape {}", spec.shape);
  require(std::isfinite(orthogonal.scale), "an orthogonal weight cannot have the scale {}", orthogonal.scale);
  const int64_t rows = spec.shape[0];
  const int64_t columns = spec.shape.elements() / rows;
  const int64_t length = std::max(rows, columns);
  Values basis = draw(spec, Distribution::gaussian, 1, orthogonal.seed);
  Values values(basis.size());
  for (int64_t i = 0; i < std::min(rows, columns); ++i) {
    double* const vector = &basis[i * length];
    for (const double* earlier = basis.data(); earlier != vector; earlier += length) {
      const double shared = std::transform_reduce(vector, vector + length, earlier, 0.0);
      for (int64_t k = 0; k < length; ++k) vector[k] -= shared * earlier[k];
    }
    const double norm = std::sqrt(std::transform_reduce(vector, vector + length, vector, 0.0));
    for (int64_t k = 0; k < length; ++k) {
      vector[k] /= norm;
      values[rows <= columns ? i * columns + k : k * columns + i] = orthogonal.scale * vector[k];
    }
  }
  return values;
}

Values values_of(const ParameterSpec& spec, const Constant& constant) {
  Values values(spec.shape.elements(), constant.value);
  return values;
}

Values values_of(const ParameterSpec& spec, Bilinear /*unused*/) {
  require(spec.shape.rank() == 4, "a bilinear weight needs four axes, not the shape {}", spec.shape);
  const int64_t height = spec.shape[2];
  const int64_t width = spec.shape[3];
  const double scale = std::ceil(static_cast<double>(width) / 2);
  const double centre = scale - (1 + std::fmod(scale, 2)) / 2;
  const auto tent = [&](int64_t i) { return 1 - std::abs(static_cast<double>(i) - centre) / scale; };
  Values values(spec.shape.elements());
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = tent(i / width % height) * tent(i % width);
  return values;
}

Values values_of(const ParameterSpec& spec, const LstmBias& bias) {
  require(spec.shape.rank() == 1 && spec.shape[0] % 4 == 0, "the bias of four gates cannot have the shape {}",
          spec.shape);
  Values values(spec.shape[0]);
  std::fill_n(values.begin() + spec.shape[0] / 4, spec.shape[0] / 4, bias.forget_bias);
  return values;
}

int64_t gates_of(const std::string& mode) {
  if (mode == "lstm" || mode == "gru") return mode == "lstm" ? 4 : 3;
  require(mode == "rnn_relu" || mode == "rnn_tanh", "an RNN has no mode \"{}\"", mode);
  return 1;
}

/// The width of the first layer's input, which is what the vector's length leaves open. The sizes come from a file,
/// so they are multiplied as doubles until they are known to fit.
int64_t input_width(const Shape& shape, const RnnLayout& layout) {
  const double directions = layout.bidirectional ? 2 : 1;
  const auto state = static_cast<double>(layout.state_size);
  const auto projection = static_cast<double>(layout.projection_size);
  const auto layers = static_cast<double>(layout.layers);
  const double output = projection > 0 ? projection : state;
  const double rows = static_cast<double>(gates_of(layout.mode)) * state;
  const double others = layers * (rows * (output + 2) + projection * state) + (layers - 1) * rows * directions * output;
  const double width = (static_cast<double>(shape.elements()) / directions - others) / rows;
  require(state > 0 && layers > 0 && width >= 0 && width == std::floor(width),
          "the shape {} does not hold an RNN with {} layers of {} units", shape, layout.layers, layout.state_size);
  return static_cast<int64_t>(width);
}

}  // namespace

Values packed_values(const ParameterSpec& spec, const RnnLayout& layout, const Initializer& initializer) {
  const int64_t first_width = input_width(spec.shape, layout);
  const int64_t gates = gates_of(layout.mode);
  const int64_t directions = layout.bidirectional ? 2 : 1;
  const int64_t output = layout.projection_size > 0 ? layout.projection_size : layout.state_size;
  Values values;
  const auto append = [&](int64_t count, const Shape& shape, const Initializer& source) {
    for (int64_t i = 0; i < count; ++i) {
      const Values part = initial_values({fmt::format("{}@{}", spec.name, values.size()), shape}, source);
      values.insert(values.end(), part.begin(), part.end());
    }
  };
  for (int64_t cell = 0; cell < layout.layers * directions; ++cell) {
    append(gates, {layout.state_size, cell < directions ? first_width : directions * output}, initializer);
    append(gates, {layout.state_size, output}, initializer);
    append(1, {layout.projection_size, layout.state_size}, initializer);
  }
  append(2 * layout.layers * directions, {gates * layout.state_size},
         layout.mode == "lstm" ? Initializer(LstmBias{layout.forget_bias}) : Constant{0});
  return values;
}

Values initial_values(const ParameterSpec& spec, const Initializer& initializer) {
  if (spec.shape.elements() == 0) return {};
  if (spec.rnn && !std::holds_alternative<Constant>(initializer)) return packed_values(spec, *spec.rnn, initializer);
  return std::visit([&](const auto& chosen) { return values_of(spec, chosen); }, initializer);
}

}  // namespace symgraph

// Defines an operator with an attribute and a learned parameter; checks it, trains it, saves it and loads it.

#include <cmath>
#include <cstdio>
#include <symgraph/io/register_operator.hpp>
#include <symgraph/symgraph.hpp>

namespace {

namespace sg = symgraph;

struct Ripple {
  static constexpr std::string_view name = "ripple";
  static constexpr std::string_view doc =
      "data + amplitude * sin(frequency * data), with a frequency for each feature.";
  double amplitude = 1;

  void fields(sg::Fields& f) { f("amplitude", amplitude, "The height of the ripple.").at_least(0); }

  /// Facts only: from them shapes are inferred in every direction.
  static void relate(const sg::Rule& r) {
    const sg::Type t = r.type(sg::floating);
    const sg::Dim batch = r.dim("batch");
    const sg::Dim features = r.dim("features");
    r.input("data", t, {batch, features});
    r.parameter("frequency", t, {features});
    r.output(t, {batch, features});
  }

  /// Other operators give it a fused kernel for every dtype and device, and gradients of any order.
  sg::Symbol expand(const sg::Expansion& e) const {
    const sg::Symbol& x = e.input("data");
    return x + amplitude * sg::sin(e.input("frequency") * x);
  }
};

}  // namespace

int main() {
  const sg::Symbol y = sg::make(Ripple{.amplitude = 0.5}, {sg::variable("x")}, "wave");  // Creates wave_frequency.

  // Samples of two features, with the frequencies 2 and 3.
  constexpr int64_t samples = 32;
  std::vector<float> xs;
  std::vector<float> ys;
  for (int i = 0; i < 2 * samples; ++i) {
    xs.push_back(static_cast<float>(i) / samples - 1);
    ys.push_back(xs[i] + 0.5F * std::sin((i % 2 == 0 ? 2.0F : 3.0F) * xs[i]));
  }
  const sg::TensorMap data{{"x", sg::Tensor::from({samples, 2}, xs)}, {"target", sg::Tensor::from({samples, 2}, ys)}};
  const sg::Tensor frequency = sg::Tensor::from<float>({2}, {1, 1.5});

  const sg::GradientCheck check = sg::check_gradients(y, {{"x", data.at("x")}, {"wave_frequency", frequency}});
  std::printf("Gradient against finite differences: %.1e\n", check.error);

  auto net = sg::bind(sg::mean(sg::square(y - sg::variable("target"))),
                      {.inputs = {{"x", {samples, 2}}, {"target", {samples, 2}}},
                       .parameters = {{"wave_frequency", frequency}},
                       .train = true});
  sg::Sgd sgd{.learning_rate = 2, .momentum = 0.8};
  for (int step = 0; step < 200; ++step) sgd.step(net, data);
  std::printf("Learned frequencies: %.3f %.3f\n", frequency.values<float>()[0], frequency.values<float>()[1]);

  sg::register_operator<Ripple>();  // Now JSON may name it.
  sg::Predictor reloaded(sg::from_json(sg::to_json(y)), net.parameters());
  const sg::Tensor at_one = reloaded.predict(sg::Tensor::full({1, 2}, 1))[0];
  std::printf("Reloaded, at x = 1: %.3f %.3f\n", at_one.values<float>()[0], at_one.values<float>()[1]);
}

// A Wasserstein GAN with a gradient penalty, which learns to draw points on a circle. Two graphs share one set of
// parameters, and each has its own optimiser.

#include <cmath>
#include <cstdio>
#include <numbers>
#include <symgraph/symgraph.hpp>

namespace {

namespace sg = symgraph;

constexpr int64_t batch_size = 128;
constexpr double radius = 2;
constexpr double penalty_weight = 0.1;
constexpr int critic_steps = 5;

/// Three layers. It makes its own variables, so that it can be applied several times with the same weights.
class Perceptron {
 public:
  Perceptron(const std::string& name, int64_t outputs) : widths_{64, 64, outputs} {
    for (const char* layer : {"1", "2", "3"}) {
      weights_.push_back(sg::variable(name + layer + "_weight"));
      biases_.push_back(sg::variable(name + layer + "_bias"));
    }
  }

  sg::Symbol operator()(sg::Symbol x) const {
    for (size_t i = 0; i < widths_.size(); ++i) {
      x = sg::fully_connected({i > 0 ? sg::relu(x) : x, weights_[i], biases_[i]}, {.num_hidden = widths_[i]});
    }
    return x;
  }

 private:
  std::vector<int64_t> widths_;
  std::vector<sg::Symbol> weights_;
  std::vector<sg::Symbol> biases_;
};

sg::Symbol uniform_column(double high) { return sg::random_uniform(0, high, {.shape = sg::Shape{batch_size, 1}}); }

/// How far the critic's slope is from 1 at random places between real and fake points.
sg::Symbol gradient_penalty(const Perceptron& critic, const sg::Symbol& real, const sg::Symbol& fake) {
  const auto between = real + sg::broadcast_mul(fake - real, uniform_column(1));
  const auto slope = sg::grad(critic(between), {between});
  return sg::mean(sg::square(sg::sqrt(sg::sum(sg::square(slope), {.axis = {1}}) + 1e-12) - 1));
}

void demonstrate(int steps) {
  const Perceptron generator("generator", 2);
  const Perceptron critic("critic", 1);
  const auto angle = uniform_column(2 * std::numbers::pi);
  const auto real = sg::concat({sg::cos(angle), sg::sin(angle)}) * radius;
  const auto fake = generator(sg::random_normal(0, 1, {.shape = sg::Shape{batch_size, 8}}));
  const auto fake_score = sg::mean(critic(fake));
  const auto critic_loss = fake_score - sg::mean(critic(real)) + gradient_penalty(critic, real, fake) * penalty_weight;

  auto judging = sg::bind(sg::freeze(critic_loss, {"generator*"}), {.train = true, .seed = 1});
  sg::initialize(judging);
  auto forging =
      sg::bind(sg::freeze(-fake_score, {"critic*"}), {.parameters = judging.parameters(), .train = true, .seed = 2});

  sg::Adam critic_adam{.learning_rate = 0.002, .beta1 = 0.5, .beta2 = 0.9};
  sg::Adam generator_adam{.beta1 = 0.5, .beta2 = 0.9, .tuning = {.schedule = sg::CosineDecay{steps}}};
  for (int step = 0; step < steps; ++step) {
    for (int i = 0; i < critic_steps; ++i) critic_adam.step(judging, {});
    generator_adam.step(forging, {});
  }

  const auto off_circle = sg::mean(sg::abs(sg::norm(fake, {.axis = {1}}) - radius));
  const auto off_centre = sg::norm(sg::mean(fake, {.axis = {0}}));
  const auto results = sg::bind(sg::group({off_circle, off_centre}), {.parameters = judging.parameters()}).forward();
  std::printf("Mean distance from the circle: %.3f\n", results[0].item());
  std::printf("Distance of the mean from the centre: %.3f\n", results[1].item());
}

}  // namespace

int main(int argc, char** argv) {
  try {
    demonstrate(argc > 1 ? std::stoi(argv[1]) : 3000);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\nUsage: gan [STEPS]\n", error.what());
    return 1;
  }
}

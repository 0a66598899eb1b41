// Learns a pendulum's gravity and friction from where it ends up, through an adaptive ODE solver. How many steps the
// solver takes, and which it rejects, depend on the very numbers that are being learned.

#include <cmath>
#include <cstdio>
#include <symgraph/symgraph.hpp>

namespace {

namespace sg = symgraph;
using Symbols = std::vector<sg::Symbol>;

constexpr double duration = 1;
constexpr double tolerance = 1e-3;
constexpr int64_t most_steps = 500;

/// The rate of change of (angle, speed), for a row of pendulums.
sg::Symbol slope(const sg::Symbol& state, const sg::Symbol& gravity, const sg::Symbol& friction) {
  const sg::Symbol parts = sg::split(state, {.num_outputs = 2, .axis = 0});
  return sg::concat({parts[1], -sg::broadcast_mul(gravity, sg::sin(parts[0])) - sg::broadcast_mul(friction, parts[1])},
                    0);
}

/// Heun's method, with its distance from Euler's as the error of a step. Gives the last state and the steps tried.
Symbols solve(const std::function<sg::Symbol(const sg::Symbol&)>& f, const sg::Symbol& start) {
  const auto unfinished = [](const Symbols& now) { return sg::greater(now[1], 0); };
  const auto try_step = [&](const Symbols& now) -> sg::LoopValues {
    const sg::Symbol& state = now[0];
    const sg::Symbol& time_left = now[1];
    const sg::Symbol step = sg::minimum(now[2], time_left);
    const sg::Symbol euler = state + sg::broadcast_mul(step, f(state));
    const sg::Symbol heun = (state + euler + sg::broadcast_mul(step, f(euler))) / 2;
    const sg::Symbol error = sg::stop_gradient(sg::max(sg::abs(heun - euler))) / tolerance;
    const sg::Symbol next = sg::cond(
        sg::less_equal(error, 1), [&] { return sg::group({heun, time_left - step}); },
        [&] { return sg::group({state, time_left}); });
    return {{}, {next[0], next[1], step * sg::clip(0.9 * sg::rsqrt(error), 0.2, 3), now[3] + 1}};
  };
  const auto number = [](double value) { return sg::full(value, {.shape = sg::Shape{1}}); };
  const Symbols last =
      sg::while_loop(unfinished, try_step, {start, number(duration), number(0.1), number(0)}, most_steps).states;
  return {last[0], last[3]};
}

/// What was observed: pendulums that are let go at various angles, with a gravity of 9.81 and a friction of 0.3.
sg::TensorMap observations() {
  constexpr int count = 16;
  constexpr double tick = 1e-5;
  std::vector<float> start(2 * count);
  std::vector<float> end(2 * count);
  for (int i = 0; i < count; ++i) {
    double angle = start[i] = 0.15F * static_cast<float>(i + 1);
    double speed = 0;
    for (int64_t ticks = std::llround(duration / tick); ticks > 0; --ticks) {
      speed -= tick * (9.81 * std::sin(angle) + 0.3 * speed);
      angle += tick * speed;
    }
    end[i] = static_cast<float>(angle);
    end[count + i] = static_cast<float>(speed);
  }
  return {{"start", sg::Tensor::from({2, count}, start)}, {"end", sg::Tensor::from({2, count}, end)}};
}

}  // namespace

int main() {
  const sg::Symbol gravity = sg::variable("gravity");
  const sg::Symbol friction = sg::variable("friction");
  const Symbols solved =
      solve([&](const sg::Symbol& state) { return slope(state, gravity, friction); }, sg::variable("start"));
  const sg::Symbol loss = sg::mean_squared_error(solved[0], sg::variable("end"));

  const sg::TensorMap seen = observations();
  auto net =
      sg::bind(sg::group({loss, solved[1]}),
               {.inputs = {{"start", seen.at("start").shape()}},
                .parameters = {{"gravity", sg::Tensor::full({1, 1}, 3)}, {"friction", sg::Tensor::full({1, 1}, 1)}},
                .train = true});
  sg::Adam adam{.learning_rate = 0.1};
  for (int step = 0; step <= 400; ++step) {
    const std::vector<sg::Tensor> outputs = adam.step(net, seen);
    if (step % 100 == 0)
      std::printf("step %d: loss %.5f, %.0f solver steps\n", step, outputs[0].item(), outputs[1].item());
  }
  std::printf("Gravity: %.3f\nFriction: %.3f\n", net.parameters().at("gravity").item(),
              net.parameters().at("friction").item());
}

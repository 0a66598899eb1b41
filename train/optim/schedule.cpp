#include "symgraph/train/schedule.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {

double WarmUp::operator()(int64_t step) const {
  require(steps >= 0, "a warm-up cannot take {} steps", steps);
  if (step < steps) return static_cast<double>(step + 1) / static_cast<double>(steps);
  return then ? then(step - steps) : 1;
}

double StepDecay::operator()(int64_t step) const {
  require(every > 0, "a step decay's `every` must be at least 1, not {}", every);
  const int64_t decays = step / every;
  return std::pow(factor, decays);
}

double CosineDecay::operator()(int64_t step) const {
  require(steps > 0, "a cosine decay's `steps` must be at least 1, not {}", steps);
  const double done = static_cast<double>(std::min(step, steps)) / static_cast<double>(steps);
  return floor + (1 - floor) * (1 + std::cos(std::numbers::pi * done)) / 2;
}

}  // namespace symgraph

#pragma once

#include <cstdint>
#include <functional>

#include "symgraph/engine/api.hpp"

namespace SYMGRAPH_API symgraph {

/// What the learning rate is multiplied by, given the number of updates that came before.
using Schedule = std::function<double(int64_t step)>;

/// Rises in equal parts, reaching 1 with the last of `steps`.
struct WarmUp {
  int64_t steps = 0;
  /// What follows, counting from 0 again. Left out, the factor stays at 1.
  Schedule then{};

  double operator()(int64_t step) const;
};

/// Starts at 1, and is multiplied by `factor` after every so many steps.
struct StepDecay {
  int64_t every = 0;
  double factor = 0.1;

  double operator()(int64_t step) const;
};

/// Falls from 1 to `floor` along half a period of a cosine, and stays there.
struct CosineDecay {
  int64_t steps = 0;
  double floor = 0;

  double operator()(int64_t step) const;
};

}  // namespace SYMGRAPH_API symgraph

#pragma once

#include <string>
#include <vector>

#include "symgraph/engine/tensor.hpp"
#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// What `check_gradients` perturbs, and by how much.
struct GradientCheckOptions {
  /// The arguments to check. Left empty, all floating-point ones.
  std::vector<std::string> arguments{};
  /// Half the width of the central difference, relative to max(1, |x|).
  double step = 1e-6;
  /// The most elements of one argument to perturb; they are spread evenly.
  int64_t samples = 64;
  uint64_t seed = 0;
};

/// Where `backward` and finite differences disagree most.
struct GradientCheck {
  /// |analytic - numeric| / max(1, |analytic|, |numeric|); infinite if either is not finite. Expect below 1e-6.
  double error = 0;
  std::string argument{};
  int64_t element = 0;
  double analytic = 0;
  double numeric = 0;
};

/// Compares the gradient of a randomly weighted sum of the outputs with central differences, in training mode.
/// `values` holds every variable; floating-point ones are converted to float64, and none is changed.
GradientCheck check_gradients(const Symbol& graph, const TensorMap& values, const GradientCheckOptions& options = {});

}  // namespace SYMGRAPH_API symgraph

#pragma once

#include <cstdint>
#include <string>

#include "tests/ops/samples.hpp"

namespace testing {

/// What may differ between the graphs of one seed. They have the same nodes, and so draw the same random numbers.
struct Flavour {
  sg::DType dtype = sg::DType::float64;
  /// Each value, and each gradient, is off by up to this much, as if it had been rounded.
  double noise = 0;
  int64_t noise_draw = 0;
  /// Loops are written out turn by turn, and branches are the side that is taken.
  bool unrolls = false;
};

struct RandomGraph {
  sg::Symbol graph;
  /// Of every variable. Each of them fits float32.
  sg::TensorMap values;
  /// The variables that have a derivative.
  std::vector<std::string> continuous;
  /// Whether a sample brought a floating dtype of its own, which limits the precision in any flavour.
  bool has_narrow_floats = false;
  /// No gradient passes through a narrow dtype, or through a sample whose gradient is not meant to be its derivative.
  bool is_smooth = false;
};

/// Layers, views and operator samples, spliced together at random.
RandomGraph random_graph(uint64_t seed, const Flavour& flavour);

/// Loops and branches that nest and capture, with layers inside. It draws no random numbers.
RandomGraph random_control_graph(uint64_t seed, const Flavour& flavour);

/// This many consecutive seeds use every operator sample.
uint64_t seeds_for_all_samples();

}  // namespace testing

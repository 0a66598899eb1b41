#pragma once

#include <cstdint>
#include <variant>

#include "symgraph/executor/executor.hpp"
#include "symgraph/train/tuning.hpp"

namespace SYMGRAPH_API symgraph {

/// Random weights of scale sqrt(magnitude / fan): the bound if uniform, and the standard deviation if gaussian.
struct Xavier {
  enum class Distribution : uint8_t { uniform, gaussian };
  /// The inputs that feed one output, the outputs that one input feeds, or the mean of both.
  enum class Fan : uint8_t { average, in, out };

  Distribution distribution = Distribution::uniform;
  Fan fan = Fan::average;
  double magnitude = 3;
  /// A weight depends on this and on its own name, not on the rest of the network.
  uint64_t seed = 0;
};

/// Gaussian weights that keep the variance through a ReLU, or through a leaky one of this slope.
struct He {
  double slope = 0;
  Xavier::Fan fan = Xavier::Fan::in;
  uint64_t seed = 0;
};

/// From -scale to scale.
struct Uniform {
  double scale = 0.07;
  uint64_t seed = 0;
};

/// Gaussian, around 0.
struct Normal {
  double sigma = 0.01;
  uint64_t seed = 0;
};

/// A random matrix, of the first axis by all others, whose rows or else columns are orthogonal and `scale` long.
struct Orthogonal {
  double scale = 1;
  uint64_t seed = 0;
};

/// One value throughout.
struct Constant {
  double value = 0;
};

/// The weight that makes a deconvolution interpolate.
struct Bilinear {};

/// For the bias of an LSTM's four gates: `forget_bias` in the second quarter, and 0 elsewhere.
struct LstmBias {
  double forget_bias = 1;
};

/// Any way to fill a parameter.
using Initializer = std::variant<Xavier, He, Uniform, Normal, Orthogonal, Constant, Bilinear, LstmBias>;

/// Gives a value to each parameter that has none. A variable's `init` attribute, in MXNet's form, comes first.
/// Otherwise biases, betas and moving means start at 0, gammas and moving variances at 1, and PReLU's slopes at 0.25;
/// each is known by its operator or by the end of its name. Bilinear UpSampling starts by interpolating. Other
/// floating-point parameters come from `weights`; an RNN's do so matrix by matrix, with forget biases of 1.
void initialize(Executor& net, const Initializer& weights = Xavier{});

/// The same for every parameter, even one that has a value.
void reinitialize(Executor& net, const Initializer& weights = Xavier{});

/// Sets the matching parameters, whether or not they have a value.
void initialize(Executor& net, const Patterns& parameters, const Initializer& initializer);

}  // namespace SYMGRAPH_API symgraph

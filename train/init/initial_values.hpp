#pragma once

#include <optional>
#include <string>
#include <vector>

#include "symgraph/graph/core/traits.hpp"
#include "symgraph/train/initializer.hpp"

namespace symgraph {

/// A parameter that is to be filled.
struct ParameterSpec {
  /// Random values depend on it.
  std::string name;
  Shape shape;
  std::optional<RnnLayout> rnn;
};

/// In row-major order. Unless it is a constant, the initialiser applies to each matrix of an RNN.
std::vector<double> initial_values(const ParameterSpec& spec, const Initializer& initializer);
/// The values of an RNN whose matrices come from the initialiser.
std::vector<double> packed_values(const ParameterSpec& spec, const RnnLayout& layout, const Initializer& initializer);

/// Follows MXNet's `__init__`, such as `zeros` or `["normal", {"sigma": 0.1}]`. `fallback` has the seed.
std::vector<double> saved_initial_values(const ParameterSpec& spec, const std::string& text, const Xavier& fallback);

}  // namespace symgraph

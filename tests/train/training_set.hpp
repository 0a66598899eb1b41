#pragma once

// Small models and data for the tests of fit, checkpoints and ranks.

#include <algorithm>
#include <catch2/catch_test_macros.hpp>
#include <cstring>
#include <random>
#include <symgraph/symgraph.hpp>

namespace symgraph::testing {

inline constexpr int64_t features = 6;

/// `data`, and as `label` the place of the largest of its first three features.
inline TensorMap largest_of_three(int64_t samples, unsigned seed = 1) {
  std::mt19937 random(seed);
  std::vector<float> data(samples * features);
  for (float& value : data) value = std::uniform_real_distribution<float>(-1, 1)(random);
  std::vector<float> labels;
  for (auto row = data.begin(); row != data.end(); row += features) {
    labels.push_back(static_cast<float>(std::max_element(row, row + 3) - row));
  }
  return {{"data", Tensor::from({samples, features}, data)}, {"label", Tensor::from({samples}, labels)}};
}

/// A classifier that has auxiliary states and draws random numbers.
inline Symbol stateful_classifier(int64_t width = 16) {
  const Symbol hidden = batch_norm(fully_connected(variable("data"), {.num_hidden = width}, "hidden"), {}, "norm");
  const Symbol scores = fully_connected(dropout(relu(hidden), {.p = 0.2}), {.num_hidden = 3}, "scores");
  return softmax_output({scores, variable("label")});
}

inline bool same_bits(const TensorMap& a, const TensorMap& b) {
  return std::ranges::equal(a, b, [](const auto& x, const auto& y) {
    return x.first == y.first && x.second.type() == y.second.type() &&
           std::memcmp(x.second.data(), y.second.data(), x.second.bytes()) == 0;
  });
}

inline TensorMap cloned(TensorMap tensors) {
  for (auto& [name, tensor] : tensors) tensor = tensor.clone();
  return tensors;
}

}  // namespace symgraph::testing

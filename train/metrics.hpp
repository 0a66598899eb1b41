#pragma once

// A metric's `update` adds a batch, of any dtype and device, to `sum` and `count`. To combine metrics, add those.
// Its `value` is their quotient, which is NaN while nothing has been counted.

#include <cstdint>
#include <optional>

#include "symgraph/engine/tensor.hpp"

namespace SYMGRAPH_API symgraph {

/// The share of samples whose label is among the `top_k` highest scores. Classes lie along the last axis, and labels
/// are class numbers. Of equal scores the first ranks highest; a sample with a NaN score is wrong.
struct Accuracy {
  int64_t top_k = 1;
  /// The label of padding, which does not count.
  std::optional<int64_t> ignore_label{};
  double sum = 0;
  double count = 0;

  void update(const Tensor& predictions, const Tensor& labels);
  double value() const { return sum / count; }
};

/// The mean of -log(the probability of the label), with classes and labels as in `Accuracy`.
struct CrossEntropy {
  /// Whether predictions are logits rather than probabilities, which are floored at 1e-12.
  bool logits = true;
  std::optional<int64_t> ignore_label{};
  double sum = 0;
  double count = 0;

  void update(const Tensor& predictions, const Tensor& labels);
  double value() const { return sum / count; }
  /// exp(value())
  double perplexity() const;
};

/// The mean of (prediction - label)^2 over all elements.
struct MeanSquaredError {
  std::optional<double> ignore_label{};
  double sum = 0;
  double count = 0;

  void update(const Tensor& predictions, const Tensor& labels);
  double value() const { return sum / count; }
};

/// The mean of |prediction - label| over all elements.
struct MeanAbsoluteError {
  std::optional<double> ignore_label{};
  double sum = 0;
  double count = 0;

  void update(const Tensor& predictions, const Tensor& labels);
  double value() const { return sum / count; }
};

}  // namespace SYMGRAPH_API symgraph

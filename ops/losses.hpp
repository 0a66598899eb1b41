#pragma once

// Losses of shape (1,): the mean over the labels that are not padding, or 0 if there are none.

#include "symgraph/ops/nn.hpp"

namespace SYMGRAPH_API symgraph {

struct ClassLoss {
  /// The label of padding.
  std::optional<int64_t> ignore_label;
  /// The share of the target that is spread evenly over all classes.
  double smoothing = 0;
};
/// `cross_entropy` with padding or smoothed labels.
Symbol cross_entropy(const Symbol& logits, const Symbol& label, const ClassLoss& attributes, Name name = {});

/// For losses whose label is shaped like the prediction.
struct ElementLoss {
  /// The label of padding, which may be NaN.
  std::optional<double> ignore_label;
};
/// (prediction - label)^2
Symbol mean_squared_error(const Symbol& prediction, const Symbol& label, const ElementLoss& attributes = {},
                          Name name = {});
/// |prediction - label|
Symbol mean_absolute_error(const Symbol& prediction, const Symbol& label, const ElementLoss& attributes = {},
                           Name name = {});
/// The cross-entropy of sigmoid(logits) with labels from 0 to 1, without overflow.
Symbol binary_cross_entropy(const Symbol& logits, const Symbol& label, const ElementLoss& attributes = {},
                            Name name = {});

struct HuberLoss {
  double delta = 1;
  /// The label of padding, which may be NaN.
  std::optional<double> ignore_label;
};
/// Half the squared error up to an error of `delta`, and a straight line from there.
Symbol huber_loss(const Symbol& prediction, const Symbol& label, const HuberLoss& attributes = {}, Name name = {});

}  // namespace SYMGRAPH_API symgraph

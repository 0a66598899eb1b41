#pragma once

// Losses whose output is the loss. Those that output a prediction are in loss_layers.hpp.

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

// These have the shape (1,): the mean over the labels that are not padding, or 0 if there are none.

struct ClassLoss {
  /// The label of padding.
  std::optional<int64_t> ignore_label{};
  /// The share of the target that is spread evenly over all classes.
  double smoothing = 0;
};
/// -log(softmax(logits)[label]). Classes lie along the last axis; labels are class numbers.
Symbol cross_entropy(const Symbol& logits, const Symbol& label, const ClassLoss& attributes = {}, Name name = {});

/// For losses whose label is shaped like the prediction.
struct ElementLoss {
  /// The label of padding, which may be NaN.
  std::optional<double> ignore_label{};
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
  std::optional<double> ignore_label{};
};
/// Half the squared error up to an error of `delta`, and a straight line from there.
Symbol huber_loss(const Symbol& prediction, const Symbol& label, const HuberLoss& attributes = {}, Name name = {});

// These take no mean unless they say so.

/// MXNet's cross-entropy of a matrix of logits: the sum over its rows, with probabilities floored at 1e-8.
Symbol softmax_cross_entropy(const Symbol& logits, const Symbol& label, Name name = {});

/// -log(softmax(logits)[label]) for each sample. Classes lie along the last axis; labels are integers.
Symbol sparse_softmax_cross_entropy(const Symbol& logits, const Symbol& labels, Name name = {});

/// What becomes of weighted losses: they are kept, summed, or summed and divided by the weights' sum or by their count.
enum class LossReduction : uint8_t { none, sum, mean_by_weight, mean_by_nonzero_weights };
struct CosineDistance {
  int64_t axis = -1;
  LossReduction reduction = LossReduction::mean_by_nonzero_weights;
};
/// weights * (1 - the dot product along an axis). The caller normalises the vectors.
Symbol cosine_distance_loss(const Symbol& predictions, const Symbol& labels, const Symbol& weights,
                            const CosineDistance& attributes = {}, Name name = {});

/// (sigma * x)^2 / 2 up to |x| = 1 / sigma^2, and a straight line of slope 1 from there.
Symbol smooth_l1(const Symbol& x, double sigma = 1, Name name = {});

}  // namespace SYMGRAPH_API symgraph

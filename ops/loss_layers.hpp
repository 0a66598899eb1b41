#pragma once

// MXNet's loss layers. Each outputs a prediction, and has the gradient of its loss. Inputs: data, label.

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// What a loss layer divides its gradient by: nothing, the number of labels, or the number that are not ignored.
enum class LossNormalization : uint8_t { null, batch, valid };
struct SoftmaxOutput {
  double grad_scale = 1;
  double ignore_label = -1;
  bool use_ignore = false;
  /// Classes lie along axis 1, with a label for each position.
  bool multi_output = false;
  /// Classes lie along the last axis. With neither flag, all axes after the first are one class axis.
  bool preserve_shape = false;
  LossNormalization normalization = LossNormalization::null;
  double smooth_alpha = 0;
  /// Whether the gradient is multiplied by the head gradient.
  bool out_grad = false;
};
/// Outputs probabilities; its gradient is that of their cross-entropy with the labels.
Symbol softmax_output(const Inputs& inputs, const SoftmaxOutput& attributes = {}, Name name = {});

struct RegressionOutput {
  double grad_scale = 1;
};
/// Outputs the data. The loss is half the squared error.
Symbol linear_regression_output(const Inputs& inputs, const RegressionOutput& attributes = {}, Name name = {});
/// Outputs the data's sigmoid. The loss is the binary cross-entropy.
Symbol logistic_regression_output(const Inputs& inputs, const RegressionOutput& attributes = {}, Name name = {});
/// Outputs the data. The loss is the absolute error.
Symbol mae_regression_output(const Inputs& inputs, const RegressionOutput& attributes = {}, Name name = {});

struct SVMOutput {
  double margin = 1;
  double regularization_coefficient = 1;
  /// Use the hinge loss rather than its square.
  bool use_linear = false;
};
/// Outputs the data, which are scores along the last axis. The loss sets each class against the others.
Symbol svm_output(const Inputs& inputs, const SVMOutput& attributes = {}, Name name = {});

struct MakeLoss {
  double grad_scale = 1;
  /// Divide the gradient by nothing, by the number of rows, or by the number of elements above `valid_thresh`.
  LossNormalization normalization = LossNormalization::null;
  double valid_thresh = 0;
};
/// The data itself, with the gradient of its sum whatever the head gradient is. It has no label.
/// In JSON: MakeLoss.
Symbol make_loss(const Symbol& data, const MakeLoss& attributes = {}, Name name = {});

}  // namespace SYMGRAPH_API symgraph

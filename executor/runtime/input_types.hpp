#pragma once

#include "symgraph/executor/runtime/model.hpp"

namespace symgraph {

/// Chooses the dtype in which a plan takes an input, so that no label or id is rounded.
///
///     label bound as bfloat16, given int64 {3}      ->  bfloat16
///     label bound as bfloat16, given int64 {257}    ->  float64, which holds it; or an error if the graph forbids that
///
/// A wider dtype of the same kind, rather than the given one, keeps the meaning of any arithmetic on the input.
class InputTypes {
 public:
  explicit InputTypes(const Model& model) : model_(&model) {}

  DType choose(int variable, const Tensor& given);

 private:
  /// Whether the other variables and the outputs can keep their dtypes.
  bool allows(int variable, DType dtype);

  const Model* model_;
  std::map<int, bool> allowed_;
};

}  // namespace symgraph

#pragma once

#include <optional>

#include "symgraph/engine/tensor/write_watch.hpp"
#include "symgraph/executor/runtime/input_types.hpp"
#include "symgraph/executor/runtime/output_memory.hpp"
#include "symgraph/executor/runtime/spans.hpp"

namespace symgraph {

/// A plan reads an input that `forward` was not given.
struct MissingInput : Error {
  explicit MissingInput(const std::string& input)
      : Error("the input \"" + input + "\" is missing: it was not given to forward"), name(input) {}

  std::string name;
};

/// The tensors of one executor that plans read and write. Each is allocated once, and again only if its type changes.
class Slots {
 public:
  explicit Slots(const Model& model);

  /// Takes the inputs of a forward pass, and returns their types by variable, with null for all others.
  const std::vector<const TensorType*>& set_inputs(const TensorMap& inputs);
  void set_head_gradients(const std::vector<Tensor>& gradients);
  void set_random_key(uint64_t key) { random_key_value_ = key; }
  void lend_output(size_t index, Tensor destination);
  void lend_gradient(int variable, Tensor destination);

  /// Finds memory for all that a plan produces, also for the empty results that no launch touches.
  void prepare_results(const Plan& plan);

  /// Fills the lent outputs that the plan could not write in place.
  void copy_staged_outputs();

  /// Between the two, nothing may write a variable or an output that the backward pass reads.
  void watch_for_backward(const Plan& plan);
  void require_unchanged(const Plan& plan);

  const Tensor& tensor(const Slot& slot, bool written);

  const std::vector<Tensor>& outputs() const { return outputs_; }
  const TensorMap& gradients() const { return gradients_; }
  const TensorMap& states() const { return states_; }
  const Tensor& carried(int index) const { return carried_[index]; }

 private:
  /// `tensor`, reallocated unless it has this type.
  Tensor& sized(Tensor& tensor, const TensorType& type) const;
  /// `given` if a plan can read it where it is, and otherwise a copy in `staging`.
  Tensor usable(const Tensor& given, DType dtype, Tensor& staging);
  /// After a tensor was lent: refuses a gradient that overlaps another tensor, and stages an output that does.
  void check_destinations();
  void prepare_output(const Slot& slot);
  void prepare_gradient(const Slot& slot);
  const Tensor& variable(int index, bool written) const;

  const Model* model_;
  InputTypes dtypes_;
  // By variable.
  std::vector<Tensor> inputs_;
  std::vector<Tensor> staged_inputs_;
  std::vector<const TensorType*> input_types_;
  std::vector<Tensor*> gradient_of_;
  std::vector<Tensor> lent_gradients_;
  // By output.
  std::vector<Tensor> outputs_;
  std::vector<Tensor> spare_outputs_;
  std::vector<OutputMemory> output_memory_;
  std::vector<Tensor> lent_outputs_;
  /// Where the plan writes a lent output that overlaps a parameter or another output; undefined for the others.
  std::vector<Tensor> staged_outputs_;
  std::vector<Tensor> head_gradients_;
  std::vector<Tensor> staged_head_gradients_;
  std::vector<Tensor> ones_;

  /// With their slots in the plan that awaits its backward pass.
  std::vector<std::pair<int, WriteWatch>> watches_;
  TensorMap gradients_;
  TensorMap states_;
  /// The memory of the gradients, the states and the lent outputs, once it has been checked.
  std::optional<Spans> destinations_;
  std::vector<Tensor> carried_;
  Tensor random_key_;
  uint64_t random_key_value_ = 0;
};

}  // namespace symgraph

#pragma once

#include <optional>

#include "symgraph/executor/model.hpp"

namespace symgraph {

/// The tensors of one executor that plans read and write. Each is allocated once, and again only if its type changes.
class Slots {
 public:
  explicit Slots(const Model& model);

  /// Takes the inputs of a forward pass, and returns their shapes by variable, with null for all others.
  const std::vector<const Shape*>& set_inputs(const TensorMap& inputs);
  void set_head_gradients(const std::vector<Tensor>& gradients);
  void set_random_key(uint64_t key) { random_key_value_ = key; }
  void lend_output(size_t index, Tensor destination);
  void lend_gradient(int variable, Tensor destination);

  /// Finds memory for all that a plan produces, also for the empty results that no launch touches.
  void prepare_results(const Plan& plan);

  /// Between the two, the caller must not write an input or an output that the backward pass reads.
  void note_versions(const Plan& plan);
  void require_unchanged(const Plan& plan) const;

  const Tensor& tensor(const Slot& slot, bool written);

  const std::vector<Tensor>& outputs() const { return outputs_; }
  const TensorMap& gradients() const { return gradients_; }
  const Tensor& carried(int index) const { return carried_[index]; }

 private:
  struct Span {
    uintptr_t begin = 0;
    uintptr_t end = 0;

    static Span of(const Tensor& tensor);
  };

  /// `tensor`, reallocated unless it has this type.
  Tensor& sized(Tensor& tensor, const TensorType& type) const;
  /// `given` if a plan can read it where it is, and otherwise a copy in `staging`.
  Tensor usable(const Tensor& given, DType dtype, Tensor& staging);
  /// Whether it overlaps a gradient or a lent output.
  bool is_written(const Tensor& tensor);
  void prepare_output(const Slot& slot);
  const Tensor& variable(int index, bool written) const;
  /// The input or output in a slot, if a new version of it can only mean that the caller wrote it; otherwise null.
  const Tensor* watched(const Slot& slot) const;

  const Model* model_;
  // By variable.
  std::vector<Tensor> inputs_;
  std::vector<Tensor> staged_inputs_;
  std::vector<const Shape*> input_shapes_;
  std::vector<Tensor*> gradient_of_;
  // By output.
  std::vector<Tensor> outputs_;
  std::vector<Tensor> spare_outputs_;
  std::vector<Tensor> lent_outputs_;
  std::vector<Tensor> head_gradients_;
  std::vector<Tensor> staged_head_gradients_;
  std::vector<Tensor> ones_;

  /// By slot of the plan that awaits its backward pass.
  std::vector<uint64_t> versions_;
  TensorMap gradients_;
  /// The memory of those and of lent outputs, sorted, each with the farthest end so far. Made when it is needed.
  std::optional<std::vector<Span>> written_;
  std::vector<Tensor> carried_;
  Tensor random_key_;
  uint64_t random_key_value_ = 0;
};

}  // namespace symgraph

#include "symgraph/executor/slots.hpp"

#include <algorithm>
#include <utility>

#include "symgraph/engine/fail.hpp"

namespace symgraph {

Slots::Span Slots::Span::of(const Tensor& tensor) {
  const auto begin = reinterpret_cast<uintptr_t>(tensor.data());
  return {begin, begin + tensor.bytes()};
}

Slots::Slots(const Model& model)
    : model_(&model), input_shapes_(model.variables.size()), gradient_of_(model.variables.size()) {
  for (std::vector<Tensor>* list : {&inputs_, &staged_inputs_}) list->resize(model.variables.size());
  for (std::vector<Tensor>* list :
       {&outputs_, &spare_outputs_, &lent_outputs_, &head_gradients_, &staged_head_gradients_, &ones_}) {
    list->resize(model.graph.size());
  }
  for (size_t i = 0; i < model.variables.size(); ++i) {
    const BoundVariable& variable = model.variables[i];
    if (variable.request != GradientRequest::null) gradient_of_[i] = &sized(gradients_[variable.name], variable.type);
  }
}

Tensor& Slots::sized(Tensor& tensor, const TensorType& type) const {
  if (!tensor.defined() || tensor.type() != type)
    tensor = Tensor::zeros(type.shape, type.dtype, model_->options.device);
  return tensor;
}

bool Slots::is_written(const Tensor& tensor) {
  if (!written_) {
    written_.emplace();
    const auto add = [&](const Tensor& destination) {
      if (destination.defined()) written_->push_back(Span::of(destination));
    };
    std::ranges::for_each(lent_outputs_, add);
    std::ranges::for_each(gradients_, add, &TensorMap::value_type::second);
    std::ranges::sort(*written_, {}, &Span::begin);
    uintptr_t farthest = 0;
    for (Span& span : *written_) span.end = farthest = std::max(farthest, span.end);
  }
  const Span span = Span::of(tensor);
  const auto after = std::ranges::lower_bound(*written_, span.end, {}, &Span::begin);
  return after != written_->begin() && std::prev(after)->end > span.begin;
}

Tensor Slots::usable(const Tensor& given, DType dtype, Tensor& staging) {
  // A GPU replays a step at fixed addresses, and a copy there is cheap.
  const bool in_place = model_->options.device == cpu() && given.device() == cpu() && given.dtype() == dtype;
  if (in_place && !is_written(given)) return given;
  sized(staging, {given.shape(), dtype}).copy_from(given);
  return staging;
}

const std::vector<const Shape*>& Slots::set_inputs(const TensorMap& inputs) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (std::exchange(input_shapes_[i], nullptr) != nullptr) inputs_[i] = {};
  }
  for (const auto& [name, given] : inputs) {
    const int index = model_->find(name);
    const BoundVariable& variable = model_->variables[index];
    require(variable.is_input, "\"{}\" was bound as a parameter; list it among bind's inputs, or write to its tensor",
            name);
    require(given.defined(), "the input \"{}\" is an undefined Tensor", name);
    require(is_floating(variable.type.dtype) || !is_floating(given.dtype()),
            "the input \"{}\" was bound as {}, which cannot hold {}", name, variable.type.dtype, given.dtype());
    inputs_[index] = usable(given, variable.type.dtype, staged_inputs_[index]);
    input_shapes_[index] = &inputs_[index].shape();
  }
  return input_shapes_;
}

void Slots::set_head_gradients(const std::vector<Tensor>& gradients) {
  require(gradients.empty() || gradients.size() == outputs_.size(),
          "the graph has {} outputs, but got {} head gradients", outputs_.size(), gradients.size());
  std::ranges::fill(head_gradients_, Tensor());
  for (size_t i = 0; i < gradients.size(); ++i) {
    if (!gradients[i].defined() || !is_floating(outputs_[i].dtype())) continue;
    if (gradients[i].shape() != outputs_[i].shape()) {
      fail("the head gradient of \"{}\" must have the shape {}, not {}", model_->graph.list_outputs()[i],
           outputs_[i].shape(), gradients[i].shape());
    }
    head_gradients_[i] = usable(gradients[i], outputs_[i].dtype(), staged_head_gradients_[i]);
  }
}

void Slots::lend_output(size_t index, Tensor destination) {
  require(index < outputs_.size(), "there is no output {}: the graph has {}", index, outputs_.size());
  require(!destination.defined() || destination.device() == model_->options.device, "output {} must be written on {}",
          index, model_->options.device);
  lent_outputs_[index] = std::move(destination);
  written_.reset();
}

void Slots::lend_gradient(int variable, Tensor destination) {
  const std::string& name = model_->variables[variable].name;
  Tensor* gradient = gradient_of_[variable];
  require(gradient != nullptr, "no gradient of \"{}\" was requested", name);
  require(destination.type() == gradient->type() && destination.device() == gradient->device(),
          "the gradient of \"{}\" is {} on {}, but was to be written to {} on {}", name, gradient->type(),
          gradient->device(), destination.type(), destination.device());
  *gradient = std::move(destination);
  written_.reset();
}

void Slots::prepare_output(const Slot& slot) {
  Tensor& output = outputs_[slot.index];
  if (const Tensor& lent = lent_outputs_[slot.index]; lent.defined()) {
    require(lent.type() == slot.type, "output {} is {}, but was to be written to {}", slot.index, slot.type,
            lent.type());
    output = lent;
    return;
  }
  // A caller that holds each result until it has the next makes two tensors take turns.
  const auto is_callers = [](const Tensor& tensor) {
    return tensor.defined() && (tensor.shared() || tensor.borrowed());
  };
  if (is_callers(output)) std::swap(output, spare_outputs_[slot.index]);
  if (is_callers(output)) output = {};
  sized(output, slot.type);
}

void Slots::prepare_results(const Plan& plan) {
  for (const Slot& slot : plan.slots) {
    if (slot.kind == Slot::Kind::output) prepare_output(slot);
    if (slot.kind == Slot::Kind::gradient && gradient_of_[slot.index]->type() != slot.type) {
      sized(*gradient_of_[slot.index], slot.type);
      written_.reset();
    }
    if (slot.kind != Slot::Kind::carried) continue;
    if (slot.index >= std::ssize(carried_)) carried_.resize(slot.index + 1);
    sized(carried_[slot.index], slot.type);
  }
}

const Tensor* Slots::watched(const Slot& slot) const {
  // The other parts of a sliced tensor, and memory that was lent for an output, are the caller's to write.
  if (slot.kind == Slot::Kind::output && !lent_outputs_[slot.index].defined()) return &outputs_[slot.index];
  if (slot.kind != Slot::Kind::variable) return nullptr;
  const Tensor& input = inputs_[slot.index];
  return input.defined() && !input.sliced() ? &input : nullptr;
}

void Slots::note_versions(const Plan& plan) {
  versions_.resize(plan.slots.size());
  for (const Sequence::Use& use : plan.backward.uses) {
    if (const Tensor* tensor = watched(plan.slots[use.slot])) versions_[use.slot] = tensor->version();
  }
}

void Slots::require_unchanged(const Plan& plan) const {
  for (const Sequence::Use& use : plan.backward.uses) {
    const Slot& slot = plan.slots[use.slot];
    const Tensor* tensor = watched(slot);
    if (tensor == nullptr || tensor->version() == versions_[use.slot]) continue;
    const bool is_output = slot.kind == Slot::Kind::output;
    fail("the {} \"{}\" was written after forward, but backward needs it; change a clone instead",
         is_output ? "output" : "input",
         is_output ? model_->graph.list_outputs()[slot.index] : model_->variables[slot.index].name);
  }
}

const Tensor& Slots::variable(int index, bool written) const {
  const BoundVariable& variable = model_->variables[index];
  if (variable.is_input) {
    require(inputs_[index].defined(), "the input \"{}\" is missing: it was not given to forward", variable.name);
    return inputs_[index];
  }
  require(!variable.made || variable.value.version() > 0,
          "\"{}\" has no value{}: give it as an input or a parameter, or initialize the parameters", variable.name,
          written ? " to update" : "");
  return variable.value;
}

const Tensor& Slots::tensor(const Slot& slot, bool written) {
  switch (slot.kind) {
    case Slot::Kind::variable: return variable(slot.index, written);
    case Slot::Kind::gradient: return *gradient_of_[slot.index];
    case Slot::Kind::output: return outputs_[slot.index];
    case Slot::Kind::carried: return carried_[slot.index];
    case Slot::Kind::head_gradient:
      if (head_gradients_[slot.index].defined()) return head_gradients_[slot.index];
      if (sized(ones_[slot.index], slot.type).version() == 0) ones_[slot.index].fill(1);
      return ones_[slot.index];
    default:
      sized(random_key_, slot.type).copy_from(Tensor::borrow(&random_key_value_, {}, DType::int64));
      return random_key_;
  }
}

}  // namespace symgraph

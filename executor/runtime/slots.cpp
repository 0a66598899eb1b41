#include "symgraph/executor/runtime/slots.hpp"

#include <algorithm>
#include <utility>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {

Slots::Slots(const Model& model)
    : model_(&model),
      dtypes_(model),
      input_types_(model.variables.size()),
      gradient_of_(model.variables.size()),
      output_memory_(model.graph.size()) {
  for (std::vector<Tensor>* list : {&inputs_, &staged_inputs_, &lent_gradients_}) list->resize(model.variables.size());
  for (std::vector<Tensor>* list : {&outputs_, &spare_outputs_, &lent_outputs_, &staged_outputs_, &head_gradients_,
                                    &staged_head_gradients_, &ones_}) {
    list->resize(model.graph.size());
  }
  for (size_t i = 0; i < model.variables.size(); ++i) {
    const BoundVariable& variable = model.variables[i];
    if (variable.is_executor_state) sized(states_[variable.name], variable.type);
    if (variable.request != GradientRequest::null) gradient_of_[i] = &sized(gradients_[variable.name], variable.type);
  }
}

Tensor& Slots::sized(Tensor& tensor, const TensorType& type) const {
  if (!tensor.defined() || tensor.type() != type)
    tensor = Tensor::zeros(type.shape, type.dtype, model_->options.device);
  return tensor;
}

void Slots::check_destinations() {
  if (destinations_) return;
  std::vector<const Tensor*> tensors;
  for (const Tensor& output : lent_outputs_) tensors.push_back(&output);
  for (const auto& [name, gradient] : gradients_) tensors.push_back(&gradient);
  for (const auto& [name, state] : states_) tensors.push_back(&state);
  Spans destinations(tensors);

  // A plan writes each destination while it may still have to read any of these.
  for (const auto& [name, parameter] : model_->parameters) tensors.push_back(&parameter);
  const Spans all(tensors);
  for (const auto& [name, gradient] : gradients_) {
    require(all.count_overlaps(gradient) <= 1,
            "the gradient of \"{}\" was to be written over a parameter, an output or another gradient", name);
  }
  for (size_t i = 0; i < lent_outputs_.size(); ++i) {
    if (all.count_overlaps(lent_outputs_[i]) > 1) {
      sized(staged_outputs_[i], lent_outputs_[i].type());
    } else {
      staged_outputs_[i] = {};
    }
  }
  destinations_ = std::move(destinations);
}

Tensor Slots::usable(const Tensor& given, DType dtype, Tensor& staging) {
  // A GPU replays a step at fixed addresses, and a copy there is cheap.
  const bool in_place = model_->options.device == cpu() && given.device() == cpu() && given.dtype() == dtype;
  check_destinations();
  if (in_place && destinations_->count_overlaps(given) == 0) return given;
  sized(staging, {given.shape(), dtype}).copy_from(given);
  return staging;
}

const std::vector<const TensorType*>& Slots::set_inputs(const TensorMap& inputs) {
  watches_.clear();
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (std::exchange(input_types_[i], nullptr) != nullptr) inputs_[i] = {};
  }
  for (const auto& [name, given] : inputs) {
    const int index = model_->find(name);
    const BoundVariable& variable = model_->variables[index];
    require(variable.is_input, "\"{}\" was bound as a parameter; list it among bind's inputs, or write to its tensor",
            name);
    require(given.defined(), "the input \"{}\" is an undefined Tensor", name);
    inputs_[index] = usable(given, dtypes_.choose(index, given), staged_inputs_[index]);
    input_types_[index] = &inputs_[index].type();
  }
  return input_types_;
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
  destinations_.reset();
}

void Slots::lend_gradient(int variable, Tensor destination) {
  const std::string& name = model_->variables[variable].name;
  Tensor* gradient = gradient_of_[variable];
  require(gradient != nullptr, "no gradient of \"{}\" was requested", name);
  require(destination.type() == gradient->type() && destination.device() == gradient->device(),
          "the gradient of \"{}\" is {} on {}, but was to be written to {} on {}", name, gradient->type(),
          gradient->device(), destination.type(), destination.device());
  *gradient = lent_gradients_[variable] = std::move(destination);
  destinations_.reset();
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
  if (output.defined() && !is_callers(output) && output.type() == slot.type) return;
  output = {};
  output = output_memory_[slot.index].take(slot.type, model_->options.device);
}

void Slots::prepare_gradient(const Slot& slot) {
  Tensor& gradient = *gradient_of_[slot.index];
  if (gradient.type() == slot.type) return;
  const Tensor& lent = lent_gradients_[slot.index];
  gradient = lent.defined() && lent.type() == slot.type ? lent : Tensor();
  sized(gradient, slot.type);
  destinations_.reset();
}

void Slots::prepare_results(const Plan& plan) {
  check_destinations();
  for (const Slot& slot : plan.slots) {
    if (slot.kind == Slot::Kind::output) prepare_output(slot);
    if (slot.kind == Slot::Kind::gradient) prepare_gradient(slot);
    if (slot.kind != Slot::Kind::carried) continue;
    if (slot.index >= std::ssize(carried_)) carried_.resize(slot.index + 1);
    sized(carried_[slot.index], slot.type);
  }
}

void Slots::copy_staged_outputs() {
  for (size_t i = 0; i < outputs_.size(); ++i) {
    if (staged_outputs_[i].defined()) outputs_[i].copy_from(staged_outputs_[i]);
  }
}

void Slots::watch_for_backward(const Plan& plan) {
  for (const Sequence::Use& use : plan.backward.uses) {
    const Slot& slot = plan.slots[use.slot];
    const bool is_variable = slot.kind == Slot::Kind::variable;
    // A label may be missing, which only `backward` minds.
    if (is_variable && model_->variables[slot.index].is_input && !inputs_[slot.index].defined()) continue;
    if (is_variable || slot.kind == Slot::Kind::output)
      watches_.emplace_back(use.slot, WriteWatch(tensor(slot, false)));
  }
}

void Slots::require_unchanged(const Plan& plan) {
  for (const auto& [index, watch] : watches_) {
    const Slot& slot = plan.slots[index];
    if (!watch.saw_write(tensor(slot, false))) continue;
    const bool is_output = slot.kind == Slot::Kind::output;
    const bool is_input = !is_output && model_->variables[slot.index].is_input;
    throw StaleValueError(fmt::format(
        "the {} \"{}\" was written after forward, but backward needs it; {}",
        is_output  ? "output"
        : is_input ? "input"
                   : "parameter",
        is_output ? model_->graph.list_outputs()[slot.index] : model_->variables[slot.index].name,
        is_output || is_input ? "change a clone instead" : "update it after backward, or run forward again"));
  }
  check_destinations();
}

const Tensor& Slots::variable(int index, bool written) const {
  const BoundVariable& variable = model_->variables[index];
  if (variable.is_executor_state) return states_.at(variable.name);
  if (variable.is_input) {
    if (!inputs_[index].defined()) throw MissingInput(variable.name);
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
    case Slot::Kind::output: return (staged_outputs_[slot.index].defined() ? staged_outputs_ : outputs_)[slot.index];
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

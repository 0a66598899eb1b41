#pragma once

#include <memory>

#include "symgraph/executor/executor.hpp"

namespace symgraph {

class Updater;

/// What an optimiser remembers between steps. It belongs to one set of parameters, so it moves but is not copied.
class OptimizerState {
 public:
  OptimizerState();
  OptimizerState(OptimizerState&&) noexcept;
  OptimizerState& operator=(OptimizerState&&) noexcept;
  ~OptimizerState();

 private:
  friend Updater& updater_of(OptimizerState& state);

  std::unique_ptr<Updater> updater_;
};

// An optimiser's `step` updates, in place, each parameter that the executor has a gradient for. Its settings may
// change between steps. Given inputs, it runs forward and backward too, and returns the outputs; that is faster, since
// each gradient is used as it is computed, and it leaves the executor's gradients of parameters as they were.
// The rules are PyTorch's, and weight decay adds `weight_decay * weight` to every gradient.

/// velocity = momentum * velocity + gradient; weight -= learning_rate * velocity
struct Sgd {
  double learning_rate = 0.01;
  double momentum = 0;
  double weight_decay = 0;
  OptimizerState state;

  void step(Executor& net);
  std::vector<Tensor> step(Executor& net, const TensorMap& inputs);
};

/// weight -= learning_rate * m / (sqrt(v) + epsilon), where m and v are the bias-corrected moving averages of the
/// gradient and of its square.
struct Adam {
  double learning_rate = 0.001;
  double beta1 = 0.9;
  double beta2 = 0.999;
  double epsilon = 1e-8;
  double weight_decay = 0;
  OptimizerState state;

  void step(Executor& net);
  std::vector<Tensor> step(Executor& net, const TensorMap& inputs);
};

}  // namespace symgraph

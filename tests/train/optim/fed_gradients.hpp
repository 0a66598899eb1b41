#pragma once

#include <cmath>
#include <symgraph/symgraph.hpp>

namespace symgraph {

/// The graph w * x, whose gradient is whatever is fed as x.
inline Executor fed_gradients(const Tensor& weight) {
  return symgraph::bind(variable("w") * variable("x"),
                        {.inputs = {{"x", weight.shape()}}, .parameters = {{"w", weight}}, .train = true});
}

/// One step, as a whole or in its three phases.
inline void take_step(Executor& net, AnyOptimizer optimizer, const TensorMap& inputs, bool whole) {
  if (whole) {
    optimizer.step(net, inputs);
    return;
  }
  net.forward(inputs);
  optimizer.backward(net);
  optimizer.step(net);
}

inline void feed(Executor& net, AnyOptimizer optimizer, const Tensor& gradient, bool whole = false) {
  take_step(net, optimizer, {{"x", gradient}}, whole);
}

inline double gradient_at(int step, int64_t element) {
  return std::sin(1.7 * step + 0.3 * static_cast<double>(element));
}

}  // namespace symgraph

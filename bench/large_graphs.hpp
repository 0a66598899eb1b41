#pragma once

// Graphs of any number of nodes, for `./run bench --scale` and the tests. Each takes "data" and has one output.

#include <pthread.h>

#include <future>
#include <string>
#include <symgraph/symgraph.hpp>
#include <system_error>

namespace large {

namespace sg = symgraph;

inline constexpr int64_t width = 4;

struct Graph {
  sg::Symbol output;
  sg::Shape data;
};

/// Dense layers with weights of their own, "layerN_weight" and "layerN_bias".
inline Graph chain(int64_t nodes) {
  sg::Symbol x = sg::variable("data");
  for (int64_t i = 0; i < nodes / 4; ++i)
    x = sg::relu(sg::fully_connected(x, {.num_hidden = width}, "layer" + std::to_string(i)));
  return {x, {1, width}};
}

/// Branches `relu(data * branchN_gamma)`. The output is their sum, and then each of them.
inline Graph fan(int64_t nodes) {
  const sg::Symbol data = sg::variable("data");
  std::vector<sg::Symbol> branches;
  for (int64_t i = 0; i < nodes / 3; ++i)
    branches.push_back(sg::relu(data * sg::variable("branch" + std::to_string(i) + "_gamma")));
  return {sg::concat({sg::add_n(branches), sg::concat(branches, 0)}, 0), {1, width}};
}

/// `state = relu(step * input_weight^T + state * state_weight^T)` for each row of the data. The output is every state.
inline Graph unrolled_rnn(int64_t nodes) {
  const int64_t steps = nodes / 4;
  const sg::Symbol rows = sg::split(sg::variable("data"), {.num_outputs = steps, .axis = 0});
  const sg::Symbol input_weight = sg::variable("input_weight");
  const sg::Symbol state_weight = sg::variable("state_weight");
  const sg::FullyConnected dense{.num_hidden = width, .no_bias = true};
  std::vector<sg::Symbol> states;
  for (const sg::Symbol& row : rows.outputs()) {
    sg::Symbol sum = sg::fully_connected({row, input_weight}, dense);
    if (!states.empty()) sum = sum + sg::fully_connected({states.back(), state_weight}, dense);
    states.push_back(sg::relu(sum));
  }
  return {sg::concat(states, 0), {steps, width}};
}

/// Runs `work` on a thread whose stack is 256 KB, and throws what it throws.
inline void on_small_stack(std::function<void()> work) {
  std::packaged_task<void()> task(std::move(work));
  const auto start = [](void* argument) -> void* {
    (*static_cast<std::packaged_task<void()>*>(argument))();
    return nullptr;
  };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, size_t{256} << 10);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, start, &task);
  pthread_attr_destroy(&attributes);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot start a thread");
  pthread_join(thread, nullptr);
  task.get_future().get();
}

}  // namespace large

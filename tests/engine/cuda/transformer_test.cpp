#include <algorithm>
#include "tests/engine/cuda/twins.hpp"
#include "tests/support/blocks.hpp"

namespace testing::gpu_transformer {
namespace {

TEST_CASE("GPU plans that are spliced from sections equal the CPU's", "[gpu]") {
  need_gpu();
  Twins twins(transformer_blocks(6), {.inputs = block_shapes(6, 1, 3, 2)});
  for (const int64_t past : {3, 4, 3, 3}) {
    sg::TensorMap inputs;
    for (const auto& [name, shape] : block_shapes(6, 2, 1, past)) inputs[name] = random(shape);
    twins.check_step(inputs, 1e-4);
  }
}

TEST_CASE("GPU attention in the half types is cuDNN's, where no query can be left without a key", "[gpu]") {
  need_gpu();
  struct Case {
    int64_t groups, queries, keys, width;
    bool causal, is_cudnns;
  };
  for (const auto [groups, queries, keys, width, causal, is_cudnns] : {Case{4, 24, 40, 16, false, true},
                                                                       {2, 33, 33, 32, true, true},
                                                                       {1, 5, 19, 8, true, true},
                                                                       {4, 9, 4, 16, true, false},
                                                                       {4, 6, 6, 5, false, false}}) {
    for (const auto& [dtype, tolerance] : {std::pair(sg::DType::float16, 4e-3), {sg::DType::bfloat16, 3e-2}}) {
      CAPTURE(groups, queries, keys, width, causal, dtype);
      const sg::Variable shared{.shape = sg::Shape{2, groups, keys, width}, .dtype = dtype};
      const sg::Symbol query = sg::variable("query", {.shape = sg::Shape{2, 4, queries, width}, .dtype = dtype});
      const sg::Symbol mixed = sg::attention({query, sg::variable("key", shared), sg::variable("value", shared)},
                                             {.causal = causal, .scale = 2});
      Twins twins(sg::square(mixed), {.train = true});
      twins.check_steps(tolerance);
      const std::vector<sg::LaunchProfile> launches = twins.gpu.profile([&] {
        twins.gpu.forward();
        twins.gpu.backward();
      });
      const auto on_cudnn = [](const sg::LaunchProfile& launch) { return launch.kernel.ends_with("cudnn"); };
      CHECK(std::ranges::count_if(launches, on_cudnn) == (is_cudnns ? 2 : 0));
    }
  }
}

TEST_CASE("GPU decoding with a cache equals the CPU's, before and after a reset", "[gpu]") {
  need_gpu();
  const sg::Symbol x = sg::variable("x");
  const sg::Symbol position = sg::variable("position");
  const sg::Symbol cache = sg::write_state(sg::state("cache", {.shape = sg::Shape{1, 2, 6, 8}}), x, position, 2);
  Twins twins(sg::attention({.query = x, .key = cache, .value = cache, .position = position}, {.causal = true}),
              {.inputs = {{"x", {1, 2, 1, 8}}, {"position", {1}}}});
  for (const int64_t place : {0, 1, 2, 3, 1}) {
    twins.check_step({{"x", random({1, 2, 1, 8})}, {"position", sg::Tensor::from({1}, {place})}}, 1e-5);
    if (place < 3) continue;
    twins.cpu.reset_states();
    twins.gpu.reset_states();
  }
  check_close(twins.gpu.states(), twins.cpu.states(), 0);
}

TEST_CASE("GPU steps by a rule of the user's reach the CPU's weights and averages", "[gpu]") {
  need_gpu();
  const auto rule = [](const sg::Update& update) {
    const sg::Symbol old = update.state("momentum");
    return update.weight() - update.learning_rate() * sg::tanh(update.store(old, 0.9 * old + update.gradient()));
  };
  Twins twins(sg::sum(sg::square(transformer_blocks(1)[0])), {.inputs = block_shapes(1, 2, 3, 2), .train = true});
  const sg::TensorMap inputs = twins.random_inputs();
  const auto averages = [&](sg::Executor& net) {
    sg::CustomOptimizer optimizer{.rule = rule, .tuning = {.average = 0.5}};
    for (int step = 0; step < 3; ++step) optimizer.step(net, inputs);
    return optimizer.state.averaged(net);
  };
  check_close(averages(twins.gpu), averages(twins.cpu), 1e-4);
  check_close(twins.gpu.parameters(), twins.cpu.parameters(), 1e-4);
}

}  // namespace
}  // namespace testing::gpu_transformer

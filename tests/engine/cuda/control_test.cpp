#include <algorithm>

#include "tests/engine/cuda/twins.hpp"

namespace testing {
namespace {

TEST_CASE("GPU loops draw the CPU's masks, update states and are replayed", "[gpu][memcheck]") {
  need_gpu();
  // An item of 3 x 5 floats does not end on a multiple of 16 bytes.
  const auto body = [](const std::vector<sg::Symbol>& items, const std::vector<sg::Symbol>& states) -> sg::LoopValues {
    const sg::Symbol next = sg::tanh(sg::fully_connected(sg::dropout(items[0]) + states[0], {.num_hidden = 5}));
    return {{sg::square(sg::batch_norm(next))}, {next}};
  };
  Twins(sg::scan(body, {sg::variable("x")}, {sg::variable("h")}).outputs[0], training({{"x", {4, 3, 5}}}))
      .check_steps(1e-3);
}

TEST_CASE("GPU recurrent layers take a product and a formula or two for each step", "[gpu]") {
  need_gpu();
  for (const sg::RnnMode mode : {sg::RnnMode::lstm, sg::RnnMode::gru}) {
    Twins twins(sg::rnn(sg::variable("x"), {mode, 8, 1, true}), training({{"x", {5, 3, 4}}}));
    twins.check_steps(1e-4);
    std::vector<std::string> loops;
    const auto step = [&] {
      twins.gpu.forward(twins.random_inputs());
      twins.gpu.backward();
    };
    for (const sg::LaunchProfile& launch : twins.gpu.profile(step)) {
      if (launch.kernel.starts_with("loop")) loops.push_back(launch.kernel);
    }
    CHECK(loops == std::vector<std::string>{"loop of 2 launches", "loop of 3 launches"});
  }
}

}  // namespace
}  // namespace testing

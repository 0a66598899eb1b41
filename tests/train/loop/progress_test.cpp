#include "symgraph/train/progress.hpp"

#include <pty.h>
#include <unistd.h>

#include <array>
#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <functional>

#include "tests/train/training_set.hpp"

namespace symgraph {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::EndsWith;

void draw_four_steps() {
  ProgressBar bar("epoch 1", 4);
  for (int step = 0; step < 4; ++step) bar.advance("loss 0.5");
}

/// What `work` writes while standard error is `ends[1]`.
std::string written_by(const std::function<void()>& work, std::array<int, 2> ends) {
  const int original = dup(STDERR_FILENO);
  dup2(ends[1], STDERR_FILENO);
  work();
  dup2(original, STDERR_FILENO);
  close(original);
  close(ends[1]);
  std::string text;
  for (char letter = 0; read(ends[0], &letter, 1) == 1;) text += letter;
  close(ends[0]);
  return text;
}

TEST_CASE("A progress bar draws on a terminal, and erases itself", "[train]") {
  std::array<int, 2> ends{};
  REQUIRE(openpty(&ends[0], &ends[1], nullptr, nullptr, nullptr) == 0);
  CHECK_THAT(written_by(draw_four_steps, ends), ContainsSubstring("\repoch 1 [######..................] 1/4") &&
                                                    ContainsSubstring("4/4  0 s left  loss 0.5") &&
                                                    EndsWith("\r\x1b[K"));
}

TEST_CASE("A progress bar writes nothing to a pipe", "[train]") {
  std::array<int, 2> ends{};
  REQUIRE(pipe(ends.data()) == 0);
  CHECK(written_by(draw_four_steps, ends).empty());
}

TEST_CASE("fit draws its bars unless it is told not to", "[train][fit]") {
  const auto drawn = [](bool progress) {
    Executor net = symgraph::bind(testing::stateful_classifier(), {.inputs = {{"data", {4, testing::features}}}});
    initialize(net);
    Loader batches(Dataset(testing::largest_of_three(4)), {.batch_size = 4});
    Sgd sgd;
    std::array<int, 2> ends{};
    REQUIRE(openpty(&ends[0], &ends[1], nullptr, nullptr, nullptr) == 0);
    return written_by([&] { fit(net, batches, sgd, {.validation = batches.dataset(), .progress = progress}); }, ends);
  };
  CHECK_THAT(drawn(true), ContainsSubstring("epoch 1 of 1") && ContainsSubstring("validation"));
  CHECK(drawn(false).empty());
}

}  // namespace
}  // namespace symgraph

#include <fmt/format.h>

#include <sstream>

#include "tests/support/check.hpp"
#include "tests/support/images.hpp"
#include "tests/support/program.hpp"

namespace symgraph::testing {
namespace {

TEST_CASE("Threads that share a model answer each request, whatever its size, and survive a bad one", "[examples]") {
  const TemporaryFolder folder;
  // The score of class c is twice the brightest value of channel c + 1.
  const Symbol mixed = convolution(variable("data"), {.kernel = {1, 1}, .num_filter = 3, .no_bias = true}, "mix");
  const Symbol model = pooling(mixed, {.global_pool = true});
  save(model, folder / "m.json");
  save_weights(model, {{"mix_weight", Tensor::from<float>({3, 3, 1, 1}, {0, 2, 0, 0, 0, 2, 2, 0, 0})}},
               folder / "m.params");
  for (int i = 100; i < 200; ++i) {
    const Tensor pixels = Tensor::full({8 + i % 5, 16, 3}, 9, DType::uint8);
    pixels.mutable_values<uint8_t>()[3 * (i - 100) + (i + 1) % 3] = i;
    write_file(folder / fmt::format("{}.png", i), i == 150 ? "broken" : png_of(pixels));
  }

  const ProgramResult served = run_program(folder, "serve m.json m.params 4 *.png");
  CAPTURE(served.err);
  REQUIRE(served.status == 0);
  std::istringstream lines(served.out);
  for (int i = 100; i < 200; ++i) {
    std::string line;
    std::getline(lines, line);
    CHECK_CONTAINS(line, i == 150 ? "150.png: error: " : fmt::format("{}.png: class {}, score {}.0", i, i % 3, 2 * i));
  }
}

}  // namespace
}  // namespace symgraph::testing

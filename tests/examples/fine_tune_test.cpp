#include <fmt/format.h>

#include "tests/support/check.hpp"
#include "tests/support/images.hpp"
#include "tests/support/program.hpp"

namespace symgraph::testing {
namespace {

using ::testing::Array;
using ::testing::Index;

/// An edge detector with a head for ten classes, saved as MXNet would.
void save_pretrained(const TemporaryFolder& folder) {
  Symbol x = convolution(variable("data"), {.kernel = {2, 2}, .num_filter = 2, .no_bias = true}, "edges");
  x = pooling(relu(batch_norm(x, {}, "norm")), {.pool_type = PoolType::avg, .global_pool = true}, "pool");
  const Symbol model = softmax_output(fully_connected(x, {.num_hidden = 10}, "old_head"), {}, "softmax");
  const Array edges = ::testing::generate({2, 3, 2, 2}, [](const Index& i) { return i[2 + i[0]] == 0 ? -1 : 1; });
  Executor net =
      bind(model, {.inputs = {{"data", {1, 3, 16, 16}}},
                   .parameters = {{"edges_weight", ::testing::tensor(edges.shape, edges.values, DType::float32)},
                                  {"norm_moving_var", Tensor::full({2}, 20)}}});
  initialize(net);
  save(model, folder / "old-symbol.json");
  save_weights(model, net.parameters(), folder / "old-0000.params");
}

/// Noisy waves along one axis, in JPEG and PNG files of several sizes.
void save_waves(const std::string& folder, int axis, int count) {
  for (int n = 0; n < count; ++n) {
    const Array noise = Array::of(::testing::random({16 + n % 5, 16 + n % 7, 3}, -40, 40));
    const Array waves = ::testing::generate(noise.shape, [&](const Index& i) {
      return 128 + 80 * std::sin(static_cast<double>(i[axis] + n)) + noise.at(i);
    });
    const Tensor pixels = ::testing::tensor(waves.shape, waves.values, DType::uint8);
    write_with_folders(fmt::format("{}/{}.{}", folder, n, n % 2 == 0 ? "png" : "jpg"),
                       n % 2 == 0 ? png_of(pixels) : jpeg_of(pixels));
  }
}

TEST_CASE("Fine-tuning keeps a model's body, and teaches it new classes from image files", "[examples]") {
  const TemporaryFolder folder;
  save_pretrained(folder);
  for (const int axis : {0, 1}) {
    save_waves(folder / fmt::format("waves/train/axis{}", axis), axis, 150);
    save_waves(folder / fmt::format("waves/test/axis{}", axis), axis, 20);
  }
  const ProgramResult tuned = run_program(folder, "fine-tune old-symbol.json old-0000.params pool waves 16 new 128 64");
  CAPTURE(tuned.out, tuned.err);
  REQUIRE(tuned.status == 0);
  CHECK(tuned.number_after("new head:") > 0.95);
  CHECK(tuned.number_after("tuned:") > 0.95);

  const Predictor result = load_model(folder / "new-symbol.json", folder / "new-0000.params");
  CHECK(result.weights().at("new_head_weight").shape() == Shape{2, 2});
  CHECK_FALSE(result.weights().contains("old_head_weight"));
  const double moved = ::testing::difference(result.weights().at("edges_weight"),
                                             load_tensors(folder / "old-0000.params").at("edges_weight"));
  CHECK((0 < moved && moved < 0.05));
}

}  // namespace
}  // namespace symgraph::testing

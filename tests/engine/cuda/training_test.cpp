#include <catch2/catch_template_test_macros.hpp>

#include "tests/engine/cuda/twins.hpp"
#include "tests/support/temporary_folder.hpp"
#include "tests/train/training_set.hpp"

namespace testing {
namespace {

using sg::testing::features;
using sg::testing::largest_of_three;

/// BatchNorm follows the product's activation. Right after it, the bias would have a gradient of rounding errors alone,
/// which Adam would follow.
sg::Symbol classifier() {
  const sg::Symbol hidden = sg::tanh(sg::fully_connected(sg::variable("data"), {.num_hidden = 12}, "hidden"));
  const sg::Symbol kept = sg::dropout(sg::batch_norm(hidden, {}, "norm"), {.p = 0.2});
  return sg::cross_entropy(sg::fully_connected(kept, {.num_hidden = 3}, "scores"), sg::variable("label"), {}, "loss");
}

const sg::BindOptions options{.inputs = {{"data", {16, features}}}, .train = true};

TEMPLATE_TEST_CASE("GPU optimisers reach the CPU's weights", "[gpu]", sg::Sgd, sg::Adam, sg::AdamW, sg::RmsProp) {
  need_gpu();
  for (const sg::Tuning& tuning : {sg::Tuning{.schedule = sg::CosineDecay{.steps = 8}},
                                   {.clip_norm = 0.1, .parameters = {{"*_bias", 2, 0}}},
                                   {.accumulation = 2, .loss_scaling = sg::LossScaling{}}}) {
    for (const bool whole_steps : {false, true}) {
      Twins twins(classifier(), options);
      const sg::TensorMap start = sg::testing::cloned(twins.cpu.parameters());
      for (sg::Executor* net : {&twins.cpu, &twins.gpu}) {
        TestType optimizer{.learning_rate = 0.02, .weight_decay = 0.01, .tuning = tuning};
        if constexpr (requires { optimizer.momentum; }) optimizer.momentum = 0.9;
        // With less, a gradient near zero is scaled up to a whole step, and its rounding error with it.
        if constexpr (requires { optimizer.epsilon; }) optimizer.epsilon = 1e-3;
        for (unsigned step = 0; step < 6; ++step) {
          if (whole_steps) {
            optimizer.step(*net, largest_of_three(16, step));
          } else {
            net->forward(largest_of_three(16, step));
            optimizer.backward(*net);
            optimizer.step(*net);
          }
        }
      }
      check_close(twins.gpu.parameters(), twins.cpu.parameters(), 5e-5);
      CHECK(difference(twins.gpu.parameters().at("hidden_weight"), start.at("hidden_weight")) > 1e-3);
    }
  }
}

TEST_CASE("GPU training leaves the weights alone when a label is bad", "[gpu][memcheck]") {
  need_gpu();
  Twins twins(classifier(), options);
  sg::Adam adam{};
  sg::TensorMap bad = largest_of_three(16);
  bad.at("label").mutable_values<float>()[5] = 3;
  for (unsigned step = 0; step < 4; ++step) {
    const sg::TensorMap before = sg::testing::cloned(twins.gpu.parameters());
    CHECK_REFUSES("a label is out of range", adam.step(twins.gpu, bad));
    for (const auto& [name, gradient] : twins.gpu.gradients())
      CHECK(difference(twins.gpu.parameters().at(name), before.at(name)) == 0);
    adam.step(twins.gpu, largest_of_three(16, step));
    CHECK(adam.state.steps() == step + 1);
  }
}

TEST_CASE("GPU fit follows the CPU's, and either device resumes the other's checkpoint", "[gpu]") {
  need_gpu();
  const auto fit = [](sg::Executor& net, int64_t epochs, const std::string& checkpoints) {
    sg::Loader batches(sg::Dataset(largest_of_three(70)), {.batch_size = 16});
    sg::Adam adam{.learning_rate = 0.01};
    return sg::fit(net, batches, adam,
                   {.epochs = epochs,
                    .validation = sg::Dataset(largest_of_three(21, 2)),
                    .checkpoint_folder = checkpoints,
                    .resume = true,
                    .progress = false});
  };
  const sg::testing::TemporaryFolder folder;
  Twins twins(classifier(), options);
  const sg::TensorMap start = sg::testing::cloned(twins.cpu.parameters());
  const std::vector<sg::EpochReport> unbroken = fit(twins.cpu, 3, folder / "unbroken");
  const sg::TensorMap expected = sg::testing::cloned(twins.cpu.parameters());

  twins.gpu.replace_parameters(start);
  fit(twins.gpu, 1, folder / "shared");
  fit(twins.cpu, 2, folder / "shared");
  const std::vector<sg::EpochReport> resumed = fit(twins.gpu, 3, folder / "shared");
  check_close(twins.gpu.parameters(), expected, 5e-5);
  for (size_t epoch = 0; epoch < 3; ++epoch) {
    CHECK(std::abs(resumed.at(epoch).loss - unbroken.at(epoch).loss) < 1e-5);
    CHECK(std::abs(*resumed.at(epoch).val_loss - *unbroken.at(epoch).val_loss) < 1e-5);
  }
}

TEST_CASE("GPU training learns, with a rate that changes between replays", "[gpu][smoke]") {
  need_gpu();
  const sg::Symbol scores = sg::fully_connected(sg::variable("data"), {.num_hidden = 3});
  Twins twins(sg::cross_entropy(scores, sg::variable("label")), options);
  const sg::TensorMap batch = largest_of_three(16);
  sg::Sgd sgd{};
  const auto train = [&](double rate, int steps) {
    sgd.learning_rate = rate;
    for (int step = 0; step < steps; ++step) sgd.step(twins.gpu, batch);
    return twins.gpu.forward(batch)[0].item();
  };
  const double untrained = twins.cpu.forward(batch)[0].item();
  CHECK(std::abs(train(0, 5) - untrained) < 1e-6);
  const double trained = train(2, 100);
  CHECK(trained < untrained / 5);
  CHECK(train(0, 5) == trained);
}

}  // namespace
}  // namespace testing

// Trains a small single-shot detector on generated shapes, scores it on new ones, and draws what it finds.

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <symgraph/symgraph.hpp>

#include "picture.hpp"
#include "precision.hpp"
#include "scenes.hpp"

namespace {

namespace sg = symgraph;
using example::Scenes;

constexpr int64_t default_steps = 1500;
constexpr int64_t batch_size = 32;
constexpr int64_t test_images = 500;
constexpr double first_learning_rate = 0.005;
/// The shapes, after the background.
constexpr int64_t classes = example::shape_count + 1;

struct Predictions {
  /// (1, anchors, 4)
  sg::Symbol anchors;
  /// (batch, classes, anchors)
  sg::Symbol scores;
  /// (batch, 4 * anchors)
  sg::Symbol offsets;
};

sg::Symbol block(const sg::Symbol& input, int64_t filters, int64_t stride, const std::string& name) {
  const auto x = sg::convolution(
      input, {.kernel = {3, 3}, .num_filter = filters, .stride = {stride, stride}, .pad = {1, 1}, .no_bias = true},
      name);
  return sg::relu(sg::batch_norm(x, {}, name + "_norm"));
}

/// What one feature map says about the anchors of its cells.
Predictions head(const sg::Symbol& features, const std::vector<double>& sizes, const std::string& name) {
  const std::vector<double> ratios{1, 1.5, 1 / 1.5};
  const int64_t per_cell = std::ssize(sizes) + std::ssize(ratios) - 1;
  const auto predict = [&](int64_t per_anchor, const std::string& what) {
    const auto x =
        sg::convolution(features, {.kernel = {3, 3}, .num_filter = per_cell * per_anchor, .pad = {1, 1}}, name + what);
    return sg::flatten(sg::transpose(x, {0, 2, 3, 1}));
  };
  return {sg::multibox_prior(features, {.sizes = sizes, .ratios = ratios}),
          sg::transpose(sg::reshape(predict(classes, "_scores"), {{0, -1, classes}}), {0, 2, 1}),
          predict(4, "_offsets")};
}

Predictions detector() {
  auto x = block(sg::variable("image"), 16, 2, "conv1");
  x = block(block(x, 32, 2, "conv2"), 32, 1, "conv3");
  x = block(block(x, 64, 2, "conv4"), 64, 1, "conv5");
  const Predictions fine = head(x, {0.22, 0.3}, "fine");
  const Predictions coarse = head(block(x, 64, 2, "conv6"), {0.4, 0.5}, "coarse");
  return {sg::concat({fine.anchors, coarse.anchors}, 1), sg::concat({fine.scores, coarse.scores}, 2),
          sg::concat({fine.offsets, coarse.offsets}, 1)};
}

/// Two loss layers: one for the classes of matched anchors and hard negatives, and one for the matched offsets.
sg::Symbol losses(const Predictions& predicted) {
  const auto target =
      sg::multibox_target(predicted.anchors, sg::variable("label"), predicted.scores, {.negative_mining_ratio = 3});
  const auto valid = sg::LossNormalization::valid;
  return sg::group(
      {sg::softmax_output({predicted.scores, target[2]},
                          {.use_ignore = true, .multi_output = true, .normalization = valid}),
       sg::make_loss(sg::smooth_l1(target[1] * (predicted.offsets - target[0])), {.normalization = valid})});
}

sg::TensorMap train(const Predictions& predicted, int64_t steps, std::mt19937& random) {
  const sg::ShapeMap inputs{{"image", {batch_size, 3, example::image_side, example::image_side}},
                            {"label", {batch_size, example::most_objects, 5}}};
  auto net = sg::bind(losses(predicted), {.inputs = inputs, .train = true});
  sg::initialize(net, sg::Xavier{.seed = 1});

  sg::Adam adam;
  sg::ProgressBar bar("training", steps);
  for (int64_t step = 0; step < steps; ++step) {
    const Scenes batch = example::generate_scenes(batch_size, random);
    adam.learning_rate = first_learning_rate * (1 - static_cast<double>(step) / static_cast<double>(steps));
    adam.step(net, {{"image", batch.images}, {"label", batch.labels}});
    bar.advance();
  }
  return net.parameters();
}

sg::Tensor detect(const Predictions& predicted, const sg::TensorMap& weights, const sg::Tensor& images) {
  const auto detections = sg::multibox_detection(sg::softmax(predicted.scores, {.axis = 1}), predicted.offsets,
                                                 predicted.anchors, {.nms_threshold = 0.45});
  auto net = sg::bind(detections, {.inputs = {{"image", images.shape()}}, .parameters = weights});
  return net.forward({{"image", images}})[0];
}

void demonstrate(const std::string& picture, int64_t steps) {
  std::mt19937 random(1);
  const Scenes test = example::generate_scenes(test_images, random);
  const Predictions predicted = detector();

  const auto start = std::chrono::steady_clock::now();
  const sg::TensorMap weights = train(predicted, steps, random);
  std::printf("Trained for %ld steps in %.1f s\n", steps,
              std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());

  const auto detections = example::list_detections(detect(predicted, weights, test.images));
  example::save_picture(test.images, detections, picture);
  std::printf("Saved %s\n", picture.c_str());

  double total = 0;
  for (int64_t shape = 0; shape < example::shape_count; ++shape) {
    const double precision = example::average_precision(detections, test.labels, shape);
    std::printf("  %-10s %.3f\n", example::shape_names.at(shape), precision);
    total += precision;
  }
  std::printf("Mean average precision on %ld new images: %.3f\n", test_images, total / example::shape_count);
}

}  // namespace

int main(int argc, char** argv) {
  const int64_t steps = argc == 3 ? std::strtoll(argv[2], nullptr, 10) : default_steps;
  if (argc < 2 || argc > 3 || argv[1][0] == '-' || steps < 1) {
    std::fprintf(stderr, "Usage: ssd PICTURE.png [STEPS]\nIt trains for %ld steps by default.\n", default_steps);
    return 2;
  }
  try {
    demonstrate(argv[1], steps);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}

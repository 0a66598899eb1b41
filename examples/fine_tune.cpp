// Cuts the head off an MXNet model, gives it a new one, and trains it on a folder of images.

#include <cstdio>
#include <symgraph/symgraph.hpp>

namespace {

namespace sg = symgraph;

constexpr const char* usage = R"(Usage: fine-tune GRAPH WEIGHTS LAYER IMAGES SIDE OUT [MEAN DEVIATION]
Trains a new head on the node LAYER, with the images of IMAGES/train/CLASS/ and IMAGES/test/CLASS/ scaled to SIDE x SIDE.
The model's input, "data", gets (pixel - MEAN) / DEVIATION. The result is OUT-symbol.json and OUT-0000.params.
)";

constexpr int64_t batch_size = 32;

/// Returns the trained weights. Those that `weights` lacks start at random.
sg::TensorMap train(const sg::Symbol& scores, const sg::TensorMap& weights, sg::Loader& loader, const sg::Shape& input,
                    int epochs, double learning_rate) {
  const sg::Symbol loss = sg::cross_entropy(scores, sg::variable("label"));
  auto net =
      sg::bind(loss, {.inputs = {{"data", input}, {"label", {batch_size}}}, .parameters = weights, .train = true});
  sg::initialize(net);
  sg::Adam adam{.learning_rate = learning_rate};
  for (int epoch = 0; epoch < epochs; ++epoch) {
    for (const sg::TensorMap& batch : loader) adam.step(net, batch);
  }
  return net.parameters();
}

double accuracy(sg::Predictor model, const sg::Dataset& images) {
  sg::Accuracy accuracy;
  for (const sg::TensorMap& batch : sg::Loader(images, {.batch_size = batch_size, .shuffle = false})) {
    accuracy.update(model.predict(batch.at("data"))[0], batch.at("label"));
  }
  return accuracy.value();
}

}  // namespace

int main(int argc, char** argv) try {
  if (argc != 7 && argc != 9) {
    std::fputs(usage, stderr);
    return 2;
  }
  const std::string images = argv[4];
  const int64_t side = std::stol(argv[5]);
  const std::string out = argv[6];

  const auto [training, classes] = sg::open_image_folder(
      images + "/train",
      {.height = side, .width = side, .crop = sg::ImageOptions::Crop::random_area, .min_area = 0.7, .flip = true});
  const sg::Dataset test =
      sg::open_image_folder(images + "/test", {.height = side, .width = side, .classes = classes}).dataset;
  sg::Loader loader(training, {.batch_size = batch_size});

  const sg::Predictor pretrained = sg::load_model(argv[1], argv[2]);
  sg::Symbol features = pretrained.graph().internals()[argv[3]];
  if (argc == 9) {
    features = features.substitute({{"data", (sg::variable("data") - std::stod(argv[7])) / std::stod(argv[8])}});
  }
  const auto with_head = [count = std::ssize(classes)](const sg::Symbol& body) {
    return sg::fully_connected(body, {.num_hidden = count}, "new_head");
  };
  const sg::Symbol scores = with_head(features);
  const sg::Shape input{batch_size, 3, side, side};

  // The head learns first, or its random start would send large gradients through the body.
  sg::TensorMap weights = train(with_head(sg::freeze(features, {"*"})), pretrained.weights(), loader, input, 5, 1e-2);
  std::printf("Test accuracy with a new head: %.3f\n", accuracy({scores, weights}, test));
  weights = train(scores, weights, loader, input, 5, 3e-4);
  std::printf("Test accuracy with all layers tuned: %.3f\n", accuracy({scores, weights}, test));

  sg::save(scores, out + "-symbol.json");
  sg::save_weights(scores, weights, out + "-0000.params");
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

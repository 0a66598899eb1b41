// Builds a small convolutional network, trains it on Fashion-MNIST, saves it, loads it again and tests it.

#include <chrono>
#include <cstdio>
#include <filesystem>
#include <symgraph/symgraph.hpp>

#include "dataset.hpp"

namespace {

namespace sg = symgraph;

constexpr int epochs = 4;
constexpr int64_t batch_size = 100;
constexpr double first_learning_rate = 0.002;

sg::Symbol block(const sg::Symbol& input, int64_t filters, const std::string& name) {
  auto x = sg::convolution(input, {.kernel = {3, 3}, .num_filter = filters, .pad = {1, 1}, .no_bias = true}, name);
  x = sg::relu(sg::batch_norm(x, {}, name + "_norm"));
  return sg::pooling(x, {.kernel = {2, 2}});
}

/// From images to a score for each class. Each layer creates its own weights, such as `conv1_weight`.
sg::Symbol classifier() {
  auto x = sg::variable("image") / 255;
  x = block(x, 16, "conv1");
  x = block(x, 32, "conv2");
  x = sg::fully_connected(x, {.num_hidden = 128, .no_bias = true}, "hidden");
  x = sg::relu(sg::batch_norm(x, {}, "hidden_norm"));
  return sg::fully_connected(x, {.num_hidden = example::class_count}, "scores");
}

sg::TensorMap train(const sg::Symbol& scores, const sg::Dataset& data) {
  const auto loss = sg::cross_entropy(scores, sg::variable("label"));
  auto net = sg::bind(loss, {.inputs = {{"image", {batch_size, 1, 28, 28}}, {"label", {batch_size}}}, .train = true});
  sg::initialize(net, sg::Xavier{.seed = 1});

  sg::Loader loader(data, {.batch_size = batch_size, .seed = 1});
  const auto steps = static_cast<int>(loader.batches_per_epoch());
  sg::Adam adam{.learning_rate = first_learning_rate};
  for (int epoch = 0; epoch < epochs; ++epoch) {
    double total_loss = 0;
    {
      sg::ProgressBar bar("epoch " + std::to_string(epoch + 1), steps);
      for (int step = 0; const sg::TensorMap& batch : loader) {
        adam.learning_rate = first_learning_rate * (1 - (epoch + 1.0 * step / steps) / epochs);
        total_loss += adam.step(net, batch)[0].item();
        bar.advance("loss " + std::to_string(total_loss / ++step));
      }
    }
    std::printf("epoch %d of %d: loss %.3f\n", epoch + 1, epochs, total_loss / steps);
  }
  return net.parameters();
}

double accuracy(sg::Predictor model, const sg::Dataset& data) {
  sg::Accuracy accuracy;
  for (const sg::TensorMap& batch : sg::Loader(data, {.batch_size = batch_size, .shuffle = false})) {
    accuracy.update(model.predict(batch.at("image"))[0], batch.at("label"));
  }
  return accuracy.value();
}

void demonstrate(const std::string& out_folder, const std::string& data_folder) {
  const bool real = !data_folder.empty();
  const sg::Dataset training =
      real ? example::load_fashion_mnist(data_folder, "train") : example::generate_stripes(2000, 1);
  const sg::Dataset test = real ? example::load_fashion_mnist(data_folder, "t10k") : example::generate_stripes(500, 2);
  std::printf("Training on %ld images of %s\n", training.size(), real ? "Fashion-MNIST" : "generated stripes");

  const sg::Symbol scores = classifier();
  const auto start = std::chrono::steady_clock::now();
  const sg::TensorMap weights = train(scores, training);
  std::printf("Trained in %.1f s\n", std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());

  const std::string graph_file = out_folder + "/fashion-symbol.json";
  const std::string weights_file = out_folder + "/fashion-0000.params";
  std::filesystem::create_directories(out_folder);
  sg::save(scores, graph_file);
  sg::save_weights(scores, weights, weights_file);
  std::printf("Saved %s and %s\n", graph_file.c_str(), weights_file.c_str());

  const double reloaded = accuracy(sg::load_model(graph_file, weights_file), test);
  std::printf("Test accuracy of the reloaded model: %.2f%%\n", 100 * reloaded);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2 && argc != 3) {
    std::fputs("Usage: fashion-mnist OUT_FOLDER [DATA_FOLDER]\nWithout data, it trains on generated images.\n", stderr);
    return 2;
  }
  try {
    demonstrate(argv[1], argc == 3 ? argv[2] : "");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}

#include "dataset.hpp"

#include <cmath>
#include <numbers>
#include <random>

namespace example {

namespace sg = symgraph;

sg::Dataset load_fashion_mnist(const std::string& folder, const std::string& part) {
  const sg::Tensor images = sg::load_tensor(folder + "/" + part + "-images-idx3-ubyte.gz");
  const sg::Tensor labels = sg::load_tensor(folder + "/" + part + "-labels-idx1-ubyte.gz");
  return sg::Dataset({{"image", images.reshape({labels.elements(), 1, image_side, image_side})}, {"label", labels}});
}

sg::Dataset generate_stripes(int64_t count, uint32_t seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<double> uniform;
  const sg::Tensor images = sg::Tensor::zeros({count, 1, image_side, image_side}, sg::DType::uint8);
  const sg::Tensor labels = sg::Tensor::zeros({count}, sg::DType::uint8);
  auto pixel = images.mutable_values<uint8_t>().begin();
  for (uint8_t& label : labels.mutable_values<uint8_t>()) {
    label = random() % class_count;
    const double angle = std::numbers::pi * label / class_count;
    const double phase = 2 * std::numbers::pi * uniform(random);
    for (int y = 0; y < image_side; ++y) {
      for (int x = 0; x < image_side; ++x) {
        const double wave = std::sin(x * std::cos(angle) + y * std::sin(angle) + phase);
        *pixel++ = static_cast<uint8_t>(50 * (1 + wave) + 155 * uniform(random));
      }
    }
  }
  return sg::Dataset({{"image", images}, {"label", labels}});
}

}  // namespace example

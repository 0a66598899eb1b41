// A plain training loop that one line spreads over the processes of mpirun. Any number of them learns the same weights.
//
//     mpirun -n 2 --bind-to none build/bin/data-parallel weights.npz

#include <cstdio>
#include <random>
#include <symgraph/parallel/mpi.hpp>
#include <symgraph/symgraph.hpp>

namespace {

namespace sg = symgraph;

/// Points of a square, and whether their coordinates have the same sign.
sg::Dataset quadrants(int64_t count) {
  std::mt19937 random(1);
  std::uniform_real_distribution<float> coordinate(-1, 1);
  std::vector<float> points;
  std::vector<float> labels;
  for (int64_t i = 0; i < count; ++i) {
    points.insert(points.end(), {coordinate(random), coordinate(random)});
    labels.push_back(points[2 * i] * points[2 * i + 1] > 0 ? 1 : 0);
  }
  return sg::Dataset({{"point", sg::Tensor::from({count, 2}, points)}, {"label", sg::Tensor::from({count}, labels)}});
}

void train(const std::string& out) {
  const auto hidden = sg::tanh(sg::fully_connected(sg::variable("point"), {.num_hidden = 16}, "hidden"));
  const auto loss = sg::cross_entropy(sg::fully_connected(hidden, {.num_hidden = 2}, "scores"), sg::variable("label"));
  auto net = sg::bind(loss, {.inputs = {{"point", {25, 2}}, {"label", {25}}}, .train = true, .threads = 1});
  sg::initialize(net);
  sg::Loader batches(quadrants(501), {.batch_size = 25});
  sg::Sgd sgd{.learning_rate = 0.1, .momentum = 0.9};

  const sg::DataParallel parallel(sg::mpi(), net, batches);

  for (int epoch = 0; epoch < 3; ++epoch) {
    for (const sg::TensorMap& batch : batches) sgd.step(net, batch);
  }
  if (sg::mpi().rank() == 0) sg::save_tensors(net.parameters(), out);
}

}  // namespace

int main(int argc, char** argv) {
  if (argc != 2) {
    std::fputs("Usage: data-parallel OUT.npz\n", stderr);
    return 2;
  }
  try {
    train(argv[1]);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 1;
  }
}

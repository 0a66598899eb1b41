// Fine-tunes an ONNX classifier on the arrays of an .npz file, and writes it back as ONNX.

#include <cstdio>
#include <symgraph/symgraph.hpp>

namespace sg = symgraph;

int main(int argc, char** argv) try {
  if (argc < 4) {
    std::fputs("Usage: fine-tune-onnx MODEL.onnx DATA.npz OUT.onnx [FROZEN-PATTERN]...\n", stderr);
    std::fputs("DATA has an array for each input of the model, and the classes as \"label\".\n", stderr);
    return 2;
  }
  const sg::Symbol model = sg::freeze(sg::load(argv[1]), {argv + 4, argv + argc});
  const sg::Symbol loss = sg::with_loss(model, sg::LossKind::cross_entropy);

  const sg::TensorMap data = sg::load_tensors(argv[2]);
  sg::Loader batches(sg::Dataset(data), {.batch_size = 32});
  sg::ShapeMap inputs;
  for (const auto& [name, array] : data) inputs[name] = array.slice(0, 1).shape();
  sg::Executor net = sg::bind(loss, {.inputs = inputs});

  const auto print = [](const sg::EpochReport& report) { std::puts(sg::to_string(report).c_str()); };
  sg::Adam adam{.learning_rate = 1e-3};
  sg::fit(net, batches, adam, {.epochs = 5, .after_epoch = print});

  sg::save_onnx_weights(argv[1], net.parameters(), argv[3]);
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

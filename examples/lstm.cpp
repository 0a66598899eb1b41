// Trains an LSTM on sequences of varying length, to recall the digit that followed a marker: 3 9 * 4 1 7 gives 4.

#include <algorithm>
#include <cstdio>
#include <random>
#include <symgraph/symgraph.hpp>

namespace {

namespace sg = symgraph;

constexpr int32_t digits = 10;
constexpr int32_t marker = digits;
constexpr int64_t batch_size = 32;
/// Each new shape costs a plan, so a batch's length is rounded up to a multiple of this.
constexpr int64_t length_step = 4;

using Sequence = std::vector<int32_t>;

/// Pads sequences to the longest among them. Time is the first axis.
sg::TensorMap pad(const std::vector<Sequence>& sequences) {
  const int64_t count = std::ssize(sequences);
  int64_t steps = 0;
  for (const Sequence& sequence : sequences) steps = std::max(steps, std::ssize(sequence));
  steps = (steps + length_step - 1) / length_step * length_step;

  std::vector<int32_t> tokens(steps * count);
  std::vector<int32_t> lengths;
  std::vector<int32_t> labels;
  for (int64_t i = 0; i < count; ++i) {
    const Sequence& sequence = sequences[i];
    for (size_t step = 0; step < sequence.size(); ++step) tokens[step * count + i] = sequence[step];
    lengths.push_back(static_cast<int32_t>(sequence.size()));
    labels.push_back(std::ranges::find(sequence, marker)[1]);
  }
  return {{"tokens", sg::Tensor::from({steps, count}, tokens)},
          {"length", sg::Tensor::from({count}, lengths)},
          {"label", sg::Tensor::from({count}, labels)}};
}

/// Samples that are made up as they are asked for, and so are new in each epoch.
sg::Dataset marked_digits(int64_t count, int shortest, int longest) {
  return {count, [=](std::span<const int64_t> samples, uint64_t seed) {
            std::vector<Sequence> sequences;
            for (const int64_t sample : samples) {
              std::mt19937_64 random(sg::sample_seed(seed, sample));
              Sequence& sequence = sequences.emplace_back(shortest + random() % (longest - shortest + 1));
              for (int32_t& token : sequence) token = static_cast<int32_t>(random() % digits);
              sequence[random() % (sequence.size() - 1)] = marker;
            }
            return pad(sequences);
          }};
}

sg::Symbol digit_scores() {
  auto x = sg::embedding(sg::variable("tokens"), {.input_dim = digits + 1, .output_dim = 16}, "embedding");
  x = sg::rnn(x, {.mode = sg::RnnMode::lstm, .state_size = 64}, "lstm");
  x = sg::sequence_last(x, sg::variable("length"));  // The padding comes later, so it has no say.
  return sg::fully_connected(x, {.num_hidden = digits}, "scores");
}

double accuracy(sg::Executor& net, const sg::Dataset& data) {
  sg::Accuracy accuracy;
  for (const sg::TensorMap& batch : sg::Loader(data, {.batch_size = 100, .seed = 1})) {
    accuracy.update(net.forward(batch, sg::Mode::inference)[1], batch.at("label"));
  }
  return accuracy.value();
}

}  // namespace

int main() {
  const sg::Symbol scores = digit_scores();
  const sg::Symbol loss = sg::cross_entropy(scores, sg::variable("label"));
  auto net =
      sg::bind(sg::group({loss, sg::stop_gradient(scores)}),
               {.inputs = {{"tokens", {length_step, batch_size}}, {"length", {batch_size}}, {"label", {batch_size}}},
                .train = true});
  sg::initialize(net);

  sg::Loader loader(marked_digits(4000, 2, 12), {.batch_size = batch_size});
  sg::Adam adam{.learning_rate = 0.01};
  for (int epoch = 1; epoch <= 5; ++epoch) {
    double total = 0;
    for (const sg::TensorMap& batch : loader) total += adam.step(net, batch)[0].item();
    std::printf("epoch %d: loss %.3f\n", epoch, total / static_cast<double>(loader.batches_per_epoch()));
  }
  std::printf("Accuracy on 2 to 12 tokens: %.3f\n", accuracy(net, marked_digits(500, 2, 12)));
  std::printf("Accuracy on 13 to 20 tokens, longer than any in training: %.3f\n",
              accuracy(net, marked_digits(500, 13, 20)));
}

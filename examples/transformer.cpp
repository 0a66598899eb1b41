// A small transformer language model, whose embedding is also its output layer. It reads lines such as `cafe>efac.`,
// and then has to complete new ones letter by letter.

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <random>
#include <symgraph/symgraph.hpp>

namespace {

namespace sg = symgraph;

constexpr std::string_view alphabet = " >.abcdefgh";
constexpr int64_t vocabulary = alphabet.size();
constexpr int64_t padding = 0;
constexpr int64_t longest_word = 5;
constexpr int64_t length = 2 * longest_word + 1;
constexpr int64_t batch_size = 32;
constexpr int64_t width = 48;
constexpr int64_t head_width = 12;

sg::Symbol dense(const sg::Symbol& x, int64_t outputs, const std::string& name) {
  return sg::fully_connected(x, {.num_hidden = outputs, .flatten = false}, name);
}

/// Each place of (batch, length, width) attends to itself and to those before it.
sg::Symbol attention(const sg::Symbol& x, const std::string& name) {
  const auto heads = [&](const std::string& role) {
    return sg::swap_axes(sg::reshape(dense(x, width, name + role), {.shape = {0, 0, -1, head_width}}), 1, 2);
  };
  const auto query = heads("_query");
  const auto scores = sg::batch_dot(query, heads("_key"), {.transpose_b = true}) / std::sqrt(head_width);
  const auto visible = sg::matrix_band_part(sg::ones({.shape = sg::Shape{length, length}}), {.num_upper = 0});
  const auto weights = sg::softmax(sg::broadcast_add(scores, sg::log(visible)));
  const auto mixed = sg::swap_axes(sg::batch_dot(weights, heads("_value")), 1, 2);
  return dense(sg::reshape(mixed, {.shape = {0, 0, -1}}), width, name + "_out");
}

/// From (batch, length) tokens to the logits of the token that follows each.
sg::Symbol language_model() {
  const auto table = sg::variable("token_table");
  auto x = sg::embedding({sg::variable("tokens"), table}, {.input_dim = vocabulary, .output_dim = width});
  x = sg::broadcast_add(x, sg::variable("position_table", {.shape = sg::Shape{length, width}}));
  for (const std::string name : {"block1", "block2"}) {
    x = x + attention(sg::layer_norm(x, {}, name + "_norm1"), name);
    const auto hidden = sg::gelu(dense(sg::layer_norm(x, {}, name + "_norm2"), 2 * width, name + "_up"));
    x = x + dense(hidden, width, name + "_down");
  }
  return sg::fully_connected({sg::layer_norm(x, {}, "last_norm"), table},
                             {.num_hidden = vocabulary, .no_bias = true, .flatten = false});
}

std::string random_line(std::mt19937& random) {
  std::string word(1 + random() % longest_word, ' ');
  for (char& letter : word) letter = static_cast<char>('a' + random() % 8);
  return word + '>' + std::string(word.rbegin(), word.rend()) + '.';
}

/// A padded row for each line, from its letter `first` on.
sg::Tensor encode(const std::vector<std::string>& lines, size_t first = 0) {
  std::vector<int32_t> tokens;
  for (std::string line : lines) {
    line.resize(first + length, alphabet[padding]);
    for (const char letter : line.substr(first)) tokens.push_back(static_cast<int32_t>(alphabet.find(letter)));
  }
  return sg::Tensor::from({std::ssize(lines), length}, tokens);
}

std::string complete(sg::Executor& model, std::string line) {
  while (line.back() != '.' && std::ssize(line) <= length) {
    const sg::Tensor logits = model.forward({{"tokens", encode({line})}})[0];
    const auto next = logits.values<float>().subspan((line.size() - 1) * vocabulary, vocabulary);
    line += alphabet[std::ranges::max_element(next) - next.begin()];
  }
  return line;
}

void demonstrate(int steps) {
  const auto loss = sg::cross_entropy(language_model(), sg::variable("label"), {.ignore_label = padding});
  auto net = sg::bind(loss, {.inputs = {{"tokens", {batch_size, length}}}, .train = true});
  sg::initialize(net, {"*_table"}, sg::Normal{.sigma = 0.1});
  sg::initialize(net);

  sg::AdamW adamw{.learning_rate = 0.005,
                  .tuning = {.schedule = sg::WarmUp{.steps = 30, .then = sg::CosineDecay{steps}},
                             .clip_norm = 1,
                             .parameters = {{.pattern = "*_bias", .decay = 0}, {.pattern = "*_norm*", .decay = 0}}}};
  std::mt19937 random(1);
  std::vector<std::string> lines(batch_size);
  for (int step = 1; step <= steps; ++step) {
    std::ranges::generate(lines, [&] { return random_line(random); });
    const double value = adamw.step(net, {{"tokens", encode(lines)}, {"label", encode(lines, 1)}})[0].item();
    if (step % 100 == 0) std::printf("step %d: perplexity %.2f\n", step, std::exp(value));
  }

  auto model =
      sg::bind(sg::inference_graph(loss), {.inputs = {{"tokens", {1, length}}}, .parameters = net.parameters()});
  int correct = 0;
  for (int i = 0; i < 100; ++i) {
    const std::string line = random_line(random);
    const std::string completed = complete(model, line.substr(0, line.find('>') + 1));
    if (i < 3) std::puts(completed.c_str());
    if (completed == line) ++correct;
  }
  std::printf("Lines completed correctly, of 100: %d\n", correct);
}

}  // namespace

int main(int argc, char** argv) {
  try {
    demonstrate(argc > 1 ? std::stoi(argv[1]) : 1000);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\nUsage: transformer [STEPS]\n", error.what());
    return 1;
  }
}

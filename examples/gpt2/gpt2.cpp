// GPT-2 from its published weights: generating text with a cache, and fine-tuning with LoRA.

#include <algorithm>
#include <cstdio>
#include <fstream>
#include <locale>
#include <numeric>
#include <random>
#include <sstream>

#include "model.hpp"
#include "tokenizer.hpp"

namespace gpt2 {
namespace {

constexpr const char* usage = R"(Usage: gpt2 FOLDER generate PROMPT COUNT [ADAPTER.safetensors]
       gpt2 FOLDER tune TEXT-FILE STEPS ADAPTER.safetensors
FOLDER has config.json, vocab.json, merges.txt and model.safetensors, as distilgpt2 and gpt2 are published.
generate takes the likeliest token COUNT times. The text goes to standard output, and the tokens' numbers to standard error.
)";

constexpr int64_t adapter_rank = 8;

sg::Tensor counting(int64_t first, int64_t count) {
  std::vector<int64_t> numbers(count);
  std::iota(numbers.begin(), numbers.end(), first);
  return sg::Tensor::from({count}, numbers);
}

void generate(const std::string& folder, const std::string& prompt, int64_t count, const std::string& adapter) {
  Config config = read_config(folder);
  sg::TensorMap weights = read_weights(folder);
  if (!adapter.empty()) {
    config.rank = adapter_rank;
    weights.merge(sg::load_tensors(adapter));
  }
  const Tokenizer tokenizer(folder);
  std::vector<int64_t> unseen = tokenizer.encode(prompt);
  if (unseen.empty() || std::ssize(unseen) + count > config.context + 1)
    throw sg::Error("the prompt must have a token, and with the new ones " + std::to_string(config.context + 1) +
                    " at most");

  // The prompt takes one plan, and all later tokens another.
  sg::Predictor model(decoder(config), weights);
  std::fputs(prompt.c_str(), stdout);
  std::string numbers;
  for (int64_t seen = 0; count > 0; --count) {
    const int64_t length = std::ssize(unseen);
    const sg::Tensor logits =
        model.predict({{"tokens", sg::Tensor::from({1, length}, unseen)}, {"positions", counting(seen, length)}})[0];
    const std::vector<float> scores = logits.to_vector<float>();
    seen += length;
    unseen = {std::ranges::max_element(scores) - scores.begin()};
    std::fputs(tokenizer.decode(unseen[0]).c_str(), stdout);
    std::fflush(stdout);
    numbers += ' ' + std::to_string(unseen[0]);
  }
  std::puts("");
  std::fflush(stdout);
  std::fprintf(stderr, "tokens:%s\n", numbers.c_str());
}

void tune(const std::string& folder, const std::string& text_file, int64_t steps, const std::string& adapter) {
  Config config = read_config(folder);
  config.rank = adapter_rank;
  std::ostringstream text;
  if (!(text << std::ifstream(text_file).rdbuf())) throw sg::Error("cannot read any text from " + text_file);
  const std::vector<int64_t> all = Tokenizer(folder).encode(text.str());
  const int64_t length = std::min<int64_t>({128, config.context, std::ssize(all) - 1});
  if (length < 1) throw sg::Error(text_file + " has too few tokens to learn from");

  const sg::Symbol loss = sg::cross_entropy(language_model(config), sg::variable("next"));
  sg::BindOptions options{.inputs = {{"tokens", {1, length}}, {"positions", {length}}},
                          .parameters = read_weights(folder)};
  for (const std::string& name : loss.list_arguments()) {
    if (name.find("lora_") != std::string::npos) options.gradients[name] = sg::GradientRequest::write;
  }
  sg::Executor net = sg::bind(loss, options);
  sg::initialize(net);

  sg::AdamW adam{.learning_rate = 3e-3, .tuning = {.clip_norm = 1}};
  const sg::Tensor tokens = sg::Tensor::from({std::ssize(all)}, all);
  std::mt19937_64 random;
  for (int64_t step = 1; step <= steps; ++step) {
    const int64_t first = std::uniform_int_distribution<int64_t>(0, std::ssize(all) - 1 - length)(random);
    const auto from = [&](int64_t begin) { return tokens.slice(begin, begin + length).reshape({1, length}); };
    const double value =
        adam.step(net, {{"tokens", from(first)}, {"next", from(first + 1)}, {"positions", counting(0, length)}})[0]
            .item();
    if (step == 1 || step % 10 == 0) std::printf("step %s: loss %.3f\n", std::to_string(step).c_str(), value);
  }
  sg::TensorMap learned;
  for (const auto& [name, request] : options.gradients) learned[name] = net.parameters().at(name);
  sg::save_tensors(learned, adapter);
}

}  // namespace
}  // namespace gpt2

int main(int argc, char** argv) try {
  std::locale::global(std::locale("C.UTF-8"));
  const std::string command = argc > 2 ? argv[2] : "";
  if (command == "generate" && (argc == 5 || argc == 6)) {
    gpt2::generate(argv[1], argv[3], std::stol(argv[4]), argc == 6 ? argv[5] : "");
  } else if (command == "tune" && argc == 6) {
    gpt2::tune(argv[1], argv[3], std::stol(argv[4]), argv[5]);
  } else {
    std::fputs(gpt2::usage, stderr);
    return 2;
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "error: %s\n", error.what());
  return 1;
}

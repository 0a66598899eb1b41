#include "tests/support/check.hpp"
#include "tests/support/program.hpp"

namespace testing {
namespace {

TEST_CASE("GPT-2 learns a text with LoRA, and recites it through its cache", "[examples]") {
  const sg::testing::TemporaryFolder folder;
  sg::write_file(folder / "config.json", R"({"model_type": "gpt2", "n_layer": 1, "n_head": 2, "n_embd": 32,
      "n_positions": 16, "vocab_size": 6, "layer_norm_epsilon": 1e-5})");
  sg::write_file(folder / "vocab.json", R"({"a": 0, "b": 1, "c": 2, "\u0120": 3, "\u0120a": 4, "\u0120ab": 5})");
  sg::write_file(folder / "merges.txt", "#version: 0.2\n\u0120 a\n\u0120a b\n");
  sg::write_file(folder / "text", "c abc a cb ab");
  sg::TensorMap weights;
  const auto add = [&](const std::string& layer, const sg::Shape& shape, double low, double high) {
    weights["transformer." + layer + ".weight"] = random(shape, low, high, sg::DType::float32);
    weights["transformer." + layer + ".bias"] = sg::Tensor::zeros({shape.back()});
  };
  add("wte", {6, 32}, -0.5, 0.5);
  add("wpe", {16, 32}, -0.5, 0.5);
  for (const char* layer : {"h.0.ln_1", "h.0.ln_2", "ln_f"}) add(layer, {32}, 0.9, 1.1);
  add("h.0.attn.c_attn", {32, 96}, -0.1, 0.1);
  add("h.0.attn.c_proj", {32, 32}, -0.3, 0.3);
  add("h.0.mlp.c_fc", {32, 128}, -0.1, 0.1);
  add("h.0.mlp.c_proj", {128, 32}, -0.1, 0.1);
  sg::save_tensors(weights, folder / "model.safetensors");

  const sg::testing::ProgramResult tuned = run_program(folder, "gpt2 . tune text 300 lora.safetensors");
  CAPTURE(tuned.out, tuned.err);
  REQUIRE(tuned.status == 0);
  const sg::testing::ProgramResult recited = run_program(folder, "gpt2 . generate 'c ab' 6 lora.safetensors");
  CHECK(recited.out == "c abc a cb ab\n");
  CHECK(recited.err == "tokens: 2 4 3 2 1 5\n");
  CHECK_CONTAINS(run_program(folder, "gpt2 . generate c 17").err, "17 at most");
}

}  // namespace
}  // namespace testing

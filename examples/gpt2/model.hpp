#pragma once

#include <string>
#include <symgraph/symgraph.hpp>

namespace gpt2 {

namespace sg = symgraph;

struct Config {
  int64_t layers = 0;
  int64_t heads = 0;
  int64_t width = 0;
  int64_t context = 0;
  int64_t vocabulary = 0;
  double epsilon = 0;
  /// Of the LoRA adapters on attention; 0 for none.
  int64_t rank = 0;
};

/// From a folder's config.json.
Config read_config(const std::string& folder);
/// From its safetensors file or shards, without `transformer.` before their names.
sg::TensorMap read_weights(const std::string& folder);

/// From `tokens` of (batch, length) and their `positions` to the logits of the token after each.
sg::Symbol language_model(const Config& config);
/// The same for one sequence, whose earlier tokens the executor remembers. It gives the last token's logits alone.
sg::Symbol decoder(const Config& config);

}  // namespace gpt2

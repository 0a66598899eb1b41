#include "model.hpp"

#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>

namespace gpt2 {
namespace {

using sg::Scope;
using sg::Symbol;

/// The scopes spell the names of the published weights.
class Network {
 public:
  Network(const Config& config, bool caches) : config_(config), caches_(caches) {}

  Symbol features() const {
    Symbol x = sg::broadcast_add(look_up(sg::variable("tokens"), "wte", config_.vocabulary),
                                 look_up(positions_, "wpe", config_.context));
    for (int64_t layer = 0; layer < config_.layers; ++layer) {
      const Scope block = root_ / "h" / layer;
      x = x + attend(normalize(x, block / "ln_1"), block / "attn");
      const Symbol hidden = sg::gelu_tanh(dense(normalize(x, block / "ln_2"), block / "mlp" / "c_fc"));
      x = x + dense(hidden, block / "mlp" / "c_proj");
    }
    return x;
  }

  Symbol logits(const Symbol& features) const {
    return sg::fully_connected({normalize(features, root_ / "ln_f"), (root_ / "wte").variable("weight")},
                               {.num_hidden = config_.vocabulary, .no_bias = true, .flatten = false}, "logits");
  }

 private:
  Symbol look_up(const Symbol& indices, const char* table, int64_t rows) const {
    return sg::embedding(indices, {.input_dim = rows, .output_dim = config_.width, .mode = sg::IndexMode::raise},
                         root_ / table);
  }

  Symbol normalize(const Symbol& x, const Scope& scope) const {
    return sg::layer_norm(x, {.eps = config_.epsilon}, scope);
  }

  static Symbol dense(const Symbol& x, const Scope& scope) {
    return sg::broadcast_add(sg::matmul(x, scope.variable("weight"), scope), scope.variable("bias"));
  }

  /// The second factor starts at 0, so the model starts as it was.
  Symbol adapter(const Symbol& x, const Scope& scope) const {
    const Symbol down = scope.variable("lora_down", {.shape = sg::Shape{config_.width, config_.rank}});
    const Symbol up = scope.variable("lora_up", {.shape = sg::Shape{config_.rank, 3 * config_.width}});
    return sg::matmul(sg::matmul(x, down), up.with_attribute("init", "zeros"));
  }

  Symbol attend(const Symbol& x, const Scope& scope) const {
    Symbol projected = dense(x, scope / "c_attn");
    if (config_.rank > 0) projected = projected + adapter(x, scope / "c_attn");
    const Symbol heads = sg::swap_axes(sg::reshape(projected, {{0, 0, 3 * config_.heads, -1}}), 1, 2);
    const Symbol parts = sg::split(heads, {.num_outputs = 3, .axis = 1});
    sg::AttentionInputs inputs{parts[0], parts[1], parts[2]};
    if (caches_) {
      inputs.position = sg::slice_axis(positions_, {.axis = 0, .begin = 0, .end = 1});
      const sg::Variable room{.shape = sg::Shape{1, config_.heads, config_.context, config_.width / config_.heads}};
      inputs.key = sg::write_state(sg::state(scope / "keys", room), inputs.key, inputs.position, 2);
      inputs.value = sg::write_state(sg::state(scope / "values", room), inputs.value, inputs.position, 2);
    }
    const Symbol mixed = sg::attention(inputs, {.causal = true}, scope);
    return dense(sg::reshape(sg::swap_axes(mixed, 1, 2), {{0, 0, -1}}), scope / "c_proj");
  }

  Config config_;
  bool caches_;
  Scope root_;
  Symbol positions_ = sg::variable("positions");
};

}  // namespace

Config read_config(const std::string& folder) {
  std::ifstream file(folder + "/config.json");
  if (!file) throw sg::Error("cannot read " + folder + "/config.json");
  const nlohmann::json json = nlohmann::json::parse(file);
  if (json.value("model_type", "") != "gpt2" || json.value("activation_function", "gelu_new") != "gelu_new")
    throw sg::Error(folder + " holds another kind of model than GPT-2");
  return {json.at("n_layer"),     json.at("n_head"),     json.at("n_embd"),
          json.at("n_positions"), json.at("vocab_size"), json.at("layer_norm_epsilon")};
}

sg::TensorMap read_weights(const std::string& folder) {
  constexpr std::string_view prefix = "transformer.";
  const std::string whole = folder + "/model.safetensors";
  const std::string index = whole + ".index.json";
  sg::TensorMap weights;
  for (const auto& [name, tensor] : sg::load_tensors(std::filesystem::exists(index) ? index : whole, {.map = true}))
    weights[name.substr(name.starts_with(prefix) ? prefix.size() : 0)] = tensor;
  return weights;
}

Symbol language_model(const Config& config) {
  const Network network(config, false);
  return network.logits(network.features());
}

Symbol decoder(const Config& config) {
  const Network network(config, true);
  return network.logits(sg::slice_axis(network.features(), {.axis = 1, .begin = -1}));
}

}  // namespace gpt2

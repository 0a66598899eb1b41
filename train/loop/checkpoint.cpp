#include "symgraph/train/checkpoint.hpp"

#include <filesystem>
#include <utility>

#include "symgraph/executor/runtime/model.hpp"
#include "symgraph/io/arrays/npz.hpp"
#include "symgraph/io/files/file.hpp"
#include "symgraph/io/tensor_file.hpp"
#include "symgraph/train/distributed/collectives.hpp"
#include "symgraph/train/loop/run_identity.hpp"

namespace symgraph {
namespace {

constexpr int64_t format_version = 1;

/// Weights keep their own names, so that the file also serves as a weights file. All else is under this.
std::string key(std::string_view name) { return fmt::format("__checkpoint__/{}", name); }
std::string part_key(std::string_view part, std::string_view name = {}) {
  return key(fmt::format("parts/{}/{}", part, name));
}

Tensor store_number(int64_t number) { return Tensor::from<int64_t>({}, {number}); }
Tensor store_text(std::string_view text) {
  return Tensor::from({std::ssize(text)}, std::vector<uint8_t>(text.begin(), text.end()));
}

const Tensor& entry(const TensorMap& file, const std::string& name) {
  const auto found = file.find(name);
  require(found != file.end(), "\"{}\" is missing", name);
  return found->second;
}

int64_t number_at(const TensorMap& file, const std::string& name) {
  const Tensor& number = entry(file, name);
  require(number.type() == TensorType{{}, DType::int64}, "\"{}\" is {}, not an int64 scalar", name, number.type());
  return number.values<int64_t>()[0];
}

int64_t count_at(const TensorMap& file, const std::string& name) {
  const int64_t value = number_at(file, name);
  // Training counts on from it.
  require(0 <= value && value < int64_t{1} << 53, "\"{}\" cannot be {}", name, value);
  return value;
}

/// The entries whose names start with `prefix`, without it.
TensorMap entries_under(const TensorMap& file, const std::string& prefix) {
  TensorMap found;
  for (auto item = file.lower_bound(prefix); item != file.end() && item->first.starts_with(prefix); ++item) {
    found.emplace(item->first.substr(prefix.size()), item->second);
  }
  return found;
}

void add_entries(TensorMap& file, const std::string& part, const TensorMap& tensors) {
  for (const auto& [name, tensor] : tensors) {
    require(tensor.defined(), "cannot save \"{}\" of \"{}\": it is undefined", name, part);
    file[part_key(part, name)] = tensor;
  }
}

/// How far the tracked parts have come: all their state but the weights.
struct Progress {
  const std::map<std::string, Executor*>& nets;
  const std::map<std::string, AnyOptimizer>& optimizers;
  const std::map<std::string, Loader*>& loaders;

  TensorMap entries() const {
    TensorMap file;
    for (const auto& [part, net] : nets) {
      add_entries(file, part, {{"steps", store_number(net->training_steps())}});
      if (inference_steps(*net) > 0)
        add_entries(file, part, {{"inference steps", store_number(inference_steps(*net))}});
      if (net->seed() != net->options().seed)
        add_entries(file, part, {{"seed", store_number(static_cast<int64_t>(net->seed()))}});
    }
    for (const auto& [part, optimizer] : optimizers) add_entries(file, part, optimizer.state().tensors());
    for (const auto& [part, batches] : loaders) {
      const DataPosition position = batches->position();
      add_entries(file, part, {{"epoch", store_number(position.epoch)}, {"batch", store_number(position.batch)}});
    }
    return file;
  }

  void set(const TensorMap& file) const {
    for (const auto& [part, optimizer] : optimizers) {
      within("optimiser", part,
             [&, &state = optimizer.state(), prefix = part_key(part)] { state.restore(entries_under(file, prefix)); });
    }
    for (const auto& [part, batches] : loaders) {
      batches->seek({count_at(file, part_key(part, "epoch")), count_at(file, part_key(part, "batch"))});
    }
    for (const auto& [part, net] : nets) {
      const std::string reseeded = part_key(part, "seed");
      const uint64_t seed = file.contains(reseeded) ? number_at(file, reseeded) : net->options().seed;
      if (seed != net->seed()) net->reseed(seed);
      net->set_training_steps(count_at(file, part_key(part, "steps")));
      const std::string predicted = part_key(part, "inference steps");
      inference_steps(*net) = file.contains(predicted) ? count_at(file, predicted) : 0;
    }
  }
};

void write_in_place(const TensorMap& saved, const TensorMap& values) {
  for (const auto& [name, value] : values) {
    const auto found = saved.find(name);
    if (found == saved.end() || !value.defined() || value.type() != found->second.type()) continue;
    try {
      value.copy_from(found->second);
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): memory that was lent as const is replaced instead.
    }
  }
}

/// Makes `values` equal to `saved`, and keeps the tensors that are already. One that shares its memory with a weight or
/// with another entry may have been written again.
void keep_equal(TensorMap saved, TensorMap& values) {
  for (auto& [name, value] : saved) {
    const auto old = values.find(name);
    if (old == values.end() || !old->second.defined() || old->second.type() != value.type()) continue;
    if (bytes_of(old->second.to(cpu())) == bytes_of(value)) value = old->second;
  }
  values = std::move(saved);
}

TensorMap read_verified(std::string_view bytes) {
  TensorMap file = tensors_from_bytes(bytes, {.keep_prefixes = true, .keep_dtypes = true});
  require(file.contains(key("version")), "it holds arrays, but is not a checkpoint");
  const int64_t version = number_at(file, key("version"));
  require(version == format_version, "its format has version {}, and this symgraph reads version {}", version,
          format_version);
  const std::string saved(bytes_of(entry(file, key("checksum"))));
  file.erase(key("checksum"));
  require(checksum(file) == saved, "it is damaged: the checksum is wrong");
  return file;
}

/// Any other trouble with the path is for reading to report.
bool is_absent(const std::string& path) {
  std::error_code error;
  return !std::filesystem::exists(path, error) && !error;
}

}  // namespace

Checkpoint::Checkpoint(std::string path, Communicator* ranks) : path_(std::move(path)), ranks_(&or_alone(ranks)) {
  require(!path_.empty(), "the checkpoint's path is empty");
}

void Checkpoint::add_part(const std::string& name, const std::string& kind, const Attributes& identity) {
  require(!name.empty() && name.find('/') == std::string::npos,
          "the name of a checkpoint's part must not be empty or have a slash, and \"{}\" does", name);
  pin(fmt::format("part \"{}\"", name), kind);
  for (const auto& [property, value] : identity) pin(fmt::format("{} of \"{}\"", property, name), value);
}

void Checkpoint::track(const std::string& name, Executor& net) {
  Attributes identity = identify(net);
  identity["seed"] = fmt::to_string(net.options().seed);
  add_part(name, "an executor", identity);
  nets_.emplace(name, &net);
}

void Checkpoint::track(const std::string& name, AnyOptimizer optimizer) {
  add_part(name, "an optimiser", {});
  optimizers_.emplace(name, optimizer);
}

void Checkpoint::track(const std::string& name, Loader& batches) {
  add_part(name, "a loader", identify(batches));
  loaders_.emplace(name, &batches);
}

void Checkpoint::track(const std::string& name, TensorMap& values) {
  add_part(name, "values", {});
  values_.emplace(name, &values);
}

void Checkpoint::pin(const std::string& setting, std::string value) {
  require(settings_.emplace(setting, std::move(value)).second, "the checkpoint already has {}", setting);
}

TensorMap Checkpoint::weights() const {
  TensorMap weights;
  for (const auto& [part, net] : nets_) {
    for (const auto& [name, parameter] : net->parameters()) {
      const Tensor& first = weights.emplace(name, parameter).first->second;
      if (first.data() != parameter.data()) weights.emplace(part_key(part, "weights/" + name), parameter);
    }
  }
  return weights;
}

void Checkpoint::save() const {
  if (ranks_->rank() != 0) return;
  TensorMap file = weights();
  file.merge(Progress{nets_, optimizers_, loaders_}.entries());
  for (const auto& [part, values] : values_) add_entries(file, part, *values);
  for (const auto& [setting, value] : settings_) file[key("settings/" + setting)] = store_text(value);
  file[key("version")] = store_number(format_version);
  const std::string sum = checksum(file);
  file[key("checksum")] = store_text(sum);

  prepare_folder_of(path_);
  OutputFile output(path_);
  write_npz(output, file);
  output.commit();
}

bool Checkpoint::restore() {
  const bool reads = ranks_->rank() == 0;
  if (any_rank(*ranks_, reads && is_absent(path_))) return false;
  std::optional<FileContents> contents;
  const std::string_view bytes = reads ? contents.emplace(path_).bytes() : "";
  within("cannot resume from", path_, [&] {
    restore_from(ranks_->ranks() == 1 ? read_verified(bytes) : read_verified(from_first_rank(*ranks_, bytes)));
  });
  return true;
}

void Checkpoint::restore_from(const TensorMap& file) {
  Attributes saved;
  for (const auto& [setting, text] : entries_under(file, key("settings/"))) saved[setting] = bytes_of(text);
  require_same(settings_, saved, "the checkpoint");
  const TensorMap parameters = weights();
  for (const auto& [name, parameter] : parameters) {
    const TensorType& type = entry(file, name).type();
    require(type == parameter.type(), "\"{}\" is {} in it, but {} here", name, type, parameter.type());
  }

  const Progress progress{nets_, optimizers_, loaders_};
  const TensorMap before = progress.entries();
  try {
    progress.set(file);
  } catch (const Error&) {
    // The caller may well go on afresh.
    progress.set(before);
    throw;
  }
  for (const auto& [part, values] : values_) write_in_place(entries_under(file, part_key(part)), *values);
  for (const auto& [name, parameter] : parameters) parameter.copy_from(file.at(name));
  for (const auto& [part, values] : values_) keep_equal(entries_under(file, part_key(part)), *values);
}

}  // namespace symgraph

#include "symgraph/io/tensor_file.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "symgraph/io/arrays/idx.hpp"
#include "symgraph/io/arrays/npy.hpp"
#include "symgraph/io/arrays/npz.hpp"
#include "symgraph/io/arrays/params.hpp"
#include "symgraph/io/arrays/safetensors.hpp"
#include "symgraph/io/files/file.hpp"
#include "symgraph/io/files/gzip.hpp"
#include "symgraph/io/files/zip.hpp"
#include "symgraph/io/onnx/document.hpp"

namespace symgraph {
namespace {

constexpr std::string_view argument_prefix = "arg:";
constexpr std::string_view auxiliary_prefix = "aux:";

/// Says what the file is instead, if it is one of the usual mistakes.
[[noreturn]] void refuse(std::string_view bytes) {
  require(!bytes.empty(), "it is empty");
  constexpr std::string_view space_and_byte_order_mark = " \t\r\n\xEF\xBB\xBF";
  const std::string_view text =
      bytes.substr(std::min(bytes.find_first_not_of(space_and_byte_order_mark), bytes.size()));
  require(!text.starts_with("version https://git-lfs"),
          "this is a Git LFS pointer, not the file itself; fetch that with `git lfs pull`");
  require(!text.starts_with('<'),
          "this is an HTML page, not arrays; download the raw file, not the page that shows it");
  require(!text.starts_with('{'), "this is JSON, not arrays; were the graph and the weights swapped?");
  fail("this is not a .params, npz, npy, safetensors or IDX file, nor an ONNX model");
}

NamedTensors read_uncompressed(std::string_view bytes, const std::string& path, Allowance& allowance,
                               const std::shared_ptr<void>& mapping) {
  // First, because its leading length can equal another format's magic number.
  if (is_safetensors(bytes)) return read_safetensors(bytes, mapping);
  if (is_params(bytes)) return read_params(bytes, allowance);
  if (is_zip(bytes)) return read_npz(bytes, allowance);
  if (is_npy(bytes)) return {{default_array_name(0), read_npy(bytes)}};
  if (is_idx(bytes)) return {{default_array_name(0), read_idx(bytes)}};
  if (!onnx::is_model(bytes)) refuse(bytes);
  NamedTensors initializers;
  const onnx::Document document(bytes, path);
  for (const onnx::StoredTensor& stored : document.model().graph.initializers) {
    require(stored.value.defined(), "symgraph lacks the dtype of \"{}\"", stored.name);
    initializers.push_back({stored.name, stored.value});
  }
  return initializers;
}

std::string without_prefix(const std::string& name) {
  for (const std::string_view prefix : {argument_prefix, auxiliary_prefix}) {
    if (name.starts_with(prefix)) return name.substr(prefix.size());
  }
  return name;
}

Tensor with_common_dtype(const Tensor& tensor) {
  const DType dtype = tensor.dtype();
  if (dtype == DType::uint64) {
    for (const uint64_t value : tensor.values<uint64_t>())
      require(value <= INT64_MAX, "the uint64 value {} does not fit in int64", value);
  }
  if (dtype == DType::int16 || dtype == DType::uint16) return tensor.to(DType::int32);
  return dtype == DType::uint32 || dtype == DType::uint64 ? tensor.to(DType::int64) : tensor;
}

void write_npy(OutputFile& file, const TensorMap& tensors) {
  require(tensors.size() == 1, "an .npy file holds one array, not {}; use .npz", tensors.size());
  const Tensor tensor = tensors.begin()->second.to(cpu());
  file.write(npy_header(tensor.type()));
  file.write(bytes_of(tensor));
}

using Writer = void (*)(OutputFile&, const TensorMap&);

Writer writer_for(const std::string& path) {
  const std::string extension = extension_of(path);
  if (extension == ".params") return write_params;
  if (extension == ".npz") return write_npz;
  if (extension == ".safetensors") return write_safetensors;
  if (extension == ".npy") return write_npy;
  fail("cannot tell which format to write to \"{}\": end the name with .params, .npz, .safetensors or .npy", path);
}

/// `path` is empty unless the bytes are a file's.
TensorMap read_tensors(std::string_view bytes, const std::string& path, const TensorFileOptions& options,
                       const std::shared_ptr<void>& mapping = {}) {
  const bool compressed = is_gzip(bytes) && !is_safetensors(bytes);
  Allowance allowance(bytes.size());
  const Tensor unpacked = compressed ? gunzip(bytes) : Tensor();
  TensorMap tensors;
  for (NamedTensor& array :
       read_uncompressed(compressed ? bytes_of(unpacked) : bytes, path, allowance, compressed ? nullptr : mapping)) {
    const std::string name = options.keep_prefixes ? array.name : without_prefix(array.name);
    if (!options.keep_dtypes) array.tensor = with_common_dtype(array.tensor);
    require(tensors.emplace(name, std::move(array.tensor)).second, "two arrays are called \"{}\"", name);
  }
  return tensors;
}

TensorMap read_shards(const Shards& shards, const std::string& index_path, const TensorFileOptions& options) {
  TensorMap tensors;
  for (const auto& [name, arrays] : shards) {
    const std::string path = std::filesystem::path(index_path).replace_filename(name);
    const auto file = std::make_shared<FileContents>(path, options.map);
    TensorMap shard = within("its shard", name,
                             [&] { return read_tensors(file->bytes(), path, options, options.map ? file : nullptr); });
    for (const std::string& array : arrays) {
      auto found = shard.extract(options.keep_prefixes ? array : without_prefix(array));
      require(!found.empty(), "its shard \"{}\" lacks \"{}\"", name, array);
      tensors.insert(std::move(found));
    }
  }
  return tensors;
}

}  // namespace

TensorMap tensors_from_bytes(std::string_view bytes, const TensorFileOptions& options) {
  return read_tensors(bytes, {}, options);
}

TensorMap load_tensors(const std::string& path, const TensorFileOptions& options) {
  const auto file = std::make_shared<FileContents>(path, options.map);
  return within("cannot read", path, [&] {
    const std::optional<Shards> shards = is_safetensors(file->bytes()) ? std::nullopt : read_shard_index(file->bytes());
    return shards ? read_shards(*shards, path, options)
                  : read_tensors(file->bytes(), path, options, options.map ? file : nullptr);
  });
}

Tensor load_tensor(const std::string& path) {
  const TensorMap tensors = load_tensors(path);
  require(tensors.size() == 1, "\"{}\" holds {} arrays, not one", path, tensors.size());
  return tensors.begin()->second;
}

void save_tensors(const TensorMap& tensors, const std::string& path, const std::string& format) {
  const Writer write = writer_for(format.empty() ? path : format);
  for (const auto& [name, tensor] : tensors) require(tensor.defined(), "cannot save \"{}\": it is undefined", name);
  OutputFile file(path);
  write(file, tensors);
  file.commit();
}

void save_weights(const Symbol& graph, const TensorMap& tensors, const std::string& path) {
  const bool prefixed = writer_for(path) == write_params;
  TensorMap weights;
  const auto collect = [&](const std::vector<std::string>& names, std::string_view prefix) {
    for (const std::string& name : names) {
      const auto found = tensors.find(name);
      if (found != tensors.end()) weights.emplace(prefixed ? std::string(prefix) + name : name, found->second);
    }
  };
  collect(graph.list_arguments(), argument_prefix);
  collect(graph.list_auxiliary_states(), auxiliary_prefix);
  require(!weights.empty() || tensors.empty(), "none of the {} tensors is a variable of the graph", tensors.size());
  save_tensors(weights, path);
}

}  // namespace symgraph

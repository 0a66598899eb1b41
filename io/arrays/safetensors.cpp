#include "symgraph/io/arrays/safetensors.hpp"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <set>

#include "symgraph/engine/tensor/memory.hpp"
#include "symgraph/graph/mxnet/json_limits.hpp"

namespace symgraph {
namespace {

using Json = nlohmann::json;
using Kind = StoredType::Kind;

constexpr std::string_view metadata_key = "__metadata__";

struct TypeName {
  std::string_view name;
  StoredType type;
};
constexpr std::array<TypeName, 13> type_names{{{"F16", {Kind::floating, 2}},
                                               {"BF16", {Kind::bfloat, 2}},
                                               {"F32", {Kind::floating, 4}},
                                               {"F64", {Kind::floating, 8}},
                                               {"I8", {Kind::integer, 1}},
                                               {"I16", {Kind::integer, 2}},
                                               {"I32", {Kind::integer, 4}},
                                               {"I64", {Kind::integer, 8}},
                                               {"U8", {Kind::natural, 1}},
                                               {"U16", {Kind::natural, 2}},
                                               {"U32", {Kind::natural, 4}},
                                               {"U64", {Kind::natural, 8}},
                                               {"BOOL", {Kind::boolean, 1}}}};

StoredType read_type(const Json& entry) {
  require(entry.contains("dtype") && entry["dtype"].is_string(), "its dtype is missing");
  const auto& name = entry["dtype"].get_ref<const std::string&>();
  const auto* found = std::ranges::find(type_names, name, &TypeName::name);
  require(found != type_names.end(), "the dtype {} is not supported", name);
  return found->type;
}

std::vector<int64_t> read_sizes(const Json& entry, const char* key) {
  require(entry.contains(key) && entry[key].is_array(), "its \"{}\" is missing", key);
  std::vector<int64_t> sizes;
  for (const Json& size : entry[key]) {
    require(size.is_number_unsigned() && size.get<int64_t>() >= 0, "its \"{}\" is not a list of sizes", key);
    sizes.push_back(size.get<int64_t>());
  }
  return sizes;
}

/// The bytes that the entries claim, each from its first up to its last.
using Claims = std::vector<std::pair<int64_t, int64_t>>;

/// The format asks that they cover the data exactly, so that a file can hide nothing.
void check_coverage(Claims claims, size_t bytes) {
  std::ranges::sort(claims);
  claims.emplace_back(bytes, bytes);
  int64_t covered = 0;
  for (const auto& [begin, end] : claims) {
    require(begin >= covered, "the data of two arrays overlaps");
    require(begin == covered, "the bytes of its data from {} to {} belong to no array", covered, begin);
    covered = end;
  }
}

/// `unclaimed` counts down the bytes of data, so that overlapping entries cannot outgrow the file.
Tensor read_entry(const Json& entry, std::string_view data, size_t& unclaimed, Claims& claims,
                  const std::shared_ptr<void>& mapping) {
  const std::vector<int64_t> offsets = read_sizes(entry, "data_offsets");
  require(offsets.size() == 2 && offsets[0] <= offsets[1], "its \"data_offsets\" is not a range");
  require(offsets[1] <= std::ssize(data), "the file is cut short or damaged: the data ends at {}, not at {} or later",
          data.size(), offsets[1]);
  ByteReader elements(data.substr(offsets[0], offsets[1] - offsets[0]));
  require(elements.remaining() <= unclaimed, "its data overlaps another array's");
  unclaimed -= elements.remaining();
  claims.emplace_back(offsets[0], offsets[1]);
  Tensor tensor = read_elements(elements, read_type(entry), read_sizes(entry, "shape"), mapping);
  require(elements.remaining() == 0, "its data is {} bytes longer than its shape", elements.remaining());
  return tensor;
}

/// Refuses a repeated name, of which a parsed object would keep only the last.
class NameChecker : public nlohmann::detail::json_sax_acceptor<Json> {
 public:
  bool start_object(size_t /*elements*/) { return ++depth_ > 0; }
  bool end_object() { return depth_-- > 0; }
  bool key(const std::string& name) {
    require(depth_ > 1 || seen_.insert(name).second, "two arrays are called \"{}\"", name);
    return true;
  }

 private:
  int depth_ = 0;
  std::set<std::string> seen_;
};

std::string header_text(const NamedTensors& arrays) {
  Json header = Json::object();
  size_t offset = 0;
  for (const auto& [name, tensor] : arrays) {
    require(name != metadata_key, "safetensors reserves the name \"{}\"", name);
    Json& entry = header[name];
    entry["dtype"] = std::ranges::find(type_names, stored_type(tensor.dtype()), &TypeName::type)->name;
    entry["shape"] = static_cast<const std::vector<int64_t>&>(tensor.shape());
    entry["data_offsets"] = {offset, offset + tensor.bytes()};
    offset += tensor.bytes();
  }
  try {
    return header.dump();
  } catch (const Json::type_error&) {
    fail("safetensors needs names in UTF-8");
  }
}

}  // namespace

bool is_safetensors(std::string_view bytes) {
  // There is no magic number: a plausible 64-bit length is followed by a JSON object.
  return bytes.size() > sizeof(uint64_t) && bytes[sizeof(uint64_t)] == '{' &&
         ByteReader(bytes).read<uint64_t>() <= UINT32_MAX;
}

NamedTensors read_safetensors(std::string_view bytes, const std::shared_ptr<void>& mapping) {
  ByteReader file(bytes);
  const std::string_view text = file.take(file.read<uint64_t>());
  check_json_limits(text, {.items = "arrays", .item_depth = 1, .longest_list = 1000});
  const Json header = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  require(header.is_object(), "the safetensors header is not valid JSON");
  NameChecker names;
  Json::sax_parse(text, &names);
  const std::string_view data = file.take(file.remaining());
  size_t unclaimed = data.size();
  Claims claims;
  NamedTensors arrays;
  for (const auto& item : header.items()) {
    if (item.key() == metadata_key) continue;
    arrays.push_back({item.key(), within("array", item.key(),
                                         [&] { return read_entry(item.value(), data, unclaimed, claims, mapping); })});
  }
  check_coverage(std::move(claims), data.size());
  return arrays;
}

std::optional<Shards> read_shard_index(std::string_view text) {
  constexpr std::string_view key = "weight_map";
  const size_t first = text.find_first_not_of(" \t\r\n\xEF\xBB\xBF");
  if (first == std::string_view::npos || text[first] != '{' || text.find(key) == std::string_view::npos)
    return std::nullopt;
  check_json_limits(text, {.items = "arrays", .item_depth = 2, .longest_list = 1000});
  const Json index = Json::parse(text, nullptr, /*allow_exceptions=*/false);
  require(index.contains(key) && index[key].is_object(), "it is not valid JSON with a \"weight_map\" object");
  Shards shards;
  for (const auto& item : index[key].items()) {
    const std::string file = item.value().is_string() ? item.value().get<std::string>() : "";
    require(!file.empty() && file.find_first_of(std::string_view("/\0", 2)) == std::string::npos,
            "the shard of \"{}\" must be a file in the same folder", item.key());
    shards[file].push_back(item.key());
  }
  return shards;
}

void write_safetensors(OutputFile& file, const TensorMap& tensors) {
  // The format allows no gaps, so the widest elements go first to keep each array aligned.
  NamedTensors arrays;
  for (const auto& [name, tensor] : tensors) arrays.push_back({name, tensor});
  std::ranges::stable_sort(arrays, std::greater(),
                           [](const NamedTensor& array) { return size_of(array.tensor.dtype()); });

  std::string text = header_text(arrays);
  text.resize(round_up(text.size(), sizeof(uint64_t)), ' ');
  std::string length;
  append<uint64_t>(length, text.size());
  file.write(length + text);
  for (const NamedTensor& array : arrays) file.write(bytes_of(array.tensor.to(cpu())));
}

}  // namespace symgraph

#include "symgraph/io/arrays/params.hpp"

#include <algorithm>
#include <array>

#include "symgraph/io/arrays/sparse.hpp"

namespace symgraph {
namespace {

using Kind = StoredType::Kind;

constexpr uint64_t list_magic = 0x112;
// Each array begins with its own version. In the oldest files there is none, and the number is the rank.
constexpr uint32_t v1_magic = 0xF993FAC8;  // 64-bit extents.
constexpr uint32_t v2_magic = 0xF993FAC9;  // A storage kind.
constexpr uint32_t v3_magic = 0xF993FACA;  // Rank 0 is a scalar, no longer "no array".

constexpr int32_t undefined_storage = -1;
constexpr int32_t dense_storage = 0;
constexpr int32_t row_sparse_storage = 1;
constexpr int32_t csr_storage = 2;

/// By MXNet's type code.
constexpr std::array<StoredType, 13> stored_types{{{Kind::floating, 4},
                                                   {Kind::floating, 8},
                                                   {Kind::floating, 2},
                                                   {Kind::natural, 1},
                                                   {Kind::integer, 4},
                                                   {Kind::integer, 1},
                                                   {Kind::integer, 8},
                                                   {Kind::boolean, 1},
                                                   {Kind::integer, 2},
                                                   {Kind::natural, 2},
                                                   {Kind::natural, 4},
                                                   {Kind::natural, 8},
                                                   {Kind::bfloat, 2}}};

StoredType read_type(ByteReader& file) {
  const auto code = file.read<uint32_t>();
  require(code < stored_types.size(), "the dtype code {} is unknown", code);
  return stored_types[code];
}

/// The device that an array was saved from does not matter.
StoredType read_device_and_type(ByteReader& file) {
  file.take(2 * sizeof(int32_t));
  return read_type(file);
}

template <class Extent>
Shape read_extents(ByteReader& file, int64_t rank) {
  require(0 <= rank && rank <= max_rank, "the file is damaged: an array cannot have {} axes", rank);
  Shape shape(rank);
  for (int64_t& extent : shape) extent = file.read<Extent>();
  return shape;
}

/// A rank of -1, which is unknown, gives one unknown extent.
Shape read_shape(ByteReader& file) {
  const auto rank = file.read<int32_t>();
  return rank == -1 ? Shape{unknown_extent} : read_extents<int64_t>(file, rank);
}

Tensor read_dense(ByteReader& file, const Shape& shape, uint32_t version) {
  const bool holds_nothing = version == v3_magic ? std::ranges::count(shape, unknown_extent) > 0 : shape.empty();
  return holds_nothing ? Tensor() : read_elements(file, read_device_and_type(file), shape);
}

Tensor read_sparse(ByteReader& file, int32_t storage, Allowance& allowance) {
  require(storage == row_sparse_storage || storage == csr_storage, "the storage kind {} is unknown", storage);
  const Shape stored_shape = read_shape(file);
  const Shape shape = read_shape(file);
  if (shape.empty()) return {};
  const StoredType type = read_device_and_type(file);

  struct Index {
    StoredType type;
    Shape shape;
  };
  std::vector<Index> indices(storage == csr_storage ? 2 : 1);
  for (Index& index : indices) index = {read_type(file), read_shape(file)};

  const Tensor values = read_elements(file, type, stored_shape);
  const Tensor rows = read_elements(file, indices[0].type, indices[0].shape);
  if (storage == row_sparse_storage) return dense_from_rows(shape, values, rows, allowance);
  return dense_from_csr(shape, values, rows, read_elements(file, indices[1].type, indices[1].shape), allowance);
}

Tensor read_array(ByteReader& file, Allowance& allowance) {
  const auto version = file.read<uint32_t>();
  if (version < v1_magic) return read_dense(file, read_extents<uint32_t>(file, version), version);
  require(version <= v3_magic, "the array version {:#x} is unknown", version);
  const int32_t storage = version == v1_magic ? dense_storage : file.read<int32_t>();
  if (storage != dense_storage && storage != undefined_storage) return read_sparse(file, storage, allowance);
  return read_dense(file, read_shape(file), version);
}

std::string array_header(const TensorType& type) {
  constexpr int32_t cpu_device = 1;
  std::string header;
  // MXNet reads V3 only in its NumPy mode, so it is kept for what V2 cannot hold.
  append<uint32_t>(header, type.shape.empty() ? v3_magic : v2_magic);
  append<int32_t>(header, dense_storage);
  append<int32_t>(header, type.shape.rank());
  for (const int64_t extent : type.shape) append<int64_t>(header, extent);
  append<int32_t>(header, cpu_device);
  append<int32_t>(header, 0);
  append<uint32_t>(header, std::ranges::find(stored_types, stored_type(type.dtype)) - stored_types.begin());
  return header;
}

}  // namespace

bool is_params(std::string_view bytes) {
  return bytes.size() >= sizeof list_magic && ByteReader(bytes).read<uint64_t>() == list_magic;
}

NamedTensors read_params(std::string_view bytes, Allowance& allowance) {
  ByteReader file(bytes);
  file.take(2 * sizeof(uint64_t));  // The magic number, and a reserved one.
  const auto count = file.read<uint64_t>();
  require(count <= file.remaining() / sizeof(uint32_t), "the file is cut short or damaged: it cannot hold {} arrays",
          count);
  Allowance::check_array_count(count);
  NamedTensors arrays;
  for (uint64_t i = 0; i < count; ++i) {
    try {
      arrays.push_back({default_array_name(i), read_array(file, allowance)});
    } catch (const Error& error) {
      fail("array {} of {}: {}", i + 1, count, error.what());
    }
  }
  const auto names = file.read<uint64_t>();
  require(names == 0 || names == count, "the file is damaged: it has {} names for {} arrays", names, count);
  for (uint64_t i = 0; i < names; ++i) arrays[i].name = file.take(file.read<uint64_t>());
  std::erase_if(arrays, [](const NamedTensor& array) { return !array.tensor.defined(); });
  return arrays;
}

void write_params(OutputFile& file, const TensorMap& tensors) {
  std::string header;
  append<uint64_t>(header, list_magic);
  append<uint64_t>(header, 0);
  append<uint64_t>(header, tensors.size());
  file.write(header);

  std::vector<const Tensor*> arrays;
  for (auto next = tensors.end(); (next = tensors.find(default_array_name(arrays.size()))) != tensors.end();)
    arrays.push_back(&next->second);
  const bool is_list = arrays.size() == tensors.size();
  std::string names;
  append<uint64_t>(names, is_list ? 0 : tensors.size());
  if (!is_list) {
    arrays.clear();
    for (const auto& [name, tensor] : tensors) {
      arrays.push_back(&tensor);
      append<uint64_t>(names, name.size());
      names += name;
    }
  }
  for (const Tensor* array : arrays) {
    file.write(array_header(array->type()));
    file.write(bytes_of(array->to(cpu())));
  }
  file.write(names);
}

}  // namespace symgraph

#include "symgraph/io/arrays/stored_array.hpp"

#include <algorithm>
#include <limits>

namespace symgraph {
namespace {

using Kind = StoredType::Kind;

template <class Stored, class Wide>
Tensor widen(std::string_view data, const Shape& shape) {
  Tensor tensor = Tensor::zeros(shape, dtype_of<Wide>());
  ByteReader elements(data);
  for (Wide& element : tensor.mutable_values<Wide>()) {
    const auto value = elements.read<Stored>();
    if constexpr (std::is_same_v<Stored, uint64_t>) {
      require(value <= std::numeric_limits<int64_t>::max(), "the uint64 value {} does not fit in int64", value);
    }
    element = static_cast<Wide>(value);
  }
  return tensor;
}

Tensor decode_little_endian(std::string_view data, StoredType type, const Shape& shape) {
  // Any byte but 0 is true in a file, while kernels count on 1.
  if (type.kind == Kind::boolean) return widen<uint8_t, bool>(data, shape);
  for (const DType dtype : all_dtypes) {
    if (stored_type(dtype) == type) return Tensor::borrow(data.data(), shape, dtype).clone();
  }
  if (type == StoredType{Kind::integer, 2}) return widen<int16_t, int32_t>(data, shape);
  if (type == StoredType{Kind::natural, 2}) return widen<uint16_t, int32_t>(data, shape);
  if (type == StoredType{Kind::natural, 4}) return widen<uint32_t, int64_t>(data, shape);
  if (type == StoredType{Kind::natural, 8}) return widen<uint64_t, int64_t>(data, shape);
  fail("no dtype holds {} of {} bytes", type.kind == Kind::floating ? "floats" : "integers", type.bytes);
}

}  // namespace

StoredType stored_type(DType dtype) {
  const auto bytes = static_cast<uint8_t>(size_of(dtype));
  switch (dtype) {
    case DType::bfloat16: return {Kind::bfloat, bytes};
    case DType::uint8: return {Kind::natural, bytes};
    case DType::boolean: return {Kind::boolean, bytes};
    default: return {is_floating(dtype) ? Kind::floating : Kind::integer, bytes};
  }
}

Tensor read_elements(ByteReader& file, StoredType type, const Shape& shape) {
  require(shape.rank() <= max_rank, "a tensor has at most {} axes, not {}", max_rank, shape.rank());
  require(shape.complete(), "the shape has a negative extent");
  const auto count = static_cast<uint64_t>(shape.elements());
  require(count <= file.remaining() / type.bytes,
          "the file is cut short or damaged: the shape {} needs {} elements of {} bytes, and {} bytes are left", shape,
          count, type.bytes, file.remaining());
  const std::string_view data = file.take(count * type.bytes);
  if (!type.big_endian) return decode_little_endian(data, type, shape);

  std::string swapped(data);
  for (auto element = swapped.begin(); element != swapped.end(); element += type.bytes) {
    std::reverse(element, element + type.bytes);
  }
  return decode_little_endian(swapped, {type.kind, type.bytes}, shape);
}

}  // namespace symgraph

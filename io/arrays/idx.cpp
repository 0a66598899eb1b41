#include "symgraph/io/arrays/idx.hpp"

#include <optional>

#include "symgraph/io/arrays/stored_array.hpp"

namespace symgraph {
namespace {

/// The first four bytes are two zeros, a type code and the rank.
std::optional<StoredType> element_type(std::string_view bytes) {
  using Kind = StoredType::Kind;
  if (bytes.size() < 4 || bytes[0] != 0 || bytes[1] != 0) return std::nullopt;
  switch (bytes[2]) {
    case 0x08: return StoredType{Kind::natural, 1};
    case 0x09: return StoredType{Kind::integer, 1};
    case 0x0B: return StoredType{Kind::integer, 2, true};
    case 0x0C: return StoredType{Kind::integer, 4, true};
    case 0x0D: return StoredType{Kind::floating, 4, true};
    case 0x0E: return StoredType{Kind::floating, 8, true};
    default: return std::nullopt;
  }
}

}  // namespace

bool is_idx(std::string_view bytes) { return element_type(bytes).has_value(); }

Tensor read_idx(std::string_view bytes) {
  const std::optional<StoredType> type = element_type(bytes);
  if (!type) fail("this is not an IDX file");
  ByteReader file(bytes);
  file.take(3);
  Shape shape(file.read<uint8_t>());
  for (int64_t& extent : shape) extent = __builtin_bswap32(file.read<uint32_t>());
  return read_elements(file, *type, shape);
}

}  // namespace symgraph

#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "symgraph/engine/tensor.hpp"
#include "symgraph/io/files/bytes.hpp"

namespace symgraph {

/// How a file stores an element.
struct StoredType {
  enum class Kind : uint8_t { floating, bfloat, integer, natural, boolean };

  Kind kind = Kind::floating;
  uint8_t bytes = 4;
  bool big_endian = false;

  bool operator==(const StoredType&) const = default;
};

StoredType stored_type(DType dtype);

/// Takes an array's elements from a file. Nothing is allocated unless they are all there. Given what keeps the file's
/// bytes alive and writable, aligned elements stay where they are.
Tensor read_elements(ByteReader& file, StoredType type, const Shape& shape, const std::shared_ptr<void>& mapping = {});

/// The memory of a CPU tensor.
inline std::string_view bytes_of(const Tensor& tensor) {
  return {static_cast<const char*>(tensor.data()), tensor.bytes()};
}

struct NamedTensor {
  std::string name;
  Tensor tensor;
};
/// A file's arrays; names may repeat.
using NamedTensors = std::vector<NamedTensor>;

/// NumPy's name for an array that was given none.
inline std::string default_array_name(size_t index) { return "arr_" + std::to_string(index); }

}  // namespace symgraph

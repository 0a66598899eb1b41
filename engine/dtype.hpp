#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#include "symgraph/engine/api.hpp"

namespace SYMGRAPH_API symgraph {

/// The type of a tensor's elements. Of our own operators only `cast` takes uint64; those of ONNX models take it too.
enum class DType : uint8_t {
  float16,
  bfloat16,
  float32,
  float64,
  int8,
  uint8,
  int32,
  int64,
  boolean,
  int16,
  uint16,
  uint32,
  uint64
};

inline constexpr std::array all_dtypes{DType::float16, DType::bfloat16, DType::float32, DType::float64, DType::int8,
                                       DType::uint8,   DType::int32,    DType::int64,   DType::boolean, DType::int16,
                                       DType::uint16,  DType::uint32,   DType::uint64};

constexpr bool is_floating(DType dtype) { return dtype <= DType::float64; }

/// The bytes that one element takes.
size_t size_of(DType dtype);

/// NumPy's name for the type: "float32", "bool".
std::string_view to_string(DType dtype);

/// The reverse of `to_string`.
DType parse_dtype(std::string_view name);

std::ostream& operator<<(std::ostream& out, DType dtype);

/// The dtype that holds a C++ type. The two half types have none.
template <class T>
constexpr DType dtype_of() {
  if constexpr (std::is_same_v<T, float>) return DType::float32;
  if constexpr (std::is_same_v<T, double>) return DType::float64;
  if constexpr (std::is_same_v<T, bool>) return DType::boolean;
  static_assert(std::is_integral_v<T> || std::is_same_v<T, float> || std::is_same_v<T, double>,
                "no dtype holds this C++ type");
  if constexpr (sizeof(T) == 1) return std::is_signed_v<T> ? DType::int8 : DType::uint8;
  if constexpr (sizeof(T) == 2) return std::is_signed_v<T> ? DType::int16 : DType::uint16;
  if constexpr (sizeof(T) == 4) return std::is_signed_v<T> ? DType::int32 : DType::uint32;
  return std::is_signed_v<T> ? DType::int64 : DType::uint64;
}

}  // namespace SYMGRAPH_API symgraph

#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <iosfwd>
#include <string_view>
#include <type_traits>

#include "symgraph/engine/api.hpp"

namespace SYMGRAPH_API symgraph {

/// The type of a tensor's elements.
enum class DType : uint8_t { float16, bfloat16, float32, float64, int8, uint8, int32, int64, boolean };

inline constexpr std::array all_dtypes{DType::float16, DType::bfloat16, DType::float32, DType::float64, DType::int8,
                                       DType::uint8,   DType::int32,    DType::int64,   DType::boolean};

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
  if constexpr (std::is_same_v<T, uint8_t>) return DType::uint8;
  constexpr bool is_integer = std::is_integral_v<T> && std::is_signed_v<T> && sizeof(T) != 2;
  static_assert(is_integer || std::is_same_v<T, float> || std::is_same_v<T, double> || std::is_same_v<T, bool> ||
                    std::is_same_v<T, uint8_t>,
                "no dtype holds this C++ type");
  if constexpr (sizeof(T) == 1) return DType::int8;
  return sizeof(T) == 4 ? DType::int32 : DType::int64;
}

}  // namespace SYMGRAPH_API symgraph

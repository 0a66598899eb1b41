#pragma once

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <string>
#include <string_view>
#include <vector>

#include "symgraph/io/files/file.hpp"
#include "symgraph/io/tensor_file.hpp"
#include "tests/support/read_file.hpp"
#include "tests/support/temporary_folder.hpp"

/// Builds files by hand, from the formats' descriptions rather than with the writers under test.
namespace symgraph::testing::files {

using Catch::Matchers::ContainsSubstring;
using Values = std::vector<double>;

/// Little-endian numbers.
template <class T>
std::string pack(std::initializer_list<T> numbers) {
  return {reinterpret_cast<const char*>(numbers.begin()), reinterpret_cast<const char*>(numbers.end())};
}

inline std::string from_hex(std::string_view digits) {
  std::string bytes;
  for (size_t i = 0; i < digits.size(); i += 2) {
    bytes += static_cast<char>(std::stoi(std::string(digits.substr(i, 2)), nullptr, 16));
  }
  return bytes;
}

inline std::string npy(const std::string& descriptor, const std::string& shape, const std::string& data,
                       const std::string& fortran_order = "False") {
  const std::string header =
      "{'descr': " + descriptor + ", 'fortran_order': " + fortran_order + ", 'shape': " + shape + ", }\n";
  return "\x93NUMPY" + pack<uint8_t>({1, 0}) + pack({static_cast<uint16_t>(header.size())}) + header + data;
}

/// The one array of a file.
inline Tensor only(const std::string& bytes) {
  const TensorMap tensors = tensors_from_bytes(bytes);
  REQUIRE(tensors.size() == 1);
  return tensors.begin()->second;
}

inline std::string saved(const TensorMap& tensors, const std::string& extension) {
  const TemporaryFolder folder;
  save_tensors(tensors, folder / ("file" + extension));
  return read_file(folder / ("file" + extension));
}

inline void check_tensor(const Tensor& tensor, const TensorType& type, const Values& values) {
  CHECK(tensor.type() == type);
  CHECK(tensor.to_vector<double>() == values);
  CHECK(tensor.version() > 0);
}

inline void check_refused(const std::string& bytes, const std::string& message) {
  CHECK_THROWS_WITH(tensors_from_bytes(bytes), ContainsSubstring(message));
}

/// Every truncation is refused, and every changed byte is either refused or read.
inline void check_survives_damage(const std::string& bytes) {
  for (size_t length = 0; length < bytes.size(); ++length) {
    CAPTURE(length);
    CHECK_THROWS_AS(tensors_from_bytes(bytes.substr(0, length)), Error);
  }
  const auto read_or_refuse = [](const std::string& damaged) {
    try {
      return tensors_from_bytes(damaged);
    } catch (const Error&) {
      return TensorMap();
    }
  };
  for (size_t at = 0; at < bytes.size(); ++at) {
    for (const int change : {0x01, 0x80, 0xFF}) {
      std::string damaged = bytes;
      damaged[at] = static_cast<char>(damaged[at] ^ change);
      CAPTURE(at, change);
      CHECK_NOTHROW(read_or_refuse(damaged));
    }
  }
}

}  // namespace symgraph::testing::files

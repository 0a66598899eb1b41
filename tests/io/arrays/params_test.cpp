#include "tests/io/file_bytes.hpp"

namespace symgraph::testing::files {
namespace {

const std::string v1 = pack({0xF993FAC8});
const std::string v2 = pack({0xF993FAC9});
const std::string v3 = pack({0xF993FACA});
const std::string dense = pack({0});
constexpr int float32_code = 0;
constexpr int int64_code = 6;

std::string shape(std::initializer_list<int64_t> extents) {
  return pack({static_cast<int>(extents.size())}) + pack(extents);
}

std::string on_cpu(int type_code) { return pack({1, 0, type_code}); }

std::string params(const std::vector<std::string>& arrays, const std::vector<std::string>& names = {}) {
  std::string bytes = pack<uint64_t>({0x112, 0, arrays.size()});
  for (const std::string& array : arrays) bytes += array;
  bytes += pack<uint64_t>({names.size()});
  for (const std::string& name : names) bytes += pack<uint64_t>({name.size()}) + name;
  return bytes;
}

/// Two rows of a (3, 2) matrix.
std::string row_sparse(int64_t first_row, int64_t second_row) {
  return v2 + pack({1}) + shape({2, 2}) + shape({3, 2}) + on_cpu(float32_code) + pack({int64_code}) + shape({2}) +
         pack({1.0F, 2.0F, 3.0F, 4.0F}) + pack({first_row, second_row});
}

/// Three values of a (2, 3) matrix.
std::string csr(std::initializer_list<int64_t> row_starts, std::initializer_list<int64_t> columns) {
  return v2 + pack({2}) + shape({3}) + shape({2, 3}) + on_cpu(float32_code) + pack({int64_code}) + shape({3}) +
         pack({int64_code}) + shape({3}) + pack({5.0F, 6.0F, 7.0F}) + pack(row_starts) + pack(columns);
}

TEST_CASE("Each version of a .params array is read", "[io]") {
  const std::string values = pack({1.0F, 2.0F});
  const std::string saved_on_gpu = pack({2, 3, float32_code});
  const std::string file =
      params({pack({2, 1, 2}) + saved_on_gpu + values, v1 + shape({1, 2}) + saved_on_gpu + values,
              v2 + dense + shape({1, 2}) + saved_on_gpu + values, v3 + dense + shape({1, 2}) + saved_on_gpu + values},
             {"arg:v0", "aux:v1", "v2", "arg:v3"});
  const TensorMap tensors = tensors_from_bytes(file);
  for (const char* name : {"v0", "v1", "v2", "v3"}) check_tensor(tensors.at(name), {{1, 2}, DType::float32}, {1, 2});
  CHECK(tensors_from_bytes(file, {.keep_prefixes = true}).contains("aux:v1"));
  check_survives_damage(file);
}

TEST_CASE("MXNet's dtype codes", "[io]") {
  const auto scalar = [](int code, const std::string& data) {
    return only(params({v3 + dense + shape({}) + on_cpu(code) + data}));
  };
  check_tensor(scalar(1, pack({0.1})), {{}, DType::float64}, {0.1});
  check_tensor(scalar(2, pack<uint16_t>({0x3800})), {{}, DType::float16}, {0.5});
  check_tensor(scalar(3, "\xFF"), {{}, DType::uint8}, {255});
  check_tensor(scalar(4, pack({-3})), {{}, DType::int32}, {-3});
  check_tensor(scalar(5, "\xFF"), {{}, DType::int8}, {-1});
  check_tensor(scalar(6, pack({-4L})), {{}, DType::int64}, {-4});
  check_tensor(scalar(7, "\1"), {{}, DType::boolean}, {1});
  check_tensor(scalar(8, "\xFF\xFF"), {{}, DType::int32}, {-1});
  check_tensor(scalar(9, "\xFF\xFF"), {{}, DType::int32}, {65535});
  check_tensor(scalar(10, pack({-1})), {{}, DType::int64}, {4294967295});
  check_tensor(scalar(11, pack({8L})), {{}, DType::int64}, {8});
  check_tensor(scalar(12, pack<uint16_t>({0x3F00})), {{}, DType::bfloat16}, {0.5});
  CHECK_THROWS_WITH(scalar(13, "????"), ContainsSubstring("dtype code 13"));
}

TEST_CASE("Entries of a .params file that hold no array are left out", "[io]") {
  const TensorMap tensors = tensors_from_bytes(params(
      {pack({0}), v2 + dense + shape({}), v3 + dense + pack({-1}), v3 + dense + shape({0, 2}) + on_cpu(float32_code)}));
  REQUIRE(tensors.size() == 1);
  check_tensor(tensors.at("arr_3"), {{0, 2}, DType::float32}, {});
}

TEST_CASE("Sparse arrays of a .params file become dense", "[io]") {
  check_tensor(only(params({row_sparse(0, 2)})), {{3, 2}, DType::float32}, {1, 2, 0, 0, 3, 4});
  check_tensor(only(params({csr({0, 2, 3}, {0, 2, 1})})), {{2, 3}, DType::float32}, {5, 0, 6, 0, 7, 0});
  check_refused(params({row_sparse(0, 3)}), "sparse index 3");
  check_refused(params({row_sparse(1, 1)}), "one position twice");
  check_refused(params({csr({0, 2, 3}, {0, 2, -1})}), "sparse index -1");
  check_refused(params({csr({0, 3, 2}, {0, 2, 1})}), "row starts");
  check_survives_damage(params({row_sparse(0, 2), csr({0, 2, 3}, {0, 2, 1})}));
}

TEST_CASE("A .params file's counts are checked against its size", "[io]") {
  check_refused(pack<uint64_t>({0x112, 0, UINT64_MAX}), "cannot hold");
  check_refused(params({v2 + dense + shape({1 << 20, 1 << 20}) + on_cpu(float32_code)}),
                "array 1 of 1: the file is cut");
  check_refused(params({pack({0})}, {"a", "b"}), "2 names for 1 arrays");
  check_refused(params({row_sparse(0, 1), row_sparse(0, 1)}, {"arg:w", "aux:w"}), "two arrays are called \"w\"");
}

TEST_CASE("A .params file is written as V2, except for scalars", "[io]") {
  CHECK(saved({{"arg:w", Tensor::from({1, 2}, {1.0F, 2.0F})}, {"step", Tensor::from({}, {7L})}}, ".params") ==
        params({v2 + dense + shape({1, 2}) + on_cpu(float32_code) + pack({1.0F, 2.0F}),
                v3 + dense + shape({}) + on_cpu(int64_code) + pack({7L})},
               {"arg:w", "step"}));
}

}  // namespace
}  // namespace symgraph::testing::files

#include <array>

#include "tests/io/file_bytes.hpp"

namespace symgraph::testing::files {
namespace {

uint32_t crc32_bit_by_bit(std::string_view bytes) {
  uint32_t crc = ~0U;
  for (const char byte : bytes) {
    crc ^= static_cast<uint8_t>(byte);
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) != 0 ? 0xEDB88320 : 0);
  }
  return ~crc;
}

/// A plain zip archive of {name, contents} members.
std::string zip(const std::vector<std::array<std::string, 2>>& members) {
  const auto size = [](const auto& items) { return static_cast<uint16_t>(items.size()); };
  std::string body;
  std::string directory;
  for (const auto& [name, contents] : members) {
    const std::string fields = pack<uint16_t>({20, 0, 0, 0, 0x21}) +
                               pack<uint32_t>({crc32_bit_by_bit(contents), size(contents), size(contents)}) +
                               pack<uint16_t>({size(name), 0});
    directory += "PK\1\2" + pack<uint16_t>({20}) + fields + std::string(10, 0) + pack<uint32_t>({size(body)}) + name;
    body += "PK\3\4" + fields + name + contents;
  }
  return body + directory + "PK\5\6" + pack<uint16_t>({0, 0, size(members), size(members)}) +
         pack<uint32_t>({size(directory), size(body)}) + pack<uint16_t>({0});
}

/// From numpy.savez_compressed(file, w=numpy.arange(6, dtype="f4").reshape(2, 3)), which uses deflate and zip64.
constexpr std::string_view compressed_by_numpy =
    "504b03042d0000000800000021004fe9002affffffffffffffff05001400772e6e70790100100098000000000000005500000000000000"
    "9bec17ea1b10c9c850c650ad9e925a9c5ca46ea5a06e9366a2aea3a09e965f54529498179f5f94920a12774bcc294e058a17672416a402"
    "f91a463a0ac69a3a0ab50a64032e063068b007120e4004c40d40bcc00100504b01022d032d0000000800000021004fe9002a5500000098"
    "000000050000000000000000000000800100000000772e6e7079504b05060000000001000100330000008c0000000000";

TEST_CASE("npy holds every dtype", "[io]") {
  check_tensor(only(npy("'<f4'", "(2,)", pack({1.5F, -2.0F}))), {{2}, DType::float32}, {1.5, -2});
  check_tensor(only(npy("'<f8'", "(1, 1)", pack({0.1}))), {{1, 1}, DType::float64}, {0.1});
  check_tensor(only(npy("'<f2'", "(2,)", pack<uint16_t>({0x3C00, 0xC100}))), {{2}, DType::float16}, {1, -2.5});
  check_tensor(only(npy("'|i1'", "(1,)", pack<int8_t>({-7}))), {{1}, DType::int8}, {-7});
  check_tensor(only(npy("'|u1'", "(1,)", pack<uint8_t>({200}))), {{1}, DType::uint8}, {200});
  check_tensor(only(npy("'<i4'", "(1,)", pack({-70000}))), {{1}, DType::int32}, {-70000});
  check_tensor(only(npy("'<i8'", "(1,)", pack({-5'000'000'000}))), {{1}, DType::int64}, {-5e9});
  for (const char* descriptor : {"[('bfloat16', '<u2')]", "'<V2'"}) {
    check_tensor(only(npy(descriptor, "(1,)", pack<uint16_t>({0x4049}))), {{1}, DType::bfloat16}, {3.140625});
  }
  const Tensor flags = only(npy("'|b1'", "(3,)", pack<uint8_t>({0, 1, 255})));
  CHECK(flags.dtype() == DType::boolean);
  CHECK(std::string(static_cast<const char*>(flags.data()), 3) == pack<uint8_t>({0, 1, 1}));
}

TEST_CASE("Integers that have no dtype are widened without loss", "[io]") {
  check_tensor(only(npy("'<i2'", "(1,)", pack<int16_t>({-32768}))), {{1}, DType::int32}, {-32768});
  check_tensor(only(npy("'<u2'", "(1,)", pack<uint16_t>({65535}))), {{1}, DType::int32}, {65535});
  check_tensor(only(npy("'<u4'", "(1,)", pack({4'000'000'000U}))), {{1}, DType::int64}, {4e9});
  CHECK(only(npy("'<u8'", "(1,)", pack<uint64_t>({INT64_MAX}))).values<int64_t>()[0] == INT64_MAX);
  check_refused(npy("'<u8'", "(1,)", pack({UINT64_MAX})), "does not fit in int64");
}

TEST_CASE("npy's byte orders, axis orders and edge shapes", "[io]") {
  check_tensor(only(npy("'>f4'", "(2,)", from_hex("3fc00000c0000000"))), {{2}, DType::float32}, {1.5, -2});
  check_tensor(only(npy("'>i2'", "(1,)", from_hex("fffe"))), {{1}, DType::int32}, {-2});
  // Element (i, j, k) is 100i + 10j + k, and i varies fastest.
  const std::string columns = pack({0, 100, 10, 110, 20, 120, 1, 101, 11, 111, 21, 121});
  check_tensor(only(npy("'<i4'", "(2, 3, 2)", columns, "True")), {{2, 3, 2}, DType::int32},
               {0, 1, 10, 11, 20, 21, 100, 101, 110, 111, 120, 121});
  check_tensor(only(npy("'<f8'", "()", pack({4.0}))), {{}, DType::float64}, {4});
  check_tensor(only(npy("'<f4'", "(3, 0)", "", "True")), {{3, 0}, DType::float32}, {});
  check_tensor(only(npy("'<i4'", "(1L, 2L)", pack({1, 2}))), {{1, 2}, DType::int32}, {1, 2});

  const std::string reordered = R"({"shape": (1,), "fortran_order": False, "descr": "<i4"})";
  const std::string version2 = "\x93NUMPY" + pack<uint8_t>({2, 0}) + pack({static_cast<uint32_t>(reordered.size())});
  check_tensor(only(version2 + reordered + pack({9})), {{1}, DType::int32}, {9});
}

TEST_CASE("npy refuses what it cannot hold, before allocating", "[io]") {
  check_refused(npy("'<f4'", "(1000000, 1000000)", pack({1.0F})), "cut short");
  check_refused(npy("'<f4'", "(4611686018427387904, 4)", ""), "too large");
  check_refused(npy("'<f4'", "(-1,)", ""), "negative");
  check_refused(npy("'<f4'", "(two,)", ""), "malformed");
  check_refused(npy("'<c8'", "(0,)", ""), "<c8 is not supported");
  check_refused(npy("'|O'", "(1,)", "pickle"), "Python objects");
  check_survives_damage(npy("'>f4'", "(2, 1)", pack({1.0F, 2.0F}), "True"));
}

TEST_CASE("npy is written as NumPy writes it", "[io]") {
  const std::string header = "{'descr': '<i4', 'fortran_order': False, 'shape': (2,), }";
  CHECK(saved({{"x", Tensor::from({2}, {7, 8})}}, ".npy") ==
        from_hex("934e554d505901007600") + header + std::string(117 - header.size(), ' ') + '\n' + pack({7, 8}));
}

TEST_CASE("npz is read stored or compressed", "[io]") {
  const TensorMap stored = tensors_from_bytes(zip({{"arg:a.npy", npy("'<i4'", "(1,)", pack({5}))},
                                                   {"folder/", ""},
                                                   {"folder/format.npy", npy("'<i4'", "()", pack({6}))}}));
  REQUIRE(stored.size() == 2);
  check_tensor(stored.at("a"), {{1}, DType::int32}, {5});
  check_tensor(stored.at("folder/format"), {{}, DType::int32}, {6});
  check_tensor(tensors_from_bytes(from_hex(compressed_by_numpy)).at("w"), {{2, 3}, DType::float32}, {0, 1, 2, 3, 4, 5});
  CHECK(tensors_from_bytes(zip({})).empty());
  CHECK(saved({}, ".npz") == zip({}));
}

TEST_CASE("MXNet 2's sparse arrays become dense", "[io]") {
  const TensorMap tensors = tensors_from_bytes(zip({{"r/data.npy", npy("'<f4'", "(1, 2)", pack({1.0F, 2.0F}))},
                                                    {"r/indices.npy", npy("'<i8'", "(1,)", pack({2L}))},
                                                    {"r/shape.npy", npy("'<i8'", "(2,)", pack({3L, 2L}))},
                                                    {"r/format.npy", npy("'|S10'", "()", "row_sparse")},
                                                    {"c/format.npy", npy("'|S3'", "()", "csr")},
                                                    {"c/data.npy", npy("'<f4'", "(2,)", pack({3.0F, 4.0F}))},
                                                    {"c/indices.npy", npy("'<i8'", "(2,)", pack({1L, 0L}))},
                                                    {"c/indptr.npy", npy("'<i8'", "(3,)", pack({0L, 1L, 2L}))},
                                                    {"c/shape.npy", npy("'<i8'", "(2,)", pack({2L, 2L}))}}));
  REQUIRE(tensors.size() == 2);
  check_tensor(tensors.at("r"), {{3, 2}, DType::float32}, {0, 0, 0, 0, 1, 2});
  check_tensor(tensors.at("c"), {{2, 2}, DType::float32}, {0, 3, 4, 0});
  check_refused(zip({{"c/format.npy", npy("'|S3'", "()", "csr")}}), "\"shape\" is missing");
}

TEST_CASE("npz notices damage and foreign archives", "[io]") {
  std::string archive = zip({{"a.npy", npy("'|u1'", "(4,)", "data")}});
  check_survives_damage(archive);
  check_survives_damage(from_hex(compressed_by_numpy));
  archive[archive.find("data")] = 'D';
  check_refused(archive, "member \"a.npy\": the archive is damaged: the checksum is wrong");
  check_refused(zip({{"model/data.pkl", "pickle"}}), "PyTorch checkpoint");
  check_refused(zip({{"notes.txt", "some words"}}), "\"notes.txt\" is no array");
}

}  // namespace
}  // namespace symgraph::testing::files

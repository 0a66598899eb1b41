// Small files that ask for much. Each is refused on what it says, before that much is allocated.

#include <libdeflate.h>

#include <fstream>
#include <symgraph/symgraph.hpp>

#include "symgraph/engine/system/quota.hpp"
#include "symgraph/io/image_file.hpp"
#include "tests/io/file_bytes.hpp"
#include "tests/support/check.hpp"
#include "tests/support/images.hpp"

namespace symgraph::testing {
using ::testing::error_of;
}  // namespace symgraph::testing

namespace symgraph::testing::files {
namespace {

std::string repeated(std::string_view piece, size_t times) {
  std::string text;
  for (size_t i = 0; i < times; ++i) text += piece;
  return text;
}

std::string graph_of(const std::string& nodes) {
  return R"({"nodes": [{"op": "null", "name": "x"})" + nodes + R"(], "heads": [[0, 0]]})";
}

std::string compressed(const std::string& bytes, decltype(&libdeflate_gzip_compress) compress) {
  const std::unique_ptr<libdeflate_compressor, decltype(&libdeflate_free_compressor)> compressor(
      libdeflate_alloc_compressor(1), libdeflate_free_compressor);
  std::string out(bytes.size() + 1024, '\0');
  out.resize(compress(compressor.get(), bytes.data(), bytes.size(), out.data(), out.size()));
  return out;
}

std::string gzipped(const std::string& bytes) { return compressed(bytes, libdeflate_gzip_compress); }

std::string png_chunk(const std::string& type_and_data) {
  const auto big_endian = [](uint32_t number) { return pack({__builtin_bswap32(number)}); };
  return big_endian(type_and_data.size() - 4) + type_and_data +
         big_endian(libdeflate_crc32(0, type_and_data.data(), type_and_data.size()));
}

/// The most that this process has had in memory since it last asked.
size_t peak_resident_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) continue;
  size_t kibibytes = 0;
  if (!(status >> kibibytes) || !(std::ofstream("/proc/self/clear_refs") << "5" << std::flush)) {
    SKIP("this system does not keep a peak that can be reset");
  }
  return kibibytes << 10;
}

TEST_CASE("JSON has limits on nesting, nodes and values", "[io][limits]") {
  const auto nested = [](size_t depth) { return repeated("[", depth) + repeated("]", depth); };
  const auto with_note = [](const std::string& note) { return graph_of("").insert(1, R"("note": )" + note + ","); };
  CHECK(from_json(with_note(nested(63))).name() == "x");
  CHECK_REFUSES("nested more than 64 deep", from_json(with_note(nested(64))));
  CHECK(from_json(with_note(R"("\")" + repeated("[", 100) + R"(\\")")).name() == "x");
  CHECK_REFUSES("more than 1000000 nodes", from_json(graph_of(repeated(",{}", 1'000'000))));
  CHECK_REFUSES("more than 32000000 values",
                from_json(with_note("[0" + repeated(",[0" + repeated(",0", 8000) + "]", 4000) + "]")));

  CHECK_REFUSES("more than 2000000 entries", from_json(with_note("[0" + repeated(",0", 2'000'000) + "]")));

  const auto safetensors = [](const std::string& header) { return pack({header.size()}) + header; };
  check_refused(safetensors(R"({"__metadata__": )" + nested(64) + "}"), "nested more than 64 deep");
  check_refused(safetensors(R"({"":{})" + repeated(R"(,"":{})", 1'000'000) + "}"), "more than 1000000 arrays");
}

TEST_CASE("a shape has at most 32 axes, wherever it comes from", "[io][limits]") {
  const Symbol x = variable("x");
  CHECK(infer(x, {.shapes = {{"x", Shape(32, 1)}}}).outputs[0].shape == Shape(32, 1));
  CHECK_REFUSES("cannot have the shape", infer(x, {.shapes = {{"x", Shape(33, 1)}}}));
  CHECK_REFUSES("cannot have the shape", variable("x", {Shape(33, 1)}));
  CHECK_REFUSES("at most 32 axes", infer(expand_dims(x, 0), {.shapes = {{"x", Shape(32, 1)}}}));
  CHECK_REFUSES("at most 32 axes", Tensor::zeros(Shape(33, 1)));
  check_refused(from_hex("00000821" + repeated("00000001", 33) + "00"), "at most 32 axes");
}

TEST_CASE("a shape of millions of axes is refused in little memory", "[io][limits]") {
  const auto refuse = [](size_t axes, const std::string& in_graph, const std::string& in_header) {
    const std::string ones = "[1" + repeated(",1", axes - 1) + "]";
    const std::string reshape = R"({"nodes": [{"op": "null", "name": "x", "attrs": {"__shape__": "1"}},
        {"op": "Reshape", "name": "y", "inputs": [[0, 0]], "attrs": {"shape": ")" +
                                ones + R"("}}], "heads": [[1, 0]]})";
    const std::string header = R"({"x": {"dtype": "U8", "data_offsets": [0, 1], "shape": )" + ones + "}}";
    peak_resident_bytes();
    const size_t before = peak_resident_bytes();
    CHECK_REFUSES(in_graph, infer(from_json(reshape)));
    check_refused(pack({header.size()}) + header + "x", in_header);
    CHECK(peak_resident_bytes() < before + 200'000'000);
  };
  refuse(33, "at most 32 axes", "at most 32 axes");
  refuse(4'000'000, "more than 262144 entries", "more than 1000 entries");
}

TEST_CASE("attributes cannot ask for outputs without end", "[io][limits]") {
  const std::string split = R"(,{"op": "split", "name": "s", "attrs": {"num_outputs": "600001"}, "inputs": [[0, 0]]})";
  CHECK_REFUSES("ask for 1200000 inputs and outputs", from_json(graph_of(split + split)));
}

TEST_CASE("a file has at most a million arrays, and an npy header 64 KiB", "[io][limits]") {
  check_refused(pack<uint64_t>({0x112, 0, 1'000'001}) + std::string(4'000'012, '\0'), "1000001 arrays");
  check_refused("\x93NUMPY" + pack<uint8_t>({2, 0}) + pack({65536}) + std::string(65536, ' '), "65536 bytes");
}

TEST_CASE("sparse arrays and deflated members share a limit", "[io][limits]") {
  const auto shape = [](int64_t rows) { return pack({1}) + pack({rows}); };
  const std::string no_rows_of_3_gib =
      pack<uint32_t>({0xF993FAC9, 1}) + shape(0) + shape(3L << 30) + pack({1, 0, 3, 6}) + shape(0);
  const auto params = [&](uint64_t count) {
    return pack<uint64_t>({0x112, 0, count}) + repeated(no_rows_of_3_gib, count) + pack({0L});
  };
  CHECK(only(params(1)).bytes() == size_t{3} << 30);
  check_refused(params(2), "array 2 of 2: 3221225472 more bytes would unpack it past the limit");

  // The directory alone is read: the members' data is no deflate stream.
  constexpr uint32_t packed = 3 << 20;
  const std::string entry = "PK\1\2" + pack<uint16_t>({20, 20, 0, 8, 0, 0x21}) + pack<uint32_t>({0, packed, 3U << 30}) +
                            pack<uint16_t>({1, 0, 0, 0, 0}) + pack({0, 0}) + "a";
  const std::string body = "PK\3\4" + std::string(size_t{2} * packed, '\0');
  check_refused(body + entry + entry + "PK\5\6" + pack<uint16_t>({0, 0, 2, 2}) +
                    pack({static_cast<uint32_t>(2 * entry.size()), static_cast<uint32_t>(body.size())}) +
                    pack<uint16_t>({0}),
                "past the limit");
}

TEST_CASE("past 128 MiB a gzip file may inflate a hundredfold", "[io][limits]") {
  constexpr size_t mebibyte = 1 << 20;
  const std::string header = from_hex("0000080108200000");  // 130 MiB of bytes.
  check_refused(gzipped(header + std::string(130 * mebibyte, '\0')), "gunzip it first");
  std::string block(mebibyte, '\0');
  check_refused(gzipped(header) + repeated(gzipped(block), 130), "gunzip it first");

  for (uint32_t state = 1; char& byte : std::span(block).last(mebibyte / 64)) {
    byte = static_cast<char>((state = state * 1664525 + 1013904223) >> 24);
  }
  const Tensor bytes = only(gzipped(header) + repeated(gzipped(block), 130));
  CHECK(std::string_view(static_cast<const char*>(bytes.data()), bytes.bytes()).substr(129 * mebibyte) == block);
}

TEST_CASE("a JPEG has at most 100 scans", "[io][limits]") {
  std::string file = jpeg_of(Tensor::zeros({8, 8, 1}, DType::uint8), true);
  const size_t first = file.find("\xFF\xDA");
  // The first scan again, made a full one so that it may repeat.
  std::string scan = file.substr(first, file.find("\xFF\xC4", first) - first);
  scan[9] = 0;
  const TemporaryFolder folder;
  const auto with_scans = [&](size_t count) {
    write_file(folder / "image", file.substr(0, first) + repeated(scan, count) + "\xFF\xD9");
    return load_image(folder / "image");
  };
  CHECK(with_scans(100).shape() == Shape{8, 8, 3});
  CHECK_REFUSES("more than 100 scans", with_scans(101));
}

TEST_CASE("the texts of a PNG are not inflated", "[io][limits]") {
  constexpr size_t text_bytes = 4 << 20;
  const std::string text = png_chunk(std::string("zTXtComment\0\0", 13) +
                                     compressed(std::string(text_bytes, 'a'), libdeflate_zlib_compress));
  std::string file = png_of(Tensor::full({1, 1, 3}, 7, DType::uint8));
  const TemporaryFolder folder;
  write_file(folder / "image", file.insert(file.find("IDAT") - 4, repeated(text, 50)));
  peak_resident_bytes();
  const size_t before = peak_resident_bytes();
  CHECK(load_image(folder / "image").to_vector<double>() == std::vector<double>{7, 7, 7});
  CHECK(peak_resident_bytes() < before + 10 * text_bytes);
}

TEST_CASE("shapes have limits", "[limits]") {
  const Symbol x = variable("x");
  CHECK(infer(x, {.shapes = {{"x", {1L << 24, 1L << 24}}}}).outputs.size() == 1);
  CHECK_REFUSES("the limit is 2^48 elements", infer(x, {.shapes = {{"x", {1L << 24, 0, 1L << 25}}}}));
  CHECK_REFUSES("(4611686018427387904,) is too large", infer(tile(x, {1L << 61}), {.shapes = {{"x", {2}}}}));
}

TEST_CASE("the limit on memory is the tightest of the process's control groups", "[limits]") {
  const TemporaryFolder root;
  CHECK(host::memory_quota(root.path()) == SIZE_MAX);
  write_with_folders(root / "proc/self/mountinfo",
                     "30 23 0:26 / /two rw - cgroup2 cgroup2 rw\n37 36 0:33 / /one ro - cgroup cgroup rw,memory\n");
  write_with_folders(root / "proc/self/cgroup", "4:memory:/job\n0::/pod/worker\n");
  write_with_folders(root / "two/pod/worker/memory.max", "max\n");
  write_with_folders(root / "two/pod/memory.max", "8589934592\n");
  CHECK(host::memory_quota(root.path()) == size_t{8} << 30);
  write_with_folders(root / "one/job/memory.limit_in_bytes", "1048576\n");
  CHECK(host::memory_quota(root.path()) == size_t{1} << 20);
}

TEST_CASE("what does not fit in memory is an error that gives the size", "[limits]") {
  const Symbol x = variable("x");
  CHECK_REFUSES("4398046511104 bytes (4096.0 GiB)",
                symgraph::bind(x + variable("w", {.shape = Shape{1L << 40}}), {.inputs = {{"x", {1L << 40}}}}));
  // The sums, and the totals of their pieces.
  CHECK_REFUSES("4097.0 GiB", symgraph::bind(sum(cumsum(x)), {.inputs = {{"x", {1L << 40}}}}));

  // Pages that are never written cost nothing, so the system itself would hand out any number of these.
  std::vector<Tensor> held;
  CHECK_REFUSES("1073741824 bytes (1.0 GiB)", [&] {
    while (held.size() < 1 << 14) held.push_back(Tensor::zeros({1L << 30}, DType::uint8));
  }());
  held.pop_back();
  CHECK(Tensor::zeros({1L << 30}, DType::uint8).defined());
}

}  // namespace
}  // namespace symgraph::testing::files

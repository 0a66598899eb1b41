// Files as bytes, written here from the format's field numbers.

#include <filesystem>

#include "symgraph/io/files/file.hpp"
#include "tests/io/file_bytes.hpp"
#include "tests/io/onnx/model_file.hpp"

namespace testing::wire {
namespace {

using sg::testing::TemporaryFolder;
using sg::testing::files::pack;

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value /= 128) bytes += static_cast<char>(value % 128 + 128);
  return bytes + static_cast<char>(value);
}
std::string number(uint64_t field, uint64_t value) { return varint(field * 8) + varint(value); }
std::string text(uint64_t field, const std::string& bytes) {
  return varint(field * 8 + 2) + varint(bytes.size()) + bytes;
}

/// y = -w, where `tensor` has the fields of w but its name.
std::string negating(const std::string& tensor) {
  const std::string node = text(1, "w") + text(2, "y") + text(4, "Neg");
  const std::string graph = text(1, node) + text(5, tensor + text(8, "w")) + text(12, text(1, "y"));
  return number(1, 8) + text(2, "a test") + text(7, graph) + text(8, number(2, 17));
}

std::string two_floats() { return number(1, 2) + number(2, 1); }

std::string external(const std::string& location, const std::string& offset = "0") {
  const auto entry = [](const std::string& key, const std::string& value) {
    return text(13, text(1, key) + text(2, value));
  };
  return negating(two_floats() + entry("location", location) + entry("offset", offset) + number(14, 1));
}

std::vector<double> result_of(const std::string& bytes, const TemporaryFolder& folder = {}) {
  std::filesystem::create_directory(folder / "model");
  sg::write_file(folder / "model/any.name", bytes);
  return values(sg::load_model(folder / "model/any.name").predict(sg::TensorMap())[0]);
}

TEST_CASE("An ONNX tensor may be raw or listed", "[onnx]") {
  CHECK(result_of(negating(two_floats() + text(9, pack({1.5F, -2.F})))) == std::vector{-1.5, 2.0});
  CHECK(result_of(negating(two_floats() + text(4, pack({1.5F, -2.F})))) == std::vector{-1.5, 2.0});
  // float16 is listed as its bits.
  CHECK(result_of(negating(number(1, 1) + number(2, 10) + text(5, varint(0x3e00)))) == std::vector{-1.5});
  CHECK(result_of(negating(number(1, 1) + number(2, 5) + text(5, varint(300)))) == std::vector{-300.0});
}

TEST_CASE("An ONNX file that is cut short, or claims more than it holds, is refused", "[onnx]") {
  const std::string whole = negating(two_floats() + text(9, pack({1.F, 2.F})));
  for (size_t length = 0; length < whole.size(); ++length)
    CHECK_THROWS_AS(result_of(whole.substr(0, length)), sg::Error);
  CHECK_REFUSES("but there are 4", result_of(negating(number(1, 1ULL << 38) + number(2, 1) + text(9, pack({1.F})))));
  CHECK_REFUSES("but there are 0", result_of(negating(number(1, 1ULL << 38) + number(2, 1))));
  CHECK_REFUSES("negative extent", result_of(negating(number(1, -5) + number(2, 1))));
  CHECK_REFUSES("float8e4m3fn", result_of(negating(number(1, 1) + number(2, 17) + text(9, "x"))));

  std::string graph;
  for (int depth = 0; depth < 100; ++depth) graph = text(1, text(4, "If") + text(5, text(6, graph)));
  CHECK_REFUSES("nest too deep", result_of(number(1, 8) + text(7, graph)));
}

TEST_CASE("External data must lie in the model's folder", "[onnx]") {
  const TemporaryFolder folder;
  std::filesystem::create_directories(folder / "model/data");
  sg::write_file(folder / "model/data/w", pack({9.F, 1.F, 2.F}));
  sg::write_file(folder / "outside", pack({1.F, 2.F}));
  std::filesystem::create_symlink(folder / "outside", folder / "model/link");

  CHECK(result_of(external("data/w", "4"), folder) == std::vector{-1.0, -2.0});
  CHECK_THROWS_AS(result_of(external("data/w", "8"), folder), sg::Error);
  CHECK_REFUSES("cannot be \"-4\"", result_of(external("data/w", "-4"), folder));
  CHECK_REFUSES("must lie in the model's folder", result_of(external("data/../../outside"), folder));
  CHECK_REFUSES("must lie in the model's folder", result_of(external(folder / "outside"), folder));
  CHECK_REFUSES("leads out of the model's folder", result_of(external("link"), folder));
  CHECK_REFUSES("cannot find its data, \"absent\"", result_of(external("absent"), folder));
}

TEST_CASE("New weights leave the rest of an ONNX file as it was", "[onnx]") {
  const TemporaryFolder folder;
  const std::string note = text(6, "A description, which symgraph does not read.");
  sg::write_file(folder / "old.onnx", negating(two_floats() + text(4, pack({1.F, 2.F}))) + note);
  sg::save_onnx_weights(folder / "old.onnx", {{"w", tensor({2}, {3, 4})}}, folder / "new.onnx");
  CHECK(result_of(sg::read_file(folder / "new.onnx")) == std::vector{-3.0, -4.0});
  CHECK_CONTAINS(sg::read_file(folder / "new.onnx"), note);
  CHECK_REFUSES("must have the shape", sg::save_onnx_weights(folder / "old.onnx", {{"w", random({3})}}, folder / "x"));
  CHECK_REFUSES("none of the 1", sg::save_onnx_weights(folder / "old.onnx", {{"v", random({2})}}, folder / "x"));
}

TEST_CASE("Weights that are too large for one ONNX file go beside it", "[onnx]") {
  const TemporaryFolder folder;
  const sg::Tensor weight = random({5000});
  const ModelFile file = ModelFile().weight("w", weight).node("Identity", {"w"}, {"y"}).outputs({"y"});
  onnx::save_model(file.model, folder / "large.onnx", 1000);
  CHECK(std::filesystem::file_size(folder / "large.onnx") < 1000);
  CHECK(values(sg::load_tensors(folder / "large.onnx").at("w")) == values(weight));
}

}  // namespace
}  // namespace testing::wire

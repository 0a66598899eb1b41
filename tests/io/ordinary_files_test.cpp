// Files and folders as other programs really leave them.

#include <fmt/format.h>

#include "symgraph/io/files/zip.hpp"
#include "tests/io/file_bytes.hpp"
#include "tests/support/check.hpp"
#include "tests/support/images.hpp"
#include "tests/support/read_file.hpp"

namespace symgraph::testing::files {
namespace {

std::string zip_of(const std::map<std::string, std::string>& members) {
  const TemporaryFolder folder;
  OutputFile file(folder / "made.zip");
  ZipWriter zip(file);
  for (const auto& [name, contents] : members) zip.add(name, {contents});
  zip.finish();
  file.commit();
  return read_file(folder / "made.zip");
}

TEST_CASE("an npz loads without its text, dates, objects and what macOS adds", "[files]") {
  std::map<std::string, std::string> members{{"names.npy", npy("'<U1'", "(1,)", "abcd")},
                                             {"when.npy", npy("'<M8[s]'", "(1,)", "12345678")},
                                             {"things.npy", npy("'|O'", "(1,)", "pickle")},
                                             {"__MACOSX/._x.npy", "resources"},
                                             {".DS_Store", "settings"}};
  check_refused(zip_of(members), "\"names\" holds text");
  members.emplace("x.npy", npy("'<f4'", "(1,)", pack({2.F})));
  check_tensor(only(zip_of(members)), {{1}}, {2});
}

TEST_CASE("an extension may be in capitals", "[files]") {
  const TensorMap tensors{{"w", Tensor::full({1}, 2)}};
  CHECK(saved(tensors, ".NPZ") == saved(tensors, ".npz"));
}

TEST_CASE("safetensors may have no gap and no name twice", "[files]") {
  const auto file = [](const std::string& second, const std::string& offsets) {
    const std::string header = fmt::format(
        R"({{"a":{{"dtype":"U8","shape":[1],"data_offsets":[0,1]}},"{}":{{"dtype":"U8","shape":[1],"data_offsets":{}}}}})",
        second, offsets);
    return pack<uint64_t>({header.size()}) + header + "xy";
  };
  CHECK(tensors_from_bytes(file("b", "[1,2]")).size() == 2);
  check_refused(file("b", "[2,3]") + "z", "from 1 to 2 belong to no array");
  check_refused(file("b", "[1,2]") + "z", "from 2 to 3 belong to no array");
  check_refused(file("b", "[0,1]"), "overlap");
  check_refused(file("a", "[1,2]"), "two arrays are called \"a\"");
}

TEST_CASE("a vendor's tuning hints load, and any other unknown attribute names the option", "[files]") {
  const auto graph = [](const std::string& attribute) {
    return fmt::format(R"({{"nodes":[{{"op":"null","name":"x","inputs":[]}},
      {{"op":"relu","name":"y","attrs":{{"{}":"1"}},"inputs":[[0,0,0]]}}],"arg_nodes":[0],"heads":[[1,0,0]]}})",
                       attribute);
  };
  for (const char* hint : {"cudnn_algo_fwd", "cublas_algo_verbose"})
    CHECK_CONTAINS(to_json(from_json(graph(hint))), hint);
  CHECK_THROWS_WITH(from_json(graph("slope")), ContainsSubstring("--ignore-unknown-attributes"));
}

TEST_CASE("a JPEG is turned and mirrored as its EXIF data says, unless that is declined", "[image]") {
  // Six flat blocks, which JPEG keeps exactly:  0 1 2
  //                                             3 4 5
  const Tensor pixels = Tensor::zeros({16, 24, 1}, DType::uint8);
  for (int i = 0; uint8_t& pixel : pixels.mutable_values<uint8_t>()) {
    pixel = 40 * (i / 24 / 8 * 3 + i % 24 / 8);
    ++i;
  }
  const auto blocks_of = [](const Tensor& image) {
    std::string blocks;
    for (int64_t y = 0; y < image.shape()[0]; y += 8, blocks += ' ') {
      for (int64_t x = 0; x < image.shape()[1]; x += 8)
        blocks += std::to_string((image.values<uint8_t>()[(y * image.shape()[1] + x) * 3] + 20) / 40);
    }
    return blocks;
  };
  const TemporaryFolder folder;
  for (int orientation = 0; const char* seen : {"012 345 ", "012 345 ", "210 543 ", "543 210 ", "345 012 ", "03 14 25 ",
                                                "30 41 52 ", "52 41 30 ", "25 14 03 ", "012 345 "}) {
    for (const char* tiff : {"4D4D002A000000080001011200030000000100{:02}000000000000",
                             "49492A000800000001001201030001000000{:02}00000000000000"}) {
      const std::string segment = from_hex("FFE10022457869660000" + fmt::format(fmt::runtime(tiff), orientation));
      write_file(folder / "photo.jpg", jpeg_of(pixels).insert(2, segment));
      CHECK(blocks_of(load_image(folder / "photo.jpg")) == seen);
      CHECK(blocks_of(load_image(folder / "photo.jpg", {.ignore_orientation = true})) == "012 345 ");
    }
    ++orientation;
  }
}

TEST_CASE("a PNG that is cut short anywhere is refused", "[image]") {
  const std::string png = png_of(Tensor::zeros({2, 2, 3}, DType::uint8));
  const TemporaryFolder folder;
  for (size_t length = 0; length < png.size(); ++length) {
    write_file(folder / "cut.png", png.substr(0, length));
    CHECK_THROWS_AS(load_image(folder / "cut.png"), Error);
  }
}

TEST_CASE("an image folder has no class for a system's folder, and reads every spelling of JPEG", "[data]") {
  const TemporaryFolder folder;
  const std::string jpeg = jpeg_of(Tensor::zeros({8, 8, 3}, DType::uint8));
  for (const char* name :
       {"__MACOSX/cat/._a.jpg", ".ipynb_checkpoints/a.jpg", "@eaDir/a.jpg", "cat/a.JFIF", "dog/b.jpg", "dog/c.webp"})
    write_with_folders(folder / name, jpeg);
  const ImageFolder images = open_image_folder(folder.path());
  CHECK(images.classes == std::vector<std::string>{"cat", "dog"});
  CHECK(images.dataset.size() == 2);
}

}  // namespace
}  // namespace symgraph::testing::files

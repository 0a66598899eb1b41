#include <catch2/generators/catch_generators.hpp>

#include "tests/support/check.hpp"
#include "tests/support/images.hpp"
#include "tests/support/temporary_folder.hpp"

namespace testing {
namespace {

using symgraph::testing::jpeg_of;
using symgraph::testing::Png;
using symgraph::testing::png_of;
using Values = std::vector<double>;

sg::Tensor bytes(const sg::Shape& shape, const Values& values) { return tensor(shape, values, sg::DType::uint8); }

sg::Tensor decoded(const std::string& file) {
  const symgraph::testing::TemporaryFolder folder;
  sg::write_file(folder / "picture", file);
  return sg::load_image(folder / "picture");
}

TEST_CASE("every kind of PNG loads as RGB", "[image]") {
  const sg::Tensor noise = random({9, 11, 3}, 0, 255, sg::DType::uint8);
  for (const bool interlaced : {false, true}) {
    const sg::Tensor image = decoded(png_of(noise, {.interlaced = interlaced}));
    CHECK(image.type() == noise.type());
    CHECK(values(image) == values(noise));
  }
  const auto row = [](const Values& stored, const Png& format) {
    return values(decoded(png_of(bytes({1, 2, std::ssize(stored) / 2}, stored), format)));
  };
  CHECK(row({7, 200}, {.color = Png::grey}) == Values{7, 7, 7, 200, 200, 200});
  CHECK(row({1, 3}, {.color = Png::grey, .bits = 2}) == Values{85, 85, 85, 255, 255, 255});
  CHECK(row({7, 0, 200, 99}, {.color = Png::grey_alpha}) == Values{7, 7, 7, 200, 200, 200});
  CHECK(row({1, 2, 3, 0, 4, 5, 6, 128}, {.color = Png::rgba}) == Values{1, 2, 3, 4, 5, 6});
  CHECK(row({1, 0}, {.color = Png::indexed, .bits = 1, .palette = {1, 2, 3, 4, 5, 6}}) == Values{4, 5, 6, 1, 2, 3});
  // 0x01FF and 0xFFFF are 1.99 and 255 times 257.
  CHECK(row({1, 255, 255, 255}, {.color = Png::grey, .bits = 16}) == Values{2, 2, 2, 255, 255, 255});
  CHECK(row({1, 1, 2, 2, 3, 3, 0, 0, 4, 4, 5, 5, 6, 6, 9, 9}, {.color = Png::rgba, .bits = 16}) ==
        Values{1, 2, 3, 4, 5, 6});
}

TEST_CASE("grey, colour and CMYK JPEGs load as RGB", "[image]") {
  const int64_t channels = GENERATE(1, 3, 4);
  const sg::Tensor stored = random({13, 21, channels}, 0, 255, sg::DType::uint8);
  const sg::Tensor image = decoded(jpeg_of(stored, GENERATE(false, true)));
  REQUIRE(image.shape() == sg::Shape{13, 21, 3});
  const Array in = Array::of(stored);
  const Array out = Array::of(image);
  double worst = 0;
  for_each_index(out.shape, [&](const Index& i) {
    const double white = channels == 4 ? in.at({i[0], i[1], 3}) / 255 : 1;
    worst = std::max(worst, std::abs(out.at(i) - in.at(i) * white));
  });
  CHECK(worst <= 4);  // The best quality still rounds the colour conversion and the transform.
}

TEST_CASE("stray bytes between a JPEG's segments do no harm", "[image]") {
  std::string file = jpeg_of(random({8, 8, 3}, 0, 255, sg::DType::uint8));
  const Values clean = values(decoded(file));
  CHECK(values(decoded(file.insert(file.find("\xFF\xDB"), "stray"))) == clean);
}

TEST_CASE("a bad image gets an error that names it", "[image]") {
  CHECK_REFUSES("picture\": it is empty", decoded(""));
  CHECK_REFUSES("picture\": it is neither JPEG nor PNG", decoded("GIF89a"));

  const sg::Tensor noise = random({16, 16, 3}, 0, 255, sg::DType::uint8);
  std::string jpeg = jpeg_of(noise);
  std::string png = png_of(noise);
  for (const std::string& file : {jpeg, jpeg_of(noise, true), png}) {
    for (size_t kept = 1; kept + 20 < file.size(); kept += 37)
      CHECK_REFUSES("picture\": ", decoded(file.substr(0, kept)));
  }
  png[png.size() / 2] ^= 1;
  CHECK_REFUSES("picture\": IDAT", decoded(png));
  jpeg.replace(jpeg.find("\xFF\xC0") + 5, 4, "\xF0\x01\xF0\x02");
  CHECK_REFUSES("claims 61442 x 61441 pixels", decoded(jpeg));
}

}  // namespace
}  // namespace testing

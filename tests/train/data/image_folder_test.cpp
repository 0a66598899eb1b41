#include <set>

#include "tests/support/check.hpp"
#include "tests/support/images.hpp"
#include "tests/support/temporary_folder.hpp"

namespace testing {
namespace {

using symgraph::testing::png_of;
using symgraph::testing::TemporaryFolder;
using symgraph::testing::write_with_folders;
using Crop = sg::ImageOptions::Crop;
using Values = std::vector<double>;

sg::Tensor bytes(const Array& array) { return tensor(array.shape, array.values, sg::DType::uint8); }

/// A folder with one image.
struct OneImage {
  explicit OneImage(const Array& pixels) { write_with_folders(folder / "class/image.png", png_of(bytes(pixels))); }

  Array sample(const sg::ImageOptions& options, uint64_t seed = 0) const {
    return Array::of(sg::open_image_folder(folder.path(), options).dataset.batch(Index{0}, seed).at("data"));
  }

  TemporaryFolder folder;
};

/// Red is the row and green the column, so a sample shows where it was taken from.
Array coordinates(int64_t height, int64_t width) {
  return generate({height, width, 3}, [](const Index& i) { return i[2] == 2 ? 0 : static_cast<double>(i[i[2]]); });
}

Array grey(const sg::Shape& shape, const Values& values) {
  return generate({shape[0], shape[1], 3}, [&](const Index& i) { return values[i[0] * shape[1] + i[1]]; });
}

TEST_CASE("an image folder numbers its classes and files in sorted order", "[data]") {
  const TemporaryFolder folder;
  write_with_folders(folder / "dog/b.png", png_of(bytes(grey({1, 1}, {40}))));
  write_with_folders(folder / "dog/a/nested.PNG", png_of(bytes(grey({1, 2}, {30, 30}))));
  write_with_folders(folder / "cat/z.jpeg", symgraph::testing::jpeg_of(bytes(grey({2, 1}, {20, 20}))));
  for (const char* other : {"cat/notes.txt", "cat/._z.jpeg", "cat/.cache/a.png", ".git/a.png", "loose.png", "cow/x"}) {
    write_with_folders(folder / other, "not an image");
  }
  const auto [dataset, classes] = sg::open_image_folder(folder.path(), {.height = 1, .width = 1, .gray = true});
  CHECK(classes == std::vector<std::string>{"cat", "cow", "dog"});
  REQUIRE(dataset.size() == 3);
  const sg::TensorMap batch = dataset.batch(Index{0, 1, 2});
  CHECK(batch.at("data").type() == sg::TensorType{{3, 1, 1, 1}, sg::DType::uint8});
  CHECK(values(batch.at("data")) == Values{20, 30, 40});
  CHECK(values(batch.at("label")) == Values{0, 2, 2});
  CHECK(dataset.batch({}).at("data").shape() == sg::Shape{0, 1, 1, 1});

  const sg::Dataset chosen =
      sg::open_image_folder(folder.path(), {.classes = {"dog", "cat"}, .label_name = "y"}).dataset;
  CHECK(values(chosen.batch(Index{0, 1, 2}).at("y")) == Values{0, 0, 1});
}

TEST_CASE("an image folder follows links to folders, but not round a loop", "[data]") {
  const TemporaryFolder folder;
  const std::string image = png_of(sg::Tensor::zeros({1, 1, 3}, sg::DType::uint8));
  write_with_folders(folder / "pets/cat/a.png", image);
  write_with_folders(folder / "elsewhere/b.png", image);
  std::filesystem::create_directory_symlink("../../elsewhere", folder / "pets/cat/more");
  CHECK(sg::open_image_folder(folder / "pets").dataset.size() == 2);
  std::filesystem::create_directory_symlink(".", folder / "pets/cat/again");
  CHECK_REFUSES("cat/again\" a second time", sg::open_image_folder(folder / "pets"));
}

TEST_CASE("an image folder says what is wrong with it", "[data]") {
  const TemporaryFolder folder;
  CHECK_REFUSES("absent\": No such file", sg::open_image_folder(folder / "absent"));
  write_with_folders(folder / "cat/broken.jpg", "<html>");
  CHECK_REFUSES("each class needs its own", sg::open_image_folder(folder / "cat"));
  CHECK_REFUSES("dog\": No such file", sg::open_image_folder(folder.path(), {.classes = {"cat", "dog"}}));
  CHECK_REFUSES("height and width", sg::open_image_folder(folder.path(), {.height = 0}));
  CHECK_REFUSES("resize must be", sg::open_image_folder(folder.path(), {.resize = 100}));
  CHECK_REFUSES("cat/broken.jpg", sg::Loader(sg::open_image_folder(folder.path()).dataset, {.batch_size = 1}).next());
}

TEST_CASE("images are resized with a triangle filter, and cropped on whole pixels", "[data]") {
  // Shrinking by 2 weighs four pixels 1:3:3:1, and three at an edge 3:3:1. Enlarging by 2 weighs two 3:1.
  const Values stripes{0, 70, 140, 60, 200, 10};
  const Array wide = generate({2, 6, 3}, [&](const Index& i) { return stripes[i[1]]; });
  const Array tall = generate({6, 2, 3}, [&](const Index& i) { return stripes[i[0]]; });
  CHECK(OneImage(wide).sample({.height = 1, .width = 3, .gray = true}).values == Values{50, 109, 99});
  CHECK(OneImage(tall).sample({.height = 3, .width = 1, .gray = true}).values == Values{50, 109, 99});
  CHECK(OneImage(wide).sample({.height = 1, .width = 1, .gray = true}).values == Values{109});
  CHECK(OneImage(grey({1, 2}, {0, 100})).sample({.height = 1, .width = 4, .gray = true}).values ==
        Values{0, 25, 75, 100});
  CHECK(OneImage(coordinates(4, 8)).sample({.height = 2, .width = 2, .resize = 4}).values ==
        Values{1, 1, 2, 2, 3, 4, 3, 4, 0, 0, 0, 0});
  CHECK(OneImage({{1, 1, 3}, {200, 100, 50}}).sample({.height = 1, .width = 1, .gray = true}).values == Values{124});
}

TEST_CASE("random crops and flips reach every placement, and repeat with their seed", "[data]") {
  const OneImage image(coordinates(4, 5));
  const sg::ImageOptions options{.height = 3, .width = 3, .resize = 4, .crop = Crop::random, .flip = true};
  std::set<Values> expected;
  for_each_index({2, 3, 2}, [&](const Index& place) {
    expected.insert(generate({3, 3, 3}, [&](const Index& i) {
                      const Index source{place[0] + i[1], place[1] + (place[2] == 1 ? 2 - i[2] : i[2]), 0};
                      return static_cast<double>(source[i[0]]);
                    }).values);
  });
  std::set<Values> seen;
  for (uint64_t seed = 0; seed < 150; ++seed) seen.insert(image.sample(options, seed).values);
  CHECK(seen == expected);
  CHECK(image.sample(options, 7).values == image.sample(options, 7).values);
}

TEST_CASE("a crop of random area keeps to its bounds", "[data]") {
  const OneImage image(coordinates(200, 240));
  std::set<double> areas;
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const Array crop = image.sample({.height = 20, .width = 20, .crop = Crop::random_area, .min_area = 0.25}, seed);
    const double height = (crop.at({0, 0, 18, 0}) - crop.at({0, 0, 1, 0})) * 20 / 17;
    const double width = (crop.at({0, 1, 0, 18}) - crop.at({0, 1, 0, 1})) * 20 / 17;
    CHECK(std::max(width / height, height / width) < 1.37);  // Each side is measured to about a pixel.
    areas.insert(height * width / (200 * 240));
  }
  CHECK(*areas.begin() > 0.24);
  CHECK(*areas.begin() < 0.3);
  CHECK(*areas.rbegin() > 0.9);
}

}  // namespace
}  // namespace testing

#include "symgraph/io/images/exif.hpp"

#include <algorithm>

namespace symgraph {

int read_orientation(std::string_view exif) {
  constexpr size_t orientation_tag = 0x0112;
  constexpr size_t entry_bytes = 12;
  const bool is_big_endian = exif.starts_with("MM");
  if (!is_big_endian && !exif.starts_with("II")) return 1;
  const auto number = [&](size_t at, size_t bytes) {
    size_t value = 0;
    for (size_t i = 0; i < bytes && at + bytes <= exif.size(); ++i)
      value = value << 8 | static_cast<uint8_t>(exif[at + (is_big_endian ? i : bytes - 1 - i)]);
    return value;
  };
  // The first directory is a count and its entries: a tag, a type, a count and a value.
  const size_t directory = number(4, 4);
  for (size_t entry = 0; entry < number(directory, 2); ++entry) {
    const size_t at = directory + 2 + entry * entry_bytes;
    if (number(at, 2) != orientation_tag) continue;
    const size_t orientation = number(at + 8, 2);
    return 1 <= orientation && orientation <= 8 ? static_cast<int>(orientation) : 1;
  }
  return 1;
}

Tensor upright(const Tensor& image, int orientation) {
  if (orientation == 1) return image;
  const int64_t height = image.shape()[0];
  const int64_t width = image.shape()[1];
  const bool swaps_axes = orientation >= 5;
  const bool reverses_columns = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool reverses_rows = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Tensor result = Tensor::zeros(swaps_axes ? Shape{width, height, 3} : image.shape(), DType::uint8);
  const uint8_t* from = image.values<uint8_t>().data();
  uint8_t* to = result.mutable_values<uint8_t>().data();
  for (int64_t y = 0; y < height; ++y) {
    const int64_t row = reverses_rows ? height - 1 - y : y;
    for (int64_t x = 0; x < width; ++x, from += 3) {
      const int64_t column = reverses_columns ? width - 1 - x : x;
      std::copy_n(from, 3, to + 3 * (swaps_axes ? column * height + row : row * width + column));
    }
  }
  return result;
}

}  // namespace symgraph

#pragma once

// Image files for tests, made by the libraries' encoders.

#include <cstdint>
#include <string>
#include <vector>

#include "symgraph/engine/tensor.hpp"

namespace symgraph::testing {

struct Png {
  enum Color : uint8_t { grey = 0, rgb = 2, indexed = 3, grey_alpha = 4, rgba = 6 };

  Color color = rgb;
  int bits = 8;
  bool interlaced = false;
  /// Red, green and blue of each entry. The first is marked as transparent.
  std::vector<uint8_t> palette;
};
/// `bytes` has a row for each row of the image: a byte for each value, or for 16 bits two, the high one first.
std::string png_of(const Tensor& bytes, const Png& format = {});

/// `pixels` is uint8[height, width, channels]: grey, RGB or inverted CMYK. The quality is the highest.
std::string jpeg_of(const Tensor& pixels, bool progressive = false);

/// Writes a file, and the folders that lead to it.
void write_with_folders(const std::string& path, const std::string& bytes);

}  // namespace symgraph::testing

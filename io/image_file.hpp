#pragma once

#include <string>

#include "symgraph/engine/tensor.hpp"

namespace SYMGRAPH_API symgraph {

/// How an image is read.
struct ImageFileOptions {
  /// Give the pixels as they are stored, rather than turned and mirrored as the file's EXIF data says.
  bool ignore_orientation = false;
};

/// Reads a JPEG or PNG file, which is known by its content, as RGB: uint8[height, width, 3].
/// Grey, palette and CMYK images are converted, 16 bits are rounded to 8, and alpha is dropped.
Tensor load_image(const std::string& path, const ImageFileOptions& options = {});

}  // namespace SYMGRAPH_API symgraph

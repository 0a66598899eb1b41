#pragma once

#include <string>

#include "symgraph/engine/tensor.hpp"

namespace SYMGRAPH_API symgraph {

/// Reads a JPEG or PNG file, which is known by its content, as RGB: uint8[height, width, 3].
/// Grey, palette and CMYK images are converted, 16 bits are rounded to 8, and alpha is dropped.
Tensor load_image(const std::string& path);

}  // namespace SYMGRAPH_API symgraph

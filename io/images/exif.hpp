#pragma once

#include <string_view>

#include "symgraph/engine/tensor.hpp"

namespace symgraph {

/// The orientation, from 1 to 8, in EXIF data that begins with its TIFF header. It is 1 if it is absent or damaged, as
/// viewers take it.
int read_orientation(std::string_view exif);

/// An RGB image that is stored in that orientation, as it is meant to be seen.
Tensor upright(const Tensor& image, int orientation);

}  // namespace symgraph

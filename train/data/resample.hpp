#pragma once

#include "symgraph/engine/tensor.hpp"

namespace symgraph {

/// A stretch of one axis of an image, in pixels and their fractions.
struct Stretch {
  double start = 0;
  double length = 0;
};

/// A rectangle of an image, and whether it is read from right to left.
struct ImageRegion {
  Stretch rows;
  Stretch columns;
  bool mirrored = false;
};

/// Fills `target`, uint8[3 or 1, height, width], from a region of `image`, uint8[height, width, 3]. The filter is
/// bilinear, and widens when it shrinks so that every pixel counts. One channel gets the luma.
/// The resizing operators would need a plan for each size of image, and have no such filter.
void resample(const Tensor& image, const ImageRegion& region, const Tensor& target);

}  // namespace symgraph

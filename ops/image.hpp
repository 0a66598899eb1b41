#pragma once

// Images are (batch, height, width, channels). A box is (y1, x1, y2, x2), where 0 is the first pixel and 1 the last.

#include "symgraph/graph/fed.hpp"
#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// With neither flag, position i of the result reads the coordinate i * in / out.
struct Resize {
  /// The result's height and width.
  FedList<int64_t> size{};
  /// Make the first and last pixels of the result those of the image.
  bool align_corners = false;
  /// Make the outer edges of both coincide, as PyTorch, OpenCV and Pillow do.
  bool half_pixel_centers = false;
};
/// Takes one (height, width, channels) image too. Integers give float32.
Symbol resize_bilinear(const Symbol& images, const Resize& attributes, Name name = {});
/// Takes one image too, and keeps the dtype.
Symbol resize_nearest_neighbor(const Symbol& images, const Resize& attributes, Name name = {});

enum class Interpolation : uint8_t { bilinear, nearest };
struct CropAndResize {
  /// The height and width of each crop.
  FedList<int64_t> crop_size{};
  Interpolation method = Interpolation::bilinear;
  /// What a point outside the image reads as.
  double extrapolation_value = 0;
};
/// For each of the (n, 4) boxes, a grid of samples from the image that its index names. Integers give float32.
Symbol crop_and_resize(const Symbol& images, const Symbol& boxes, const Symbol& box_indices,
                       const CropAndResize& attributes, Name name = {});

/// The images with the outlines of their (batch, n, 4) boxes, which take the rows of `colors` in turn.
Symbol draw_bounding_boxes(const Symbol& images, const Symbol& boxes, const Symbol& colors, Name name = {});

}  // namespace SYMGRAPH_API symgraph

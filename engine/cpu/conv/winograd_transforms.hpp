#pragma once

// Winograd's F(4x4, 3x3): a 6x6 patch of data and a 3x3 filter are each transformed to 36 points, multiplied point by
// point, and transformed back to 4x4 outputs. That is 36 products where the direct way has 144.

#include <cstdint>

#include "symgraph/engine/cpu/epilogue_args.hpp"

namespace symgraph::host {

inline constexpr int64_t winograd_points = 36;
inline constexpr int64_t winograd_tile = 4;

/// A square of pixels in a channels-last image, which may stick out of it.
struct Patch {
  /// Of the image's first pixel, at the first channel to be transformed.
  const float* image;
  int64_t height;
  int64_t width;
  int64_t pixel_stride;
  int64_t top;
  int64_t left;
};

/// As much of a 4x4 tile as lies in the output, whose pixels are the rows of the epilogue's target.
struct OutputTile {
  int64_t pixel;
  int64_t channel;
  int64_t height;
  int64_t width;
  int64_t image_width;
};

/// 36 rows of channels, one for each point.
struct Points {
  float* first;
  int64_t stride;
};

/// Each works on a number of channels that is a multiple of the vector length.
struct WinogradTransforms {
  /// From a 6x6 patch; what lies outside the image is 0.
  void (*from_data)(const Patch& patch, Points points, int64_t channels);
  void (*to_output)(Points points, const EpilogueArgs& epilogue, const OutputTile& tile, int64_t channels);
  /// From the nine taps, which are `tap_stride` apart.
  void (*from_filter)(const float* taps, int64_t tap_stride, Points points, int64_t channels);
  // The adjoints of the last two, for the gradient of the filter.
  void (*from_output)(const Patch& patch, Points points, int64_t channels);
  void (*to_filter)(Points points, float* taps, int64_t tap_stride, int64_t channels);
};

const WinogradTransforms& winograd_transforms();

}  // namespace symgraph::host

#pragma once

#include <cstdint>
#include <span>

#include "symgraph/engine/cpu/epilogue_args.hpp"

namespace symgraph::host {

/// One element of a window. Both count floats.
struct Tap {
  int64_t source;
  /// Its row in a matrix of (taps, channels).
  int64_t weight;
};

/// Evenly spaced pixels of a channels-last result, which all use the same taps.
struct PixelRun {
  /// What the first pixel's taps are relative to, and the step to the next pixel's, in floats.
  int64_t source;
  int64_t source_step;
  std::span<const Tap> taps;
  int64_t pixel;
  int64_t pixel_step;
  int64_t count;
  int64_t channels;
};

/// The vector loops over a run of pixels, for this processor.
struct WindowKernels {
  int64_t lanes;
  /// The sum of the taps, each times its weight. It needs two vectors of channels.
  void (*convolve)(const PixelRun& pixels, const float* source, const float* weights, const EpilogueArgs& epilogue);
  /// Adds each tap times the pixel's gradient to the tap's row of `sums`. It needs whole vectors, two at least.
  void (*correlate)(const PixelRun& pixels, const float* source, const float* gradient, float* sums);
  /// The first greatest tap, or the first NaN. `choices`, unless null, gets which that was. It needs one vector.
  void (*maximum)(const PixelRun& pixels, const float* source, float* result, float* choices);
  /// The sum of the gradients of the taps that chose this pixel.
  void (*collect)(const PixelRun& pixels, const float* gradient, const float* choices, float* result);
};

const WindowKernels& window_kernels();

}  // namespace symgraph::host

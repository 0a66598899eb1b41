#include "symgraph/train/data/resample.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace symgraph {
namespace {

/// The consecutive pixels that one pixel of the result is a weighted mean of.
struct Taps {
  int64_t first = 0;
  std::vector<float> weights;

  int64_t end() const { return first + std::ssize(weights); }
};

std::vector<Taps> filter(Stretch stretch, int64_t source_extent, int64_t target_extent) {
  const double step = stretch.length / static_cast<double>(target_extent);
  const double radius = std::max(step, 1.0);
  std::vector<Taps> all(target_extent);
  for (int64_t i = 0; i < target_extent; ++i) {
    const double center = stretch.start + (static_cast<double>(i) + 0.5) * step - 0.5;
    const int64_t end = std::min(static_cast<int64_t>(std::ceil(center + radius)), source_extent);
    Taps& taps = all[i];
    taps.first = std::max<int64_t>(static_cast<int64_t>(std::floor(center - radius)) + 1, 0);
    taps.weights.resize(end - taps.first);
    float total = 0;
    for (auto at = static_cast<double>(taps.first); float& weight : taps.weights) {
      weight = static_cast<float>(radius - std::abs(at++ - center));
      total += weight;
    }
    for (float& weight : taps.weights) weight /= total;
  }
  return all;
}

// NOLINTNEXTLINE(bugprone-incorrect-roundings): it is never negative, and `lround` is a call per pixel.
uint8_t rounded(float value) { return static_cast<uint8_t>(std::min(value + 0.5F, 255.0F)); }

}  // namespace

void resample(const Tensor& image, const ImageRegion& region, const Tensor& target) {
  const int64_t source_width = image.shape()[1];
  const int64_t height = target.shape()[1];
  const int64_t width = target.shape()[2];
  const bool grey = target.shape()[0] == 1;
  std::vector<Taps> columns = filter(region.columns, source_width, width);
  const int64_t begin = 3 * columns.front().first;
  const int64_t end = 3 * columns.back().end();
  if (region.mirrored) std::ranges::reverse(columns);

  // Rows are blended first: that loop is contiguous, and leaves fewer rows for the one that is not.
  std::vector<float> blended(3 * source_width);
  const uint8_t* pixels = image.values<uint8_t>().data();
  uint8_t* out = target.mutable_values<uint8_t>().data();
  for (const Taps& rows : filter(region.rows, image.shape()[0], height)) {
    std::fill(blended.begin() + begin, blended.begin() + end, 0.0F);
    for (const uint8_t* row = pixels + rows.first * 3 * source_width; const float weight : rows.weights) {
      for (int64_t i = begin; i < end; ++i) blended[i] += weight * static_cast<float>(row[i]);
      row += 3 * source_width;
    }
    for (const Taps& taps : columns) {
      std::array<float, 3> rgb{};
      for (const float* from = &blended[3 * taps.first]; const float weight : taps.weights) {
        for (float& channel : rgb) channel += weight * *from++;
      }
      if (grey) {
        *out = rounded(0.299F * rgb[0] + 0.587F * rgb[1] + 0.114F * rgb[2]);
      } else {
        for (int64_t channel = 0; channel < 3; ++channel) out[channel * height * width] = rounded(rgb[channel]);
      }
      ++out;
    }
  }
}

}  // namespace symgraph

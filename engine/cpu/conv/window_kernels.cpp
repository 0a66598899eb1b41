#include "symgraph/engine/cpu/conv/window_kernels.hpp"

#include <array>

#include "symgraph/engine/cpu/highway_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "symgraph/engine/cpu/conv/window_kernels.cpp"
#include <hwy/foreach_target.h>
// foreach_target.h must come first.
#include "symgraph/engine/cpu/vectors.hpp"

HWY_BEFORE_NAMESPACE();
namespace symgraph::host::HWY_NAMESPACE {
namespace {

// Where the channels are not whole vectors, the last ones overlap those before them.

constexpr int vectors = 2;
constexpr int64_t most_rows = 6;

/// Of what is left, so that the last two blocks share it evenly.
HWY_INLINE int64_t next_block(int64_t left) { return left <= most_rows ? left : HWY_MIN(most_rows, (left + 1) / 2); }

/// The rows are pixels.
template <int rows>
void convolve_pixels(const PixelRun& s, int64_t first, const float* source, const float* weights,
                     const EpilogueArgs& epilogue) {
  const Tag d;
  const int64_t step = s.source_step;
  const float* x[rows];
  SYMGRAPH_UNROLLED for (int r = 0; r < rows; ++r) {
    x[r] = source + s.source + (first + r) * step;
    hide(x[r]);
  }
  const std::span<const Tap> taps = s.taps;
  const int64_t channels = s.channels;
  const int64_t pixel = s.pixel + first * s.pixel_step;
  for (int64_t next = 0; next < channels; next += vectors * lanes) {
    const int64_t channel = HWY_MIN(next, channels - vectors * lanes);
    Vector sums[rows][vectors];
    SYMGRAPH_EACH_VECTOR sums[r][v] = hn::Zero(d);
    for (const Tap& tap : taps) {
      int64_t at = channel + tap.source;
      hide(at);
      const float* w = weights + channel + tap.weight;
      SYMGRAPH_EACH_VECTOR sums[r][v] =
          hn::MulAdd(hn::LoadU(d, x[r] + at + v * lanes), hn::LoadU(d, w + v * lanes), sums[r][v]);
    }
    emit(epilogue, sums, pixel, s.pixel_step, channel);
  }
}

void convolve(const PixelRun& s, const float* source, const float* weights, const EpilogueArgs& epilogue) {
  static constexpr std::array kernels{&convolve_pixels<1>, &convolve_pixels<2>, &convolve_pixels<3>,
                                      &convolve_pixels<4>, &convolve_pixels<5>, &convolve_pixels<6>};
  for (int64_t first = 0; first < s.count; first += next_block(s.count - first)) {
    kernels[next_block(s.count - first) - 1](s, first, source, weights, epilogue);
  }
}

/// The rows are taps.
template <int rows>
void correlate_taps(const PixelRun& s, const Tap* taps, const float* source, const float* gradient, float* totals) {
  const Tag d;
  const int64_t channels = s.channels;
  const int64_t step = s.source_step;
  const float* x[rows];
  SYMGRAPH_UNROLLED for (int r = 0; r < rows; ++r) x[r] = source + s.source + taps[r].source;
  for (int64_t next = 0; next < channels; next += vectors * lanes) {
    const int64_t channel = HWY_MIN(next, channels - vectors * lanes);
    Vector sums[rows][vectors];
    SYMGRAPH_EACH_VECTOR sums[r][v] = hn::Zero(d);
    const float* dy = gradient + s.pixel * channels + channel;
    for (int64_t left = s.count, at = channel; left > 0; --left, at += step, dy += channels) {
      SYMGRAPH_EACH_VECTOR sums[r][v] =
          hn::MulAdd(hn::LoadU(d, x[r] + at + v * lanes), hn::LoadU(d, dy + v * lanes), sums[r][v]);
    }
    SYMGRAPH_EACH_VECTOR {
      float* total = totals + taps[r].weight + channel + v * lanes;
      if (channel + v * lanes >= next) hn::StoreU(hn::Add(sums[r][v], hn::LoadU(d, total)), d, total);
    }
  }
}

void correlate(const PixelRun& s, const float* source, const float* gradient, float* sums) {
  static constexpr std::array kernels{&correlate_taps<1>, &correlate_taps<2>, &correlate_taps<3>,
                                      &correlate_taps<4>, &correlate_taps<5>, &correlate_taps<6>};
  const int64_t taps = std::ssize(s.taps);
  for (int64_t first = 0; first < taps; first += next_block(taps - first)) {
    kernels[next_block(taps - first) - 1](s, &s.taps[first], source, gradient, sums);
  }
}

/// A tap's mark in `choices`, which is compared as bits.
HWY_INLINE hn::Vec<hn::RebindToSigned<Tag>> mark_of(const Tap& tap) {
  return hn::Set(hn::RebindToSigned<Tag>(), static_cast<int32_t>(tap.weight));
}

template <bool records>
HWY_INLINE void find_maxima(const PixelRun s, const float* source, float* result, float* choices) {
  const Tag d;
  for (int64_t i = 0; i < s.count; ++i) {
    for (int64_t next = 0; next < s.channels; next += lanes) {
      const int64_t channel = HWY_MIN(next, s.channels - lanes);
      const float* x = source + s.source + i * s.source_step + channel;
      Vector best = hn::LoadU(d, x + s.taps[0].source);
      Vector choice = hn::BitCast(d, mark_of(s.taps[0]));
      for (const Tap& tap : s.taps.subspan(1)) {
        const Vector value = hn::LoadU(d, x + tap.source);
        const auto keeps = hn::Or(hn::Le(value, best), hn::IsNaN(best));
        best = hn::IfThenElse(keeps, best, value);
        if constexpr (records) choice = hn::IfThenElse(keeps, choice, hn::BitCast(d, mark_of(tap)));
      }
      const int64_t at = (s.pixel + i) * s.channels + channel;
      hn::StoreU(best, d, result + at);
      if constexpr (records) hn::StoreU(choice, d, choices + at);
    }
  }
}

void maximum(const PixelRun& s, const float* source, float* result, float* choices) {
  choices != nullptr ? find_maxima<true>(s, source, result, choices) : find_maxima<false>(s, source, result, choices);
}

void collect(const PixelRun& pixels, const float* gradient, const float* choices, float* result) {
  const Tag d;
  const PixelRun s = pixels;
  for (int64_t i = 0; i < s.count; ++i) {
    for (int64_t next = 0; next < s.channels; next += lanes) {
      const int64_t channel = HWY_MIN(next, s.channels - lanes);
      Vector sum = hn::Zero(d);
      for (const Tap& tap : s.taps) {
        const int64_t at = s.source + i * s.source_step + tap.source + channel;
        const auto chose = hn::Eq(hn::BitCast(hn::RebindToSigned<Tag>(), hn::LoadU(d, choices + at)), mark_of(tap));
        sum = hn::Add(sum, hn::IfThenElseZero(hn::RebindMask(d, chose), hn::LoadU(d, gradient + at)));
      }
      hn::StoreU(sum, d, result + (s.pixel + i * s.pixel_step) * s.channels + channel);
    }
  }
}

WindowKernels make_window_kernels() { return {lanes, &convolve, &correlate, &maximum, &collect}; }

}  // namespace
}  // namespace symgraph::host::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace symgraph::host {

HWY_EXPORT(make_window_kernels);

const WindowKernels& window_kernels() {
  static const WindowKernels kernels = SYMGRAPH_DISPATCH(make_window_kernels)();
  return kernels;
}

}  // namespace symgraph::host
#endif

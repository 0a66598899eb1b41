#pragma once

// A small window that slides over each channel of channels-last images, as in pooling and depthwise convolution.

#include <vector>

#include "symgraph/engine/cpu/conv/window_kernels.hpp"
#include "symgraph/engine/ir/backend.hpp"
#include "symgraph/engine/system/threads.hpp"

namespace symgraph::host {

/// Which pixels of a source each pixel of a result depends on. Padding is left out, so kernels need no tests for it.
class Sweep {
 public:
  /// Whether it is two-dimensional, and small enough to list.
  static bool fits(const Window& window, const Shape& data, const Shape& output);

  /// From the data to the output.
  static Sweep forward(const Window& window, const Shape& data, const Shape& output);
  /// From the output's gradient to the data's.
  static Sweep adjoint(const Window& window, const Shape& data, const Shape& output);

  int workers(int64_t images, int threads) const;

  /// Calls `work(worker, stretch)` for all pixels of the result, in parallel.
  template <class Work>
  void for_each(int64_t images, int workers, const Work& work) const {
    const int64_t height = result_[2];
    const int64_t source_image = source_.elements() / source_[0];
    parallel_ranges(workers, images * height, [&](int worker, int64_t begin, int64_t end) {
      for (int64_t index = begin; index < end; ++index) {
        const Line& line = lines_[index % height];
        for (const Part& part : kinds_[line.kind]) {
          work(worker, Stretch{index / height * source_image + line.source, source_step_, part.taps,
                               index * result_[3] + part.first, pixel_step_, part.count, result_[1]});
        }
      }
    });
  }

 private:
  /// Pixels of a line that have the same taps.
  struct Part {
    int64_t first;
    int64_t count;
    std::vector<Tap> taps;
  };
  struct Line {
    size_t kind;
    int64_t source;
  };

  Sweep(const Window& window, Shape source, Shape result, bool is_adjoint);

  Shape source_;
  Shape result_;
  int64_t taps_;
  int64_t source_step_;
  int64_t pixel_step_;
  std::vector<std::vector<Part>> kinds_;
  std::vector<Line> lines_;
};

}  // namespace symgraph::host

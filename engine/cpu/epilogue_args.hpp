#pragma once

#include <cstdint>

namespace symgraph::host {

/// Where the rows of a kernel's result go, and its `Epilogue` with the addresses filled in. Absent parts are null.
struct EpilogueArgs {
  float* target = nullptr;
  int64_t stride = 0;
  /// Added before all else.
  const float* bias = nullptr;
  /// Comes with a shift.
  const float* scale = nullptr;
  const float* shift = nullptr;
  const float* residual = nullptr;
  int64_t residual_stride = 0;
  const float* slopes = nullptr;
  float slope = 1;
  float low = 0;
  float high = 0;
  bool leaks = false;
  bool has_low = false;
  bool has_high = false;

  /// The same memory with nothing done on the way, for sums that are not complete yet.
  EpilogueArgs bare() const { return {target, stride}; }
};

}  // namespace symgraph::host

#pragma once

#include <limits>
#include <optional>

#include "symgraph/engine/ir/view.hpp"

namespace symgraph {

/// What a kernel does to a float32 matrix while it still has it in registers: clamp(leak(x * scale + shift +
/// residual)). That covers BatchNorm in inference, a residual connection, and relu with its bounded and leaky forms.
///
/// `Step::with_epilogue` takes the step's reads, and returns a step that writes `target`, or none if the kernel cannot
/// do this epilogue. It may append precomputed steps to the program.
struct Epilogue {
  /// Its rows are dense.
  struct Matrix {
    View view;
    int64_t row_stride = 0;
  };

  Matrix target;
  /// With an entry for each column.
  std::optional<View> scale;
  std::optional<View> shift;
  std::optional<Matrix> residual;
  /// What negative values are multiplied by: an entry for each column, or else one number.
  std::optional<View> slopes;
  std::optional<double> slope;
  double low = -std::numeric_limits<double>::infinity();
  double high = std::numeric_limits<double>::infinity();
};

}  // namespace symgraph

#pragma once

// What a recurrent cell does to one row of a batch in one step, apart from its product.

#include <array>

#include "symgraph/engine/ir/recurrence.hpp"

namespace symgraph::host {

/// In the order of `sequences_of`.
using CellValues = std::array<float*, sequences_of(CellKind::lstm)>;

struct CellRow {
  int64_t width;
  /// The states before the step.
  const float* hidden;
  const float* memory;
  CellValues values;
};

/// The gradients of one row. `hidden` and `memory` come from the next step; `memory` and `past_product` are left for
/// the step before, whose `hidden` is `past_product` plus `recurrent` times the weight.
struct CellGradients {
  const float* head;
  /// Null if there is none.
  const float* memory_head;
  const float* hidden;
  float* memory;
  float* past_product;
  float* input;
  /// The same as `input`, but in a GRU.
  float* recurrent;
};

/// Those loops for this processor.
struct CellKernels {
  void (*forward)(CellKind cell, const CellRow& row, const float* input, const float* product);
  void (*backward)(CellKind cell, const CellRow& row, const CellGradients& d);
};

const CellKernels& cell_kernels();

}  // namespace symgraph::host

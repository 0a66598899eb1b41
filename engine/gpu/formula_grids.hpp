#pragma once

#include <span>

#include "symgraph/engine/gpu/grid.hpp"
#include "symgraph/engine/ir/formula.hpp"

namespace symgraph::grid {

/// One grid for a formula and, if several blocks share a reduction, another for their totals. There are no atomics, so
/// sums are in a fixed order.
Grids formula_grids(const Formula& formula);

/// The same for independent formulas, with one launch for all that have the same source. The operands are the reads of
/// all the formulas, then all their targets.
Grids batched_grids(std::span<const Formula> formulas);

}  // namespace symgraph::grid

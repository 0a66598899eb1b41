#pragma once

#include "symgraph/engine/gpu/thread_layout.hpp"

namespace symgraph::grid {

/// The grid of a formula, whose pointers are to its reads and then to its results. With more than one part, a reduction
/// leaves the totals of each part, in the compute type, instead of its result. The parts are the innermost axis of
/// those if the innermost loop is reduced, and otherwise the outermost.
Grid formula_grid(const Formula& formula, const ThreadLayout& layout);

}  // namespace symgraph::grid

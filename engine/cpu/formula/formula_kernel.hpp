#pragma once

#include "symgraph/engine/ir/formula.hpp"
#include "symgraph/engine/ir/kernel.hpp"

namespace symgraph::host {

/// Runs a formula tile by tile on up to `threads` threads.
Kernel formula_kernel(const Formula& formula, int threads);

}  // namespace symgraph::host

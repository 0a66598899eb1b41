#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Has the backward pass compute a large value again if a few cheap instructions give it from values that are kept
/// anyway, as with BatchNorm and relu after a convolution. Formulas do so in their own registers. For other kernels it
/// takes a step, which is only done where a chain can keep the result in the cache.
void rematerialize(Lowered& lowered);

}  // namespace symgraph

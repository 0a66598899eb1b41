#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Cuts the forward pass into segments, keeps only what passes between them, and has the backward pass run each segment
/// again when it gets there. Statistics and other small values are kept, so no state is updated twice.
void recompute(Lowered& lowered);

}  // namespace symgraph

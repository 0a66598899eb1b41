#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Gradient checkpointing, for `BindOptions::recompute`: cuts the forward pass into segments, and keeps only the values
/// that cross a cut. The backward pass runs each segment again just before it needs its values.
///
///     f1 f2 | f3 f4 | f5 f6    b6 b5 b4 b3 b2 b1    ->    f1 f2 | f3 f4 | f5 f6    b6 b5 f3 f4 b4 b3 f1 f2 b2 b1
///
/// Unlike `rematerialize` it repeats GEMMs and convolutions, and so trades most of a forward pass for memory.
/// Statistics and other small values are kept, so no state is updated twice.
void checkpoint_segments(Lowered& lowered);

}  // namespace symgraph

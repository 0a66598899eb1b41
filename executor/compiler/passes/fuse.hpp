#pragma once

#include "symgraph/engine/ir/program.hpp"

namespace symgraph {

/// Loop fusion: joins formulas over one shape, so that values pass between them in registers.
///
///     t = x * w
///     u = relu(t)     ->    one formula: s = sum(relu(x * w))
///     s = sum(u)
///
/// A formula moves down to its first reader, or up to the last step that it depends on. It stops at the result of a
/// reduction, and at a value that is read in another order than it was written. Element-wise work waits for memory, so
/// each value that is not stored saves most of a step's time.
void fuse(Program& program);

/// Appends `second`, which takes the values of `first` instead of loading them.
void append(Formula& first, const Formula& second);

}  // namespace symgraph

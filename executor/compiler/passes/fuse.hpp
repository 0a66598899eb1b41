#pragma once

#include "symgraph/engine/ir/program.hpp"

namespace symgraph {

/// Joins formulas over one shape, so that values pass between them in registers. A formula moves down to its first
/// reader, or up to the last step that it depends on. Stores that nothing reads any more are left for `prune`.
void fuse(Program& program);

/// Appends `second`, which takes the values of `first` instead of loading them.
void append(Formula& first, const Formula& second);

}  // namespace symgraph

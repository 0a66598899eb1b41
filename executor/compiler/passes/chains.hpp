#pragma once

#include "symgraph/engine/ir/program.hpp"

namespace symgraph {

/// Joins neighbouring steps that divide along the same axis into one, which takes a few samples or rows at a time
/// through all of them. What passes between them then stays in the cache and needs no room in the arena.
/// Every step must have its kernel.
void make_chains(Program& program);

}  // namespace symgraph

#pragma once

#include <span>
#include <vector>

#include "symgraph/graph/symbol.hpp"

namespace symgraph {

/// Makes one loop of those that differ only in what they stack, and drops the stacks that nothing reads.
///
///     h, ys = loop(f);  h, rs = loop(f)    ->    h, ys, rs = loop(f)
///
/// A loop's gradient asks for the values that it needs through a loop of its own, so without this pass training would
/// run every turn twice.
std::vector<Symbol> merge_loops(std::span<const Symbol> roots);

}  // namespace symgraph

#pragma once

#include <span>
#include <vector>

#include "symgraph/graph/symbol.hpp"

namespace symgraph {

/// Common subexpression elimination: merges nodes that apply the same operator, with the same attributes, to the same
/// inputs.
///
///     a = exp(x); b = exp(x); y = a + b    ->    a = exp(x); y = a + a
///
/// Gradients and expansions are written one operator at a time, and so repeat each other's work. Random operators must
/// have been expanded first, which gives each its own counter; otherwise two dropouts would share a mask.
std::vector<Symbol> simplify(std::span<const Symbol> roots);

}  // namespace symgraph

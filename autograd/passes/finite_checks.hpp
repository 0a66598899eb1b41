#pragma once

#include <span>
#include <vector>

#include "symgraph/graph/symbol.hpp"

namespace symgraph {

/// A typed graph that fails, naming the node, as soon as a variable, an output or a gradient is NaN or infinite.
std::vector<Symbol> with_finite_checks(std::span<const Symbol> roots);

}  // namespace symgraph

#pragma once

#include <span>
#include <vector>

#include "symgraph/graph/symbol.hpp"

namespace symgraph {

/// Merges nodes that apply the same operator to the same inputs. Random operators must have been expanded.
std::vector<Symbol> simplify(std::span<const Symbol> roots);

}  // namespace symgraph

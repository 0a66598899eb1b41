#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Drops the steps, and the results of formulas, that no delivery depends on.
void prune(Lowered& lowered);

}  // namespace symgraph

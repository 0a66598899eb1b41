#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Dead code elimination: drops the steps, and the results of formulas, that no output depends on.
///
///     {t = exp(x); y = t + 1}, storing t and y    ->    the same formula, storing y
///
/// It runs after every other pass, so that those may leave behind what they have replaced.
void prune(Lowered& lowered);

}  // namespace symgraph

#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Makes the steps that compute each result write it straight into its slot. Where the slot's old contents are still
/// needed, as those of a state may be, the result is copied there at the end of its phase.
void deliver(Lowered& lowered);

}  // namespace symgraph

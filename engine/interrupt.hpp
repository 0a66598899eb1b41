#pragma once

#include "symgraph/engine/api.hpp"

namespace SYMGRAPH_API symgraph {

/// Has every thread that plans a graph call `check` about twenty times a second, so that Ctrl-C need not wait for a
/// large plan. What it throws abandons the plan and reaches the caller, and executors stay usable. Null ends the calls.
void set_interrupt_check(void (*check)());

}  // namespace SYMGRAPH_API symgraph

#pragma once

#include "symgraph/executor/compiler/lower.hpp"
#include "symgraph/executor/compiler/memory_plan.hpp"

namespace symgraph {

/// A formula's name in the profile, such as `map add, maximum`.
std::string summarize(const Formula& formula);

/// Has the back end compile each formula.
void prepare_kernels(Program& program);

/// Turns views into addresses, and sorts the launches into their phases.
Plan assemble(Lowered lowered, const MemoryPlan& memory);

}  // namespace symgraph

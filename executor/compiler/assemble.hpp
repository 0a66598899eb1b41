#pragma once

#include <map>

#include "symgraph/executor/compiler/lower.hpp"
#include "symgraph/executor/compiler/memory_plan.hpp"

namespace symgraph {

/// A formula's name in the profile, such as `map add, maximum`.
std::string summarize(const Formula& formula);

/// Has the back end compile each formula.
void prepare_kernels(Program& program);

/// Turns views into addresses, and sorts the launches into their phases.
Plan assemble(Lowered lowered, const MemoryPlan& memory);

/// Fills in what follows from a sequence's launches, given for each slot that they touch whether they write it.
void complete(const Plan& plan, Sequence& sequence, const std::map<int, bool>& written);

}  // namespace symgraph

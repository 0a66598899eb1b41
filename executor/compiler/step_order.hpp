#pragma once

// Steps are large, so these move each one once at most, and leave alone those that are in place.

#include <vector>

#include "symgraph/engine/ir/program.hpp"

namespace symgraph {

/// Keeps the steps that have these indices, in this order.
void select_steps(std::vector<Step>& steps, const std::vector<int>& indices);

/// Steps of one phase keep their order.
void sort_by_phase(std::vector<Step>& steps);

}  // namespace symgraph

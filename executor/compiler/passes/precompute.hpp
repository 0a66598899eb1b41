#pragma once

#include "symgraph/executor/compiler/lower.hpp"
#include "symgraph/executor/runtime/model.hpp"

namespace symgraph {

/// Moves the precomputed values that later phases read out of the arena. They are known by how, and from which tensors,
/// they are computed, so a plan for a new input shape, or of another `bind`, finds the weights that this one packs.
Precomputed share_precomputed(Lowered& lowered, const Model& model);

}  // namespace symgraph

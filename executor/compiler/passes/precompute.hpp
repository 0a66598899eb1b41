#pragma once

#include "symgraph/executor/compiler/lower.hpp"
#include "symgraph/executor/runtime/model.hpp"

namespace symgraph {

/// Constant folding over parameters: in inference, values that depend on parameters alone get memory of their own, and
/// are computed again only after a parameter has been written.
///
///     each call: p = pack(w); y = gemm(x, p)    ->    when w changes: p = pack(w)
///                                                     each call:      y = gemm(x, p)
///
/// `Program` has already put such steps into the precompute phase. This gives each of their results a slot.
Precomputed set_aside_precomputed(Lowered& lowered);

/// Finds the memory for those, by a hash of their steps and source tensors. So the plans for other input shapes, and
/// other executors, share one packed copy of a weight.
void share_precomputed(Plan& plan, const Model& model);

}  // namespace symgraph

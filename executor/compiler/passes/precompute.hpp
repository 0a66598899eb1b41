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
/// `Program` has already put such steps into the precompute phase. Here each result is looked up by a hash of its steps
/// and source tensors, so the plans for other input shapes, and other executors, share one packed copy of a weight.
Precomputed share_precomputed(Lowered& lowered, const Model& model);

}  // namespace symgraph

#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Output aliasing: has the step that computes an output, a gradient or a new weight write it straight into its tensor.
///
///     t = w - rate * g; copy t to w    ->    w = w - rate * g
///
/// It applies when no later step reads the tensor's old contents; an update is first moved behind their last reader.
/// Otherwise, as for a state that backward still reads, the copy stays, at the end of its phase.
void alias_outputs(Lowered& lowered);

}  // namespace symgraph

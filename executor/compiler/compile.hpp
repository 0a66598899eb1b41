#pragma once

#include "symgraph/executor/runtime/model.hpp"

namespace symgraph {

/// The plan for a typed graph: its outputs and, in training, its new states and requested gradients.
Plan compile_graph(const Model& model, Roots roots, Goal goal);

/// The plan that fills the entries of `roots.carried` from `first` on.
Plan compile_carried(const Model& model, const Roots& roots, size_t first, Mode mode);

}  // namespace symgraph

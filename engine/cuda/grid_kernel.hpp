#pragma once

#include "symgraph/engine/cuda/context.hpp"
#include "symgraph/engine/gpu/grid.hpp"

namespace symgraph::cuda {

/// Launches the grids in turn. A thread that refuses its data makes the stream's next synchronisation throw `refusal`.
Kernel grid_kernel(Context& context, std::string name, grid::Grids grids, std::string refusal = {});

}  // namespace symgraph::cuda

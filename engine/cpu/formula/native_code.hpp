#pragma once

// Plain float32 arithmetic over dense rows is compiled to one loop, which keeps its values in registers and streams all
// its operands at once. It gives the interpreter's values, and is several times as fast.

#include <memory>
#include <optional>

#include "symgraph/engine/cpu/formula/tile_code.hpp"

namespace symgraph::host {

/// The largest tile that compiled code would want.
Tile native_tile(const Formula& formula, const std::vector<Loop>& loops);

/// Null unless the formula, its layout and the processor allow it.
std::unique_ptr<TileCode> native_code(const Formula& formula, const std::vector<Loop>& loops, const Tiling& tiling);

}  // namespace symgraph::host

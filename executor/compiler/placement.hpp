#pragma once

#include <cstddef>
#include <span>

namespace symgraph {

/// Memory that is needed from one step to another, both included.
struct Block {
  size_t bytes = 0;
  size_t first = 0;
  size_t last = 0;
  size_t offset = 0;
};

/// Gives each block an offset at which it meets no other while it is needed, and returns the size of the arena.
/// The blocks come in the order of their first steps.
size_t place_blocks(std::span<Block> blocks);

}  // namespace symgraph

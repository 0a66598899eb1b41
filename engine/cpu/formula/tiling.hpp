#pragma once

#include <optional>
#include <vector>

#include "symgraph/engine/ir/loop_nest.hpp"

namespace symgraph::host {

/// The most elements in a tile: enough to hide the interpreter, and few enough that its values stay in the L1 cache.
inline constexpr int64_t tile_elements = 512;

/// The size of one tile; those at the edges are smaller.
struct Tile {
  int64_t rows = 1;
  int64_t columns = 1;

  int64_t elements() const { return rows * columns; }
  bool operator==(const Tile&) const = default;
};

/// A loop nest cut into two-dimensional tiles. Consecutive tiles run through the reduced loops first.
class Tiling {
 public:
  /// For the interpreter: at most `tile_elements`, in the shape that suits the operands.
  explicit Tiling(std::vector<Loop> loops) : Tiling(std::move(loops), std::nullopt) {}
  /// Of the two innermost loops, and no larger than `largest`.
  Tiling(std::vector<Loop> loops, std::optional<Tile> largest);

  /// The loops within a tile.
  const Loop& row() const { return row_; }
  const Loop& column() const { return column_; }
  Tile full_tile() const { return full_; }

  int64_t tiles() const { return tiles_; }
  /// How many consecutive tiles feed the same results of a reduction.
  int64_t tiles_per_reduction() const { return tiles_per_reduction_; }

  /// Gives a tile's size, and fills in where it starts in each operand, in elements.
  Tile locate(int64_t tile, int64_t* offsets) const;

 private:
  enum class Role : uint8_t { outer, rows, columns };
  struct TileLoop {
    Loop loop;
    Role role = Role::outer;
  };

  Loop row_;
  Loop column_;
  Tile full_;
  /// Innermost first.
  std::vector<TileLoop> between_tiles_;
  int64_t tiles_ = 1;
  int64_t tiles_per_reduction_ = 1;
};

}  // namespace symgraph::host

#include "symgraph/engine/cpu/formula/tiling.hpp"

#include <algorithm>
#include <cstdlib>

#include "symgraph/engine/system/threads.hpp"

namespace symgraph::host {
namespace {

constexpr int64_t cache_line_floats = 16;

/// The loop along which some operand is dense although it is scattered along the columns, or `end`.
std::vector<Loop>::iterator transposed_loop(std::vector<Loop>& loops, const Loop& column) {
  return std::ranges::find_if(loops, [&](const Loop& loop) {
    for (size_t operand = 0; operand < loop.strides.size(); ++operand) {
      if (loop.strides[operand] == 1 && std::abs(column.strides[operand]) > 1) return true;
    }
    return false;
  });
}

Loop in_steps(Loop loop, int64_t step) {
  loop.extent = divide_up(loop.extent, step);
  for (int64_t& stride : loop.strides) stride *= step;
  return loop;
}

}  // namespace

Tiling::Tiling(std::vector<Loop> loops, std::optional<Tile> largest) : column_(loops.back()) {
  const bool reduces = std::ranges::any_of(loops, &Loop::reduced);
  loops.pop_back();
  if (loops.empty()) loops.push_back({1, std::vector<int64_t>(column_.strides.size()), column_.reduced});

  // A transposing tile is near square, so that it uses whole cache lines of both sides.
  auto row = reduces || largest ? loops.end() : transposed_loop(loops, column_);
  const bool transposes = row != loops.end();
  const int64_t widest =
      largest ? largest->columns : tile_elements / (transposes ? std::min(row->extent, cache_line_floats) : 1);
  if (!transposes) --row;
  row_ = *row;

  full_.columns = column_.extent;
  if (full_.columns > widest) {
    const int64_t even_share = divide_up(column_.extent, divide_up(column_.extent, widest));
    full_.columns = std::min(widest, divide_up(even_share, cache_line_floats) * cache_line_floats);
  }
  if (largest) {
    full_.rows = divide_up(row_.extent, divide_up(row_.extent, largest->rows));
  } else if (transposes || full_.columns == column_.extent) {
    full_.rows = std::min(row_.extent, tile_elements / full_.columns);
  }

  between_tiles_.push_back({in_steps(column_, full_.columns), Role::columns});
  for (auto loop = loops.rbegin(); loop != loops.rend(); ++loop) {
    between_tiles_.push_back(&*loop == &*row ? TileLoop{in_steps(row_, full_.rows), Role::rows} : TileLoop{*loop});
  }
  std::erase_if(between_tiles_, [](const TileLoop& between) { return between.loop.extent == 1; });
  std::ranges::stable_partition(between_tiles_, [](const TileLoop& between) { return between.loop.reduced; });
  for (const TileLoop& between : between_tiles_) {
    tiles_ *= between.loop.extent;
    if (between.loop.reduced) tiles_per_reduction_ *= between.loop.extent;
  }
}

Tile Tiling::locate(int64_t tile, int64_t* offsets) const {
  const size_t operands = column_.strides.size();
  std::fill_n(offsets, operands, 0);
  Tile size = full_;
  for (const auto& [loop, role] : between_tiles_) {
    const int64_t index = tile % loop.extent;
    tile /= loop.extent;
    for (size_t operand = 0; operand < operands; ++operand) offsets[operand] += index * loop.strides[operand];
    if (role == Role::rows) size.rows = std::min(size.rows, row_.extent - index * full_.rows);
    if (role == Role::columns) size.columns = std::min(size.columns, column_.extent - index * full_.columns);
  }
  return size;
}

}  // namespace symgraph::host

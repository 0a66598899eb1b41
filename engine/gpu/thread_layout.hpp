#pragma once

#include "symgraph/engine/gpu/grid.hpp"
#include "symgraph/engine/ir/loop_nest.hpp"

namespace symgraph::grid {

/// The longest row that a block holds in its registers.
inline constexpr int64_t longest_row = 16 * block_threads;

/// How a formula's loops are shared among threads. A thread takes one point of the kept loops. The points of the
/// reduced loops are dealt out to a `group` of threads in each of `parts` blocks. Along the innermost loop, a point is
/// `lanes` elements that move as one vector.
struct ThreadLayout {
  explicit ThreadLayout(const Formula& formula);

  /// With the innermost in steps of `lanes`.
  std::vector<Loop> loops;
  int lanes = 1;
  int64_t kept_points = 1;
  int64_t reduced_points = 1;
  /// A power of two.
  int64_t group = 1;
  int64_t parts = 1;

  /// Neighbouring threads then belong to one group, and otherwise take different kept points, so that loads coalesce.
  bool reduces_innermost() const { return loops.back().reduced; }
  int64_t points_per_thread() const;
  int64_t blocks_per_part() const;
};

}  // namespace symgraph::grid

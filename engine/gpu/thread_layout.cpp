#include "symgraph/engine/gpu/thread_layout.hpp"
#include "symgraph/engine/tensor/memory.hpp"

#include <algorithm>
#include <bit>

namespace symgraph::grid {
namespace {

constexpr int vector_lanes = 4;
constexpr int64_t warp = 32;
/// About what the largest GPUs hold at once.
constexpr int64_t threads_to_fill = 1 << 18;
/// How many points a thread reduces: enough to have several loads in flight, and few enough for float32 to stay
/// accurate.
constexpr int64_t fewest_points = 4;
constexpr int64_t most_points = 512;
/// A thread takes up to this many rather than leave a second launch to join the parts.
constexpr int64_t points_for_one_part = 32;

int64_t power_of_two_from(int64_t value) { return static_cast<int64_t>(std::bit_ceil(static_cast<uint64_t>(value))); }

/// Whether every operand is either constant along the innermost loop, or dense along it and aligned.
bool can_vectorize(const Formula& formula, const std::vector<Loop>& loops) {
  if (loops.back().extent % vector_lanes != 0) return false;
  for (size_t operand = 0; operand < loops.back().strides.size(); ++operand) {
    const size_t reads = formula.reads.size();
    const View& view = operand < reads ? formula.reads[operand] : formula.results[operand - reads].target;
    if (loops.back().strides[operand] == 0) continue;
    const auto is_aligned = [&](const Loop& loop) { return loop.strides[operand] % vector_lanes == 0; };
    if (loops.back().strides[operand] != 1 || view.offset % vector_lanes != 0 ||
        !std::all_of(loops.begin(), loops.end() - 1, is_aligned)) {
      return false;
    }
  }
  return true;
}

}  // namespace

ThreadLayout::ThreadLayout(const Formula& formula) : loops(loop_nest(formula)) {
  const bool holds_rows = formula.row_axis >= 0;
  if (can_vectorize(formula, loops) && (!holds_rows || reduces_innermost())) {
    lanes = vector_lanes;
    loops.back().extent /= lanes;
    for (int64_t& stride : loops.back().strides) stride *= lanes;
  }
  for (const Loop& loop : loops) (loop.reduced ? reduced_points : kept_points) *= loop.extent;

  // How many threads should share a kept point. Along the innermost loop, loads coalesce only if a warp shares one.
  int64_t sharers = holds_rows ? divide_up(reduced_points, fewest_points)
                               : std::max(std::min(threads_to_fill / kept_points, reduced_points / fewest_points),
                                          divide_up(reduced_points, most_points));
  if (reduces_innermost() && reduced_points > fewest_points)
    sharers = std::max(sharers, std::min(warp, reduced_points));
  // Otherwise a warp must span several kept points: 32 bytes if the data is in the cache, and more if it is not.
  const int64_t span = kept_points * reduced_points <= threads_to_fill / 2 ? 2 : 16;
  const int64_t neighbours = reduces_innermost() || holds_rows ? 1 : std::min(power_of_two_from(kept_points), span);
  group = std::min(power_of_two_from(sharers), block_threads / neighbours);
  if (!holds_rows && points_per_thread() > points_for_one_part)
    parts = std::min(divide_up(sharers, group), divide_up(points_per_thread(), points_for_one_part / 2));
}

int64_t ThreadLayout::points_per_thread() const { return divide_up(reduced_points, group * parts); }

int64_t ThreadLayout::blocks_per_part() const { return divide_up(kept_points * group, block_threads); }

}  // namespace symgraph::grid

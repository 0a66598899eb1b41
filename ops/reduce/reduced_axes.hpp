#pragma once

// What the reductions share, with MXNet's shapes or with NumPy's.

#include <algorithm>

#include "symgraph/ops/core/core.hpp"

namespace symgraph {

/// Which axes an operator takes away, and what becomes of them.
struct ReducedAxes {
  /// Left out, all axes.
  std::optional<std::vector<int64_t>> listed;
  bool keepdims = false;
  /// It takes those that are not listed.
  bool exclude = false;
  /// Whether taking every axis leaves none, rather than MXNet's one.
  bool makes_scalars = false;

  /// In order, from 0.
  std::vector<int> of(size_t rank) const {
    std::vector<int> axes = row_major(static_cast<int>(rank));
    if (!listed) return axes;
    std::vector<bool> is_listed(rank);
    for (const int64_t entry : *listed) {
      const int index = normalize_axis(entry, rank);
      require(!is_listed[index], "axis {} is listed twice", entry);
      is_listed[index] = true;
    }
    std::erase_if(axes, [&](int index) { return is_listed[index] == exclude; });
    return axes;
  }

  Dims output_shape(const Rule& r, Dims data) const {
    const Dims output = r.dims();
    if (keepdims) r.same(r.rank(data), r.rank(output));
    r.when_ranked(data, [*this, output](const Rule& r, const std::vector<Dim>& extents) {
      const std::vector<int> reduced = of(extents.size());
      std::vector<Dim> kept;
      for (int index = 0; index < std::ssize(extents); ++index) {
        if (!std::ranges::binary_search(reduced, index)) {
          kept.push_back(extents[index]);
        } else if (keepdims) {
          kept.emplace_back(1);
        }
      }
      r.same_shape(output, kept.empty() && !keepdims && !makes_scalars ? Pattern{1} : Pattern(kept));
    });
    return output;
  }
};

/// To MXNet's classic operators an empty list means all axes.
inline std::optional<std::vector<int64_t>> axes_or_all(const std::vector<int64_t>& list) {
  return list.empty() ? std::nullopt : std::optional(list);
}

template <Reduction reduction>
Symbol extreme(const Symbol& x, const std::vector<int>& axes) {
  for (const int axis : axes) require(x.shape()[axis] > 0, "axis {} is empty, so it has no extreme", axis);
  return core::reduce(reduction, x, axes);
}

inline Symbol product_over(const Symbol& x, const std::vector<int>& axes) {
  return core::reduce(Reduction::product, x, axes);
}

}  // namespace symgraph

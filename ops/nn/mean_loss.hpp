#pragma once

#include "symgraph/ops/core/core.hpp"

namespace symgraph {

/// The dtype of labels: any, and the data's unless something says otherwise.
inline Type label_type(const Rule& r, Type data) {
  const Type label = r.type(numeric);
  r.prefer(label, data);
  return label;
}

/// The operator's output: the mean of the losses where `counts`, of the same shape, is not 0.
inline Symbol mean_of_counted(const Expansion& e, const Symbol& losses, const Symbol& counts) {
  const AxisOrder all = row_major(losses.rank());
  const Symbol count = maximum(core::sum_over(core::as(losses.dtype(), counts), all), 1);
  return core::as(e.output_type().dtype,
                  core::reshape_to(core::sum_over(core::masked(counts, losses), all) / count, {1}));
}

}  // namespace symgraph

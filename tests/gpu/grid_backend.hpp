#pragma once

#include "symgraph/engine/cpu/cpu_backend.hpp"
#include "symgraph/engine/gpu/formula_grids.hpp"
#include "symgraph/engine/gpu/plans.hpp"

namespace testing {

/// The CPU back end with a GPU's own plans in place of its own. Library calls stay on oneDNN.
class GridBackend : public symgraph::host::CpuBackend {
 public:
  using Program = symgraph::Program;
  using View = symgraph::View;

  GridBackend() : CpuBackend({.threads = 1}) {}

  View gather(Program& program, const View& data, const View& indices) const override {
    return symgraph::grid::gather(program, data, indices);
  }
  View scatter_add(Program& program, const View& values, const View& indices, int64_t extent) const override {
    return symgraph::grid::scatter_add(program, values, indices, extent);
  }
  std::optional<View> pool_gradient(Program& program, const symgraph::PoolingSpec& spec, const View& gradient,
                                    const View& data) const override {
    return symgraph::grid::pool_gradient(program, spec, gradient, data);
  }
  /// Sorting a GPU's keys must give the order of the values. The CPU sorts signed integers, so the top bit is flipped.
  View sort(Program& program, const View& keys, bool descending, int64_t count) const override {
    const symgraph::Expr unsigned_keys = symgraph::grid::sort_keys(program, keys, descending);
    return CpuBackend::sort(program, program.map(unsigned_keys + -0x1p63, symgraph::DType::int64), false, count);
  }
};

}  // namespace testing

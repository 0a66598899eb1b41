#pragma once

#include "symgraph/engine/ir/epilogue.hpp"
#include "symgraph/engine/ir/program.hpp"

namespace symgraph::grid {

/// The epilogue if, but for its scale, it is what NVIDIA's libraries offer: a bias, a residual and a relu, on dense
/// and aligned matrices of that many columns.
std::optional<Epilogue> for_libraries(const Program& program, Epilogue epilogue, int64_t columns);

/// An operand of an epilogue, which has the axes of the formula that it came from, as a dense view of another shape.
View as_dense(const View& operand, const Shape& shape, const AxisOrder& order);

}  // namespace symgraph::grid

#pragma once

#include "symgraph/engine/epilogue.hpp"
#include "symgraph/engine/program.hpp"

namespace symgraph::grid {

/// Whether, but for its scale, an epilogue is what NVIDIA's libraries offer: a bias, a residual and a relu, on dense
/// and aligned matrices of that many columns.
bool suits_libraries(const Program& program, const Epilogue& epilogue, int64_t columns);

/// An operand of an epilogue, which has the axes of the formula that it came from, as a dense view of another shape.
View as_dense(const View& operand, const Shape& shape, const AxisOrder& order);

}  // namespace symgraph::grid

#include "symgraph/engine/gpu/epilogue.hpp"

#include <cmath>
#include <utility>

#include "symgraph/engine/gpu/plans.hpp"

namespace symgraph::grid {

std::optional<Epilogue> for_libraries(const Program& program, Epilogue epilogue, int64_t columns) {
  // A residual whose rows are all the same is a bias.
  if (epilogue.residual && epilogue.residual->row_stride == 0 && !epilogue.shift)
    epilogue.shift = std::exchange(epilogue.residual, std::nullopt)->view;
  const auto is_plain = [&](const Epilogue::Matrix& matrix) {
    return matrix.row_stride == columns && is_aligned(program, matrix.view);
  };
  const bool is_relu_or_nothing = !epilogue.slope && !epilogue.slopes && epilogue.high == INFINITY &&
                                  (epilogue.low == 0 || epilogue.low == -INFINITY);
  const bool suits = is_relu_or_nothing && is_plain(epilogue.target) &&
                     (!epilogue.residual || is_plain(*epilogue.residual)) &&
                     (!epilogue.shift || is_aligned(program, *epilogue.shift));
  return suits ? std::optional(std::move(epilogue)) : std::nullopt;
}

View as_dense(const View& operand, const Shape& shape, const AxisOrder& order) {
  View view = View::dense(operand.buffer, operand.dtype, shape, order);
  view.offset = operand.offset;
  return view;
}

}  // namespace symgraph::grid

#include "symgraph/engine/ir/loop_nest.hpp"

#include <algorithm>

namespace symgraph {
namespace {

bool continues(const Loop& outer, const Loop& inner) {
  return outer.reduced == inner.reduced &&
         std::ranges::equal(outer.strides, inner.strides,
                            [&](int64_t stride, int64_t step) { return stride == step * inner.extent; });
}

}  // namespace

std::vector<Loop> loop_nest(const Formula& formula) {
  std::vector<const View*> operands;
  operands.reserve(formula.reads.size() + formula.results.size());
  for (const View& read : formula.reads) operands.push_back(&read);
  for (const Formula::Result& result : formula.results) operands.push_back(&result.target);

  // Ties go to the last operand, a result: scattered writes cost more than scattered reads.
  const View* lead = operands.back();
  for (const View* operand : operands) {
    if (operand->buffer != View::positions && operand->distinct_elements() >= lead->distinct_elements()) lead = operand;
  }

  const Formula::Result* reduction = formula.reduction();
  std::vector<Loop> loops;
  for (const int axis : lead->order()) {
    if (formula.shape[axis] == 1) continue;
    const bool is_reduced = reduction != nullptr ? reduction->target.strides[axis] == 0 : axis == formula.row_axis;
    Loop loop{formula.shape[axis], {}, is_reduced};
    for (const View* operand : operands) loop.strides.push_back(operand->strides[axis]);
    if (!loops.empty() && continues(loops.back(), loop)) {
      loop.extent *= loops.back().extent;
      loops.pop_back();
    }
    loops.push_back(std::move(loop));
  }
  if (loops.empty()) loops.push_back({1, std::vector<int64_t>(operands.size(), 1)});
  return loops;
}

}  // namespace symgraph

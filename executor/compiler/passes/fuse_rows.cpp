#include "symgraph/executor/compiler/passes/fuse_rows.hpp"

#include <algorithm>
#include <utility>

#include "symgraph/engine/ir/backend.hpp"
#include "symgraph/engine/ir/loop_nest.hpp"
#include "symgraph/executor/compiler/accesses.hpp"
#include "symgraph/executor/compiler/passes/fuse.hpp"

namespace symgraph {
namespace {

/// Each value takes registers for a thread's whole share of the row.
constexpr size_t most_row_instructions = 96;
constexpr size_t most_row_reads = 16;
/// How many unrelated steps may lie between two members.
constexpr size_t longest_gap = 8;
/// Up to this size, saving launches pays for reading a row that is scattered in memory.
constexpr int64_t few_row_elements = 1 << 17;

/// The axis that a formula reduces, if there is exactly one; otherwise negative.
int reduced_axis(const Formula& formula) {
  const Formula::Result* reduction = formula.reduction();
  int found = -1;
  for (int axis = 0; reduction != nullptr && axis < formula.shape.rank(); ++axis) {
    if (formula.shape[axis] == 1 || reduction->target.strides[axis] != 0) continue;
    if (found >= 0) return -1;
    found = axis;
  }
  return found;
}

/// The formula over whole rows, with instructions for its reductions. None if it works on something else.
std::optional<Formula> over_rows(Formula formula, const Shape& shape, int axis) {
  Shape totals = shape;
  totals[axis] = 1;
  const bool fits = formula.reduction() != nullptr ? formula.shape == shape && reduced_axis(formula) == axis
                                                   : formula.shape == shape || formula.shape == totals;
  if (!fits) return std::nullopt;
  formula.shape = shape;
  formula.row_axis = axis;
  for (View& read : formula.reads) read = read.broadcast(shape);
  for (auto& [value, target, reduction] : formula.results) {
    target = target.broadcast(shape);
    if (reduction == Reduction::none) continue;
    const DType dtype = formula.code[value].dtype;
    value = formula.emit({Instruction::Kind::reduce, dtype, combiner(reduction), {value, -1, -1}});
    if (dtype != target.dtype)
      value = formula.emit({.kind = Instruction::Kind::convert, .dtype = target.dtype, .arguments = {value, -1, -1}});
    reduction = Reduction::none;
  }
  return formula;
}

const View* target_in(const Formula& formula, const View& read) {
  for (const Formula::Result& result : formula.results) {
    if (result.target.buffer == read.buffer) return &result.target;
  }
  return nullptr;
}

bool can_append(const Formula& rows, const Formula& next) {
  const auto is_read_as_written = [&](const View& read) {
    const View* target = target_in(rows, read);
    return target == nullptr || *target == read;
  };
  return rows.code.size() + next.code.size() <= most_row_instructions &&
         rows.reads.size() + next.reads.size() <= most_row_reads && std::ranges::all_of(next.reads, is_read_as_written);
}

}  // namespace

void fuse_rows(Lowered& lowered) {
  std::vector<Step>& steps = lowered.program.steps;
  const std::vector<Accesses> accesses = list_accesses(lowered.program);
  const auto can_move = [&](const Step& step) {
    const auto is_its_own = [&](const Formula::Result& r) { return accesses[r.target.buffer].writers.size() == 1; };
    return step.formula && step.formula->row_axis < 0 && std::ranges::all_of(step.formula->results, is_its_own);
  };
  for (size_t first = 0; first < steps.size(); ++first) {
    if (!can_move(steps[first])) continue;
    const Formula& reduction = *steps[first].formula;
    const int axis = reduced_axis(reduction);
    if (axis < 0 || reduction.shape[axis] > lowered.program.backend().longest_fused_row()) continue;
    if (reduction.shape.elements() > few_row_elements && !loop_nest(reduction).back().reduced) continue;

    Formula rows = *over_rows(reduction, reduction.shape, axis);
    size_t last = first;
    for (size_t index = first + 1; index < std::min(steps.size(), last + 1 + longest_gap); ++index) {
      const Step& step = steps[index];
      if (step.phase != steps[first].phase) break;
      if (std::ranges::none_of(step.reads(), [&](const View& read) { return target_in(rows, read) != nullptr; }))
        continue;
      const auto next = can_move(step) ? over_rows(*step.formula, rows.shape, axis) : std::nullopt;
      if (!next || !can_append(rows, *next)) break;
      append(rows, *next);
      // The joined formula takes the place of its last member, and the others are left to be pruned.
      steps[std::exchange(last, index)].formula->results.clear();
    }
    if (last != first) steps[last].formula = std::move(rows);
  }
}

}  // namespace symgraph

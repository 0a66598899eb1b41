#include "symgraph/executor/compiler/passes/fuse_epilogues.hpp"

#include <algorithm>
#include <cmath>

#include "symgraph/engine/ir/epilogue.hpp"
#include "symgraph/engine/ir/loop_nest.hpp"
#include "symgraph/executor/compiler/accesses.hpp"
#include "symgraph/executor/compiler/step_order.hpp"

namespace symgraph {
namespace {

/// Reads a formula backward from its result, taking off one part of an epilogue after another.
class Matcher {
 public:
  /// `source` is the read that a kernel wrote, as a dense matrix of that many columns.
  Matcher(const Formula& formula, size_t source, int64_t columns)
      : formula_(&formula), loops_(loop_nest(formula)), source_(source), columns_(columns) {}

  std::optional<Epilogue> match() {
    const std::optional<int64_t> target_stride = row_stride(formula_->reads.size());
    if (!target_stride || row_stride(source_) != columns_) return std::nullopt;
    epilogue_.target = {formula_->results[0].target, *target_stride};
    int value = formula_->results[0].value;
    value = take_bound(value, Primitive::minimum, epilogue_.high);
    value = take_bound(value, Primitive::maximum, epilogue_.low);
    value = take_affine(take_residual(take_leak(value)));
    return read_of(value) == source_ ? std::optional(epilogue_) : std::nullopt;
  }

 private:
  const Instruction& at(int value) const { return formula_->code[value]; }
  bool is(int value, Primitive primitive) const {
    return at(value).kind == Instruction::Kind::compute && at(value).primitive == primitive;
  }
  std::optional<size_t> read_of(int value) const {
    return at(value).kind == Instruction::Kind::load ? std::optional<size_t>(at(value).read) : std::nullopt;
  }
  std::optional<double> number(int value) const {
    const bool is_number = at(value).kind == Instruction::Kind::constant && !std::isnan(at(value).constant);
    return is_number ? std::optional(at(value).constant) : std::nullopt;
  }

  /// Of an operand with dense rows. It is 0 if they are all the same.
  std::optional<int64_t> row_stride(size_t operand) const {
    if (loops_.size() > 2 || loops_.back().strides[operand] != 1) return std::nullopt;
    if (loops_.size() == 1) return columns_;
    return loops_.back().extent == columns_ ? std::optional(loops_[0].strides[operand]) : std::nullopt;
  }
  std::optional<View> vector(int value) const {
    const std::optional<size_t> read = read_of(value);
    const bool is_one_row = formula_->shape.elements() == columns_;
    if (!read || read == source_ || row_stride(*read) != (is_one_row ? columns_ : 0)) return std::nullopt;
    return formula_->reads[*read];
  }

  int take_bound(int value, Primitive primitive, double& bound) const {
    const auto [x, limit, unused] = at(value).arguments;
    if (!is(value, primitive) || !number(limit)) return value;
    bound = *number(limit);
    return x;
  }

  /// x > 0 ? x : x * slope
  int take_leak(int value) {
    const auto [condition, x, product] = at(value).arguments;
    if (!is(value, Primitive::select) || !is(condition, Primitive::less) || !is(product, Primitive::multiply) ||
        number(at(condition).arguments[0]) != 0 || at(condition).arguments[1] != x || at(product).arguments[0] != x) {
      return value;
    }
    epilogue_.slope = number(at(product).arguments[1]);
    epilogue_.slopes = vector(at(product).arguments[1]);
    return epilogue_.slope || epilogue_.slopes ? x : value;
  }

  int take_residual(int value) {
    for (size_t side = 0; side < 2 && is(value, Primitive::add); ++side) {
      const std::optional<size_t> read = read_of(at(value).arguments.at(side));
      if (!read || read == source_ || !row_stride(*read)) continue;
      epilogue_.residual = {formula_->reads[*read], *row_stride(*read)};
      return at(value).arguments.at(1 - side);
    }
    return value;
  }

  int take_affine(int value) {
    const auto [x, second, third] = at(value).arguments;
    if (is(value, Primitive::multiply_add) && vector(second) && vector(third)) {
      epilogue_.scale = vector(second);
      epilogue_.shift = vector(third);
      return x;
    }
    if (!is(value, Primitive::add) || !vector(second)) return value;
    epilogue_.shift = vector(second);
    return x;
  }

  const Formula* formula_;
  std::vector<Loop> loops_;
  size_t source_;
  int64_t columns_;
  Epilogue epilogue_;
};

std::optional<Epilogue> as_epilogue(const Step& kernel, const Formula& formula) {
  const View& result = kernel.kernel_writes[0];
  const auto source = std::ranges::find(formula.reads, result.buffer, &View::buffer);
  const auto is_float32 = [](const Instruction& instruction) { return instruction.dtype == DType::float32; };
  if (formula.results.size() != 1 || formula.reduction() != nullptr || !std::ranges::all_of(formula.code, is_float32) ||
      formula.shape.elements() != result.elements() || source->offset != 0) {
    return std::nullopt;
  }
  return Matcher(formula, source - formula.reads.begin(), kernel.columns).match();
}

}  // namespace

void fuse_epilogues(Lowered& lowered) {
  std::vector<Step>& steps = lowered.program.steps;
  std::vector<Accesses> accesses = list_accesses(lowered.program);
  for (const Lowered::Output& output : lowered.outputs) accesses[output.value.buffer].readers.clear();
  const size_t count = steps.size();
  for (size_t index = 0; index < count; ++index) {
    if (!steps[index].with_epilogue) continue;
    const Step step = steps[index];  // A copy, since `with_epilogue` may append steps.
    const std::vector<int>& readers = accesses[step.kernel_writes[0].buffer].readers;
    if (readers.size() != 1) continue;
    const Step& reader = steps[readers[0]];
    const auto epilogue =
        reader.formula && reader.phase == step.phase ? as_epilogue(step, *reader.formula) : std::nullopt;
    lowered.program.origin = step.origin;
    auto fused = epilogue ? step.with_epilogue(lowered.program, step.kernel_reads, *epilogue) : std::nullopt;
    if (!fused) continue;
    // The kernel takes the formula's place, where all operands are ready, and the old one is left to be pruned.
    fused->phase = step.phase;
    fused->origin = step.origin;
    steps[readers[0]] = std::move(*fused);
  }
  sort_by_phase(steps);
}

}  // namespace symgraph

// The algebra of shapes. Each relation returns true once it has nothing more to say.

#include <algorithm>
#include <utility>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/infer/solver.hpp"

namespace symgraph {
namespace {

/// The known operands of a sum or a product, combined.
struct Partial {
  int64_t value;
  std::vector<int> open;
  /// A known operand, to explain the result by.
  int cause = -1;
};

Partial combine_known(Solver& solver, const std::vector<int>& operands, bool multiply) {
  Partial partial{multiply ? 1 : 0};
  for (const int operand : operands) {
    const std::optional<int64_t> value = solver.value(operand);
    if (!value) {
      partial.open.push_back(operand);
      continue;
    }
    const bool overflows = multiply ? __builtin_mul_overflow(partial.value, *value, &partial.value)
                                    : __builtin_add_overflow(partial.value, *value, &partial.value);
    require(!overflows, "an extent is too large");
    if (partial.cause < 0) partial.cause = operand;
  }
  return partial;
}

bool solve_sum(Solver& solver, const std::vector<int>& terms, int total) {
  const Partial known = combine_known(solver, terms, false);
  if (known.open.empty()) {
    solver.derive(total, known.value, known.cause < 0 ? total : known.cause);
    return true;
  }
  const std::optional<int64_t> whole = solver.value(total);
  if (!whole) return false;
  require(*whole >= known.value, "an extent of {} is too small: it must be at least {}", *whole, known.value);
  if (known.open.size() == 1) solver.derive(known.open[0], *whole - known.value, total);
  return known.open.size() == 1;
}

bool solve_product(Solver& solver, const std::vector<int>& factors, int product) {
  const Partial known = combine_known(solver, factors, true);
  if (known.open.empty() || known.value == 0) {
    solver.derive(product, known.value, known.cause < 0 ? product : known.cause);
    return true;
  }
  const std::optional<int64_t> whole = solver.value(product);
  if (!whole) return false;
  require(*whole % known.value == 0, "{} is not divisible by {}", *whole, known.value);
  if (known.open.size() == 1) solver.derive(known.open[0], *whole / known.value, product);
  return known.open.size() == 1;
}

using Combination = Solver::Definition::Kind;

Dim relate_all(Solver& solver, const std::vector<Dim>& operands, Combination kind) {
  const auto solve = kind == Combination::sum ? solve_sum : solve_product;
  std::vector<int> ids;
  std::ranges::transform(operands, std::back_inserter(ids), [&](Dim operand) { return solver.extent_of(operand); });
  if (ids.size() == 1) return {&solver, ids[0]};
  std::vector<int> watched = ids;
  const int result = watched.emplace_back(solver.new_extent());
  if (solver.keeps_definitions) solver.define({kind, ids, result});
  solver.watch(watched, [&solver, ids = std::move(ids), result, solve] { return solve(solver, ids, result); });
  return {&solver, result};
}

/// `whole` is `parts` one after another.
bool solve_join(Solver& solver, const std::vector<Dims>& parts, Dims whole) {
  std::vector<int> ranks;
  std::ranges::transform(parts, std::back_inserter(ranks), [&](Dims part) { return solver.rank(part); });
  const int64_t least = combine_known(solver, ranks, false).value;
  const int64_t rank = solver.value(solver.rank(whole)).value_or(least);
  require(rank >= least, "a rank of {} is too small: it must be at least {}", rank, least);
  if (!solve_sum(solver, ranks, solver.rank(whole))) return false;
  const std::vector<int> all = solver.axes(whole);
  auto next = all.begin();
  for (const Dims part : parts) {
    for (const int axis : solver.axes(part)) solver.unify(axis, *next++);
  }
  return true;
}

bool solve_broadcast_axis(Solver& solver, int a, int b, int result) {
  const std::optional<int64_t> first = solver.value(a);
  const std::optional<int64_t> second = solver.value(b);
  if (first && second && *first != 1 && *second != 1) solver.unify(a, b);
  if (first && (*first != 1 || second == 1)) solver.unify(result, a);
  if (second && *second != 1) solver.unify(result, b);
  return first && second;
}

Solver& solver_of(Dim a, Dim b) { return a.solver != nullptr ? *a.solver : *b.solver; }

}  // namespace

Dim Rule::sum(const std::vector<Dim>& terms) const { return relate_all(*solver_, terms, Combination::sum); }

Dim Rule::product(const std::vector<Dim>& factors) const { return relate_all(*solver_, factors, Combination::product); }

Dim operator+(Dim a, Dim b) {
  if (a.solver == nullptr && b.solver == nullptr) return a.id + b.id;
  return b.solver == nullptr && b.id == 0 ? a : Rule(solver_of(a, b)).sum({a, b});
}

Dim operator-(Dim a, Dim b) {
  if (a.solver == nullptr && b.solver == nullptr) return a.id - b.id;
  const Rule rule(solver_of(a, b));
  const Dim difference = rule.dim();
  rule.same(a, difference + b);
  return difference;
}

Dim operator*(Dim a, Dim b) {
  if (a.solver == nullptr && b.solver == nullptr) return Shape{a.id, b.id}.elements();
  return b.solver == nullptr && b.id == 1 ? a : Rule(solver_of(a, b)).product({a, b});
}

Dim Rule::elements(Dims shape) const {
  const Dim count = dim();
  when_ranked(shape, [count](const Rule& r, const std::vector<Dim>& axes) { r.same(count, r.product(axes)); });
  return count;
}

Dims Rule::join(const Pattern& pattern) const {
  Solver& solver = *solver_;
  std::vector<Dims> runs;
  std::vector<int> axes;
  for (const Pattern::Part& part : pattern.parts) {
    if (const Dim* axis = std::get_if<Dim>(&part.part)) {
      axes.push_back(solver.extent_of(*axis));
      continue;
    }
    if (!axes.empty()) runs.push_back(solver.new_shape(std::exchange(axes, {})));
    runs.push_back(std::get<Dims>(part.part));
  }
  if (!axes.empty() || runs.empty()) runs.push_back(solver.new_shape(std::move(axes)));
  if (runs.size() == 1) return runs[0];

  const Dims whole = solver.new_shape();
  std::vector<int> ranks{solver.rank(whole)};
  for (const Dims run : runs) ranks.push_back(solver.rank(run));
  solver.watch(ranks, [&solver, runs, whole] { return solve_join(solver, runs, whole); });
  return whole;
}

Dim Rule::windows(Dim extent, int64_t span, int64_t stride, bool round_up) const {
  Solver& solver = *solver_;
  const std::array ids{solver.extent_of(extent), solver.new_extent()};
  if (solver.keeps_definitions)
    solver.define({Combination::sum, {ids[0]}, ids[1], stride - span + (round_up ? stride - 1 : 0), stride});
  solver.watch(ids, [&solver, input = ids[0], count = ids[1], span, stride, round_up] {
    if (const std::optional<int64_t> size = solver.value(input)) {
      require(*size >= span, "a window of {} does not fit in an extent of {}, padding included", span, *size);
      const int64_t slack = *size - span;
      solver.derive(count, slack / stride + (round_up && slack % stride != 0 ? 2 : 1), input);
      return true;
    }
    // With a larger stride several extents give the same count, so the input stays open.
    const std::optional<int64_t> windows = solver.value(count);
    if (!windows || stride != 1) return false;
    require(*windows > 0 && *windows <= INT64_MAX - span, "there cannot be {} windows", *windows);
    solver.derive(input, *windows + span - 1, count);
    return true;
  });
  return {solver_, ids[1]};
}

Dims Rule::broadcast(Dims a, Dims b) const {
  Solver& solver = *solver_;
  const Dims result = dims();
  const std::array ranks{solver.rank(a), solver.rank(b)};
  solver.watch(ranks, [&solver, a, b, result, ranks] {
    if (!solver.value(ranks[0]) || !solver.value(ranks[1])) return false;
    std::array operands{solver.axes(a), solver.axes(b)};
    const size_t longer = operands[0].size() >= operands[1].size() ? 0 : 1;
    solver.unify(solver.rank(result), ranks.at(longer));
    const std::vector<int> axes = solver.axes(result);
    for (std::vector<int>& operand : operands) {
      while (operand.size() < axes.size()) operand.insert(operand.begin(), solver.fixed_extent(1));
    }
    for (size_t i = 0; i < axes.size(); ++i) {
      const std::array pair{operands[0][i], operands[1][i]};
      if (solver.keeps_definitions) solver.define({Combination::broadcast, {pair[0], pair[1]}, axes[i]});
      solver.watch(pair,
                   [&solver, pair, axis = axes[i]] { return solve_broadcast_axis(solver, pair[0], pair[1], axis); });
    }
    return true;
  });
  return result;
}

}  // namespace symgraph

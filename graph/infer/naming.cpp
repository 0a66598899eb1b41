// Gives open extents in terms of the named ones, from the relations that the solver could not finish.
//
//     x: (batch, sequence, 768);  y = reshape(x, (-1, 64))    ->    y: (12*batch*sequence, 64)
//
// The terms are for people to read, and no plan depends on them.

#include <algorithm>

#include "symgraph/graph/infer/solver.hpp"

namespace symgraph {

void Solver::name_extent(int extent, int64_t name) {
  const auto [first, is_new] = extents_by_name_.try_emplace(name, extent);
  Variable& variable = variables_[root(variables_, extent)];
  if (variable.label == 0) variable.label = name;
  if (variable.fact >= 0) facts_[variable.fact].name = extent_name(name);
  if (!is_new) guarded([&] { unify(first->second, extent); });
}

void Solver::define(Definition definition) {
  if (keeps_definitions) definitions_.push_back(std::move(definition));
}

std::optional<Term> Solver::term_of(int extent) {
  if (const std::optional<int64_t> number = value(extent))
    return Term(*number).is_manageable() ? std::optional(Term(*number)) : std::nullopt;
  const int id = root(variables_, extent);
  if (variables_[id].label != 0) return Term(std::string(extent_name(variables_[id].label)));
  const auto found = terms_.find(id);
  return found != terms_.end() ? std::optional(found->second) : std::nullopt;
}

bool Solver::set_term(int extent, const std::optional<Term>& term, int cause) {
  if (!term || !term->is_manageable() || value(extent) || term_of(extent)) return false;
  const std::optional<int64_t> number = term->number();
  if (!number) terms_.emplace(root(variables_, extent), *term);
  if (number >= 0) guarded([&] { derive(extent, *number, cause); });
  return !number || number >= 0;
}

bool Solver::apply(const Definition& definition) {
  using enum Definition::Kind;
  const auto& [kind, operands, result, offset, divisor] = definition;
  Term known = kind == product ? 1 : 0;
  std::vector<int> open;
  for (const int operand : operands) {
    const std::optional<Term> term = term_of(operand);
    if (!term) open.push_back(operand);
    if (!term || (kind == broadcast && term == 1)) continue;
    if (kind == broadcast && known != 0 && known != term) return false;
    known = kind == product ? known * *term : kind == sum ? known + *term : *term;
    if (!known.is_manageable()) return false;
  }
  // Broadcasting takes a named extent not to be 1.
  if (kind == broadcast && known != 0) return set_term(result, known, operands[0]);
  if (kind == broadcast) return open.empty() && set_term(result, 1, operands[0]);
  const int cause = operands.empty() ? result : operands[0];
  if (open.empty())
    return Term(std::max(std::abs(offset), divisor)).is_manageable() &&
           set_term(result, (known + offset) / divisor, cause);
  const std::optional<Term> whole = term_of(result);
  if (open.size() > 1 || !whole || offset != 0 || divisor != 1) return false;
  return set_term(open[0], kind == sum ? *whole + known * -1 : whole->quotient(known), result);
}

void Solver::name_open_extents() {
  // What flows forward takes one sweep. The limit keeps a long backward flow from taking quadratic time.
  constexpr int most_sweeps = 16;
  bool has_changed = true;
  for (int sweep = 0; has_changed && sweep < most_sweeps; ++sweep) {
    has_changed = false;
    // A number that follows may wake relations that add definitions.
    for (size_t i = 0; i < definitions_.size(); ++i) has_changed |= apply(definitions_[i]);
  }
}

}  // namespace symgraph

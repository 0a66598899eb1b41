#pragma once

#include <algorithm>
#include <span>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/elementwise/spellings.hpp"

namespace symgraph {

/// A function of one tensor, element by element.
struct UnaryFunction {
  /// The name, then the aliases.
  std::string_view names;
  std::string_view doc;
  DTypeSet dtypes;
  Expr (*formula)(const Expr& x);
  /// From the output's gradient, the input and the output. Null if the gradient is zero.
  Symbol (*derivative)(const Symbol& dy, const Symbol& x, const Symbol& y);
};

struct UnaryOp {
  UnaryOp() = default;
  UnaryOp(const UnaryFunction& function) : function(&function), name(first_word(function.names)), doc(function.doc) {}

  void traits(Traits& t) const {
    t.keeps_terms = name == "negative";
    t.is_sigmoid = name == "sigmoid";
  }
  void relate(const Rule& r) const { core::relate_same_type(r, function->dtypes); }
  Expr prepare(const Binder& b) const { return function->formula(b.input()); }
  void gradient(Backward& g) const {
    if (function->derivative != nullptr) g.set(0, function->derivative(g.output_grad(), g.input(), g.output()));
  }

  const UnaryFunction* function = nullptr;
  std::string_view name;
  std::string_view doc;
};

/// Leaves integers as they are, even those that float64 could not hold.
template <Expr (*round)(const Expr&)>
Expr rounded(const Expr& x) {
  return is_floating(x.dtype()) ? round(x) : x;
}

/// The row of a table that has this name; a misspelt one does not compile.
consteval const UnaryFunction& row_of(std::span<const UnaryFunction> table, std::string_view name) {
  return *std::ranges::find(table, name, [](const UnaryFunction& row) { return first_word(row.names); });
}

inline void add_unary_functions(Registry& ops, std::span<const UnaryFunction> table) {
  for (const UnaryFunction& function : table) ops.add(UnaryOp(function), later_words(function.names));
}

}  // namespace symgraph

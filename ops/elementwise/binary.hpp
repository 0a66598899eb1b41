#pragma once

#include "symgraph/ops/core/core.hpp"

namespace symgraph {

/// A function of two operands, element by element. MXNet has up to four operators for one.
struct BinaryFunction {
  /// From the output's gradient, both operands and the output. Null if the gradient is zero.
  using Derivative = Symbol (*)(const Symbol& dy, const Operand& a, const Operand& b, const Symbol& y);

  /// Each is an operator's name, then its aliases, with spaces between; empty if there is no such operator.
  struct Names {
    std::string_view same_shape;
    std::string_view broadcast;
    std::string_view scalar;
    /// With the scalar on the left.
    std::string_view reversed;
  };

  Names names;
  std::string_view doc;
  DTypeSet dtypes;
  Expr (*formula)(const Expr& a, const Expr& b);
  Derivative by_lhs = nullptr;
  Derivative by_rhs = nullptr;
  /// Whether the forms with a number give just what the broadcasting form gives with that number in a tensor.
  bool lifts_number = false;
};

/// The operator that fits the operands. Without a reversed form, `mirror` is the function with its operands swapped.
Symbol apply_binary(const BinaryFunction& function, const Operand& lhs, const Operand& rhs, const Name& name,
                    const BinaryFunction* mirror = nullptr);
Symbol apply_broadcast(const BinaryFunction& function, const Symbol& lhs, const Symbol& rhs, const Name& name);

void add_binary_function(Registry& ops, const BinaryFunction& function);

}  // namespace symgraph

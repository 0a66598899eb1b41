// Truth values. Whatever is not zero is true, NaN included.

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/elementwise/binary.hpp"
#include "symgraph/ops/elementwise/unary.hpp"

namespace symgraph {
namespace {

using X = const Expr&;
using O = const Operand&;

constexpr BinaryFunction conjunction{
    {"_logical_and _Logical_And", "broadcast_logical_and", "_logical_and_scalar _LogicalAndScalar"},
    "1 where neither a nor b is zero, else 0.",
    any_dtype,
    [](X a, X b) { return math::select(b, a != 0, 0); }};

constexpr BinaryFunction disjunction{
    {"_logical_or _Logical_Or", "broadcast_logical_or", "_logical_or_scalar _LogicalOrScalar"},
    "0 where both a and b are zero, else 1.",
    any_dtype,
    [](X a, X b) { return math::select(b, 1, a != 0); }};

constexpr BinaryFunction exclusion{
    {"_logical_xor _Logical_Xor", "broadcast_logical_xor", "_logical_xor_scalar _LogicalXorScalar"},
    "1 where exactly one of a and b is zero, else 0.",
    any_dtype,
    [](X a, X b) { return math::select(b, a == 0, a != 0); }};

constexpr UnaryFunction negation{"logical_not", "1 where x is zero, else 0.", any_dtype, [](X x) { return x == 0; },
                                 nullptr};

struct IsEqual {
  static constexpr std::string_view name = "is_equal", doc = "Whether a = b, as bool, with broadcasting.";

  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Dims lhs = r.dims();
    const Dims rhs = r.dims();
    r.input("lhs", t, lhs);
    r.input("rhs", t, rhs);
    r.output(r.type(DType::boolean), r.broadcast(lhs, rhs));
  }
  static Symbol expand(const Expansion& e) { return core::as(DType::boolean, equal(e.input(0), e.input(1))); }
};

}  // namespace

Symbol logical_and(O lhs, O rhs, Name name) { return apply_binary(conjunction, lhs, rhs, name); }
Symbol logical_or(O lhs, O rhs, Name name) { return apply_binary(disjunction, lhs, rhs, name); }
Symbol logical_xor(O lhs, O rhs, Name name) { return apply_binary(exclusion, lhs, rhs, name); }
Symbol logical_not(const Symbol& x, Name name) { return make(UnaryOp(negation), {x}, name); }
Symbol is_equal(const Symbol& lhs, const Symbol& rhs, Name name) { return make(IsEqual{}, {lhs, rhs}, name); }

void add_logic_ops(Registry& ops) {
  for (const BinaryFunction* function : {&conjunction, &disjunction, &exclusion}) add_binary_function(ops, *function);
  ops.add(UnaryOp(negation), {});
  ops.add<IsEqual>();
}

}  // namespace symgraph

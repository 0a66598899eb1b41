#include "symgraph/ops/elementwise/binary.hpp"

#include "symgraph/graph/core/node.hpp"
#include "symgraph/ops/elementwise/spellings.hpp"

namespace symgraph {
namespace {

struct TensorOp {
  const BinaryFunction* function = nullptr;
  bool broadcasts = false;
  std::string_view name;
  std::string_view doc;

  static TensorOp of(const BinaryFunction& function, bool broadcasts) {
    return {&function, broadcasts, first_word(broadcasts ? function.names.broadcast : function.names.same_shape),
            function.doc};
  }

  void relate(const Rule& r) const {
    const Type t = r.type(function->dtypes);
    const Dims lhs = r.dims();
    const Dims rhs = broadcasts ? r.dims() : lhs;
    if (!broadcasts) r.advise("To broadcast the operands, use", first_word(function->names.broadcast));
    r.input("lhs", t, lhs);
    r.input("rhs", t, rhs);
    r.output(t, broadcasts ? r.broadcast(lhs, rhs) : lhs);
  }
  Expr prepare(const Binder& b) const { return function->formula(b.input(0), b.input(1)); }
  void gradient(Backward& g) const {
    for (const int side : {0, 1}) {
      const BinaryFunction::Derivative derivative = side == 0 ? function->by_lhs : function->by_rhs;
      if (derivative == nullptr || !g.wants(side)) continue;
      g.set(side, core::sum_to(derivative(g.output_grad(), g.input(0), g.input(1), g.output()), g.input(side).shape()));
    }
  }
};

struct ScalarOp {
  const BinaryFunction* function = nullptr;
  bool reversed = false;
  double scalar = 0;
  std::string_view name;
  std::string_view doc;

  static ScalarOp of(const BinaryFunction& function, bool reversed, double scalar = 0) {
    return {&function, reversed, scalar, first_word(reversed ? function.names.reversed : function.names.scalar),
            function.doc};
  }

  void fields(Fields& f) { f("scalar", scalar, reversed ? "The left operand." : "The right operand.").required(); }
  void traits(Traits& t) const {
    if (!function->lifts_number) return;
    t.number = scalar;
    t.with_tensor = [this](const Symbol& data, const Symbol& number, const Name& name) {
      return apply_broadcast(*function, reversed ? number : data, reversed ? data : number, name);
    };
  }
  void relate(const Rule& r) const { core::relate_same_type(r, function->dtypes); }
  Expr prepare(const Binder& b) const {
    return reversed ? function->formula(scalar, b.input()) : function->formula(b.input(), scalar);
  }
  void gradient(Backward& g) const {
    if (reversed && function->by_rhs != nullptr)
      g.set(0, function->by_rhs(g.output_grad(), scalar, g.input(), g.output()));
    if (!reversed && function->by_lhs != nullptr)
      g.set(0, function->by_lhs(g.output_grad(), g.input(), scalar, g.output()));
  }
};

}  // namespace

Symbol apply_binary(const BinaryFunction& function, const Operand& lhs, const Operand& rhs, const Name& name,
                    const BinaryFunction* mirror) {
  if (lhs.symbol && rhs.symbol) {
    return make(TensorOp::of(function, DefinitionScope::origin() != nullptr), {*lhs.symbol, *rhs.symbol}, name);
  }
  if (lhs.symbol) return make(ScalarOp::of(function, false, rhs.number), {*lhs.symbol}, name);
  if (!rhs.symbol) fail("{} needs a symbol for one of its operands", first_word(function.names.same_shape));
  const bool reversed = !function.names.reversed.empty();
  return make(ScalarOp::of(mirror != nullptr ? *mirror : function, reversed, lhs.number), {*rhs.symbol}, name);
}

Symbol apply_broadcast(const BinaryFunction& function, const Symbol& lhs, const Symbol& rhs, const Name& name) {
  return make(TensorOp::of(function, true), {lhs, rhs}, name);
}

void add_binary_function(Registry& ops, const BinaryFunction& function) {
  const BinaryFunction::Names& names = function.names;
  if (!names.same_shape.empty()) ops.add(TensorOp::of(function, false), later_words(names.same_shape));
  if (!names.broadcast.empty()) ops.add(TensorOp::of(function, true), later_words(names.broadcast));
  if (!names.scalar.empty()) ops.add(ScalarOp::of(function, false), later_words(names.scalar));
  if (!names.reversed.empty()) ops.add(ScalarOp::of(function, true), later_words(names.reversed));
}

}  // namespace symgraph

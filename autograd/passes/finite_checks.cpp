#include "symgraph/autograd/passes/finite_checks.hpp"

#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/ops/core/core.hpp"

namespace symgraph_kernel {
#include "symgraph/autograd/passes/finite_checks.inl"
}

namespace symgraph {
namespace {

constexpr std::string_view finite_checks_source =
#include "symgraph/autograd/passes/finite_checks.inl.text"
    ;

struct CheckFinite : core::SameType<floating> {
  static constexpr std::string_view name = "_check_finite", doc = "The input itself, unless it is not finite.";
  /// What the error calls the value and its gradient. Empty if it is not to be checked.
  std::string of_value;
  std::string of_gradient;

  void fields(Fields& f) {
    f("of_value", of_value, "What the value is.");
    f("of_gradient", of_gradient, "What its gradient is.");
  }
  View prepare(const Binder& b) const {
    const View& x = b.input();
    if (of_value.empty()) return x;
    Program& program = b.program();
    const View flag = program.reduce(Reduction::max, Expr(x) * 0 != 0, row_major(x.rank()), DType::float32);
    const View passed = program.allocate(DType::float32, {});
    program.for_each(
        FunctorCall(SYMGRAPH_FUNCTOR(finite_checks_source, refuse_flagged), 1, symgraph_kernel::NoParameters{})
            .or_fail(of_value + " holds NaN or infinity"),
        {flag}, {passed});
    // Whatever uses the value then waits for the check.
    return program.map(math::select(passed, x, 0), x.dtype);
  }
  void gradient(Backward& g) const {
    g.set(0, of_gradient.empty() ? g.output_grad() : make(CheckFinite{{}, of_gradient}, {g.output_grad()}));
  }
};

Symbol checked(const Symbol& value, std::string of_value, std::string of_gradient) {
  const bool can_fail = value.node().is_typed() && is_floating(value.dtype());
  return can_fail ? make(CheckFinite{{}, std::move(of_value), std::move(of_gradient)}, {value}) : value;
}

}  // namespace

std::vector<Symbol> with_finite_checks(std::span<const Symbol> roots) {
  Rewriter rewrite([](const Node& node, const Symbol& rebuilt) {
    if (node.is_variable()) return all_outputs(rebuilt);
    const DefinitionScope scope(node);
    std::vector<Symbol> inputs = rebuilt.inputs();
    const size_t checked_inputs = traits_of(node).refers_to_history ? 0 : inputs.size();
    for (size_t i = 0; i < checked_inputs; ++i) {
      const Port& port = node.signature->inputs[i];
      if (port.role == Port::Role::feed) continue;
      const std::string which = fmt::format("its {} \"{}\"", port.name, inputs[i].name());
      inputs[i] =
          checked(inputs[i], inputs[i].node().is_variable() ? which : "", "the gradient that it gives " + which);
    }
    std::vector<Symbol> outputs = all_outputs(with_inputs(rebuilt, std::move(inputs)));
    for (size_t i = 0; i < node.signature->visible_outputs; ++i) outputs[i] = checked(outputs[i], "its output", "");
    return outputs;
  });
  return rewrite(roots);
}

}  // namespace symgraph

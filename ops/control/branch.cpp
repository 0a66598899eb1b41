// The branch, and its gradient: another branch on the same predicate.
//
//     y = p ? f(x) : g(x)    ->    dx = p ? f'(x, dy) : g'(x, dy)
//
// Each side computes again what it needs of its forward values, so the side that is not taken costs no memory.

#include <algorithm>

#include "symgraph/graph/core/gradient_context.hpp"
#include "symgraph/ops/control/primitives.hpp"
#include "symgraph/ops/core/core.hpp"

namespace symgraph::core {
namespace {

struct BranchOp {
  static constexpr std::string_view name = "_branch", doc = "Runs one of two typed subgraphs.";
  int64_t stream = 0;

  static void traits(Traits& t) { t.takes_subgraphs = true; }
  void fields(Fields& f) { f("stream", stream, "The user's node."); }
  static void relate(const Rule& r) {
    relate_any_inputs(r);
    const std::vector<Symbol>& outputs = node_of(r).subgraphs[0].outputs;
    for (size_t i = 0; i < outputs.size(); ++i)
      r.output(r.type(outputs[i].dtype()), outputs[i].shape(), fmt::format("output{}", i));
  }
  std::vector<View> prepare(const Binder& b) const { return b.compiler().branch(b, stream); }

  void gradient(Backward& g) const {
    std::vector<Subgraph> sides = g.node().subgraphs;
    std::vector<Symbol> operands(g.inputs().begin(), g.inputs().end() - 1);
    std::vector<size_t> wanted;
    for (size_t i = 0; i < operands.size(); ++i) {
      if (g.wants(i)) wanted.push_back(i);
    }
    std::vector<Symbol> heads(sides[0].outputs.size());
    for (size_t i = 0; i < heads.size(); ++i) {
      if (!g.has_output_grad(i)) continue;
      heads[i] = placeholder_like(operands.emplace_back(g.output_grad(i)));
      for (Subgraph& side : sides) side.inputs.push_back(heads[i]);
    }

    std::vector<std::vector<Symbol>> gradients;
    for (Subgraph& side : sides) {
      std::vector<Symbol> inputs;
      for (const size_t i : wanted) inputs.push_back(side.inputs[i]);
      gradients.push_back(GradientContext::of(g).differentiate(std::exchange(side.outputs, {}), heads, inputs));
    }
    std::vector<size_t> receivers;
    for (size_t k = 0; k < wanted.size(); ++k) {
      if (!gradients[0][k].defined() && !gradients[1][k].defined()) continue;
      receivers.push_back(wanted[k]);
      for (size_t side = 0; side < sides.size(); ++side) {
        const Symbol& found = gradients[side][k];
        sides[side].outputs.push_back(found.defined() ? found : full_like(operands[wanted[k]], 0));
      }
    }
    if (receivers.empty()) return;
    const std::vector<Symbol> results = branch(g.inputs().back(), std::move(sides), std::move(operands), stream);
    for (size_t k = 0; k < receivers.size(); ++k) g.set(receivers[k], results[k]);
  }
};

}  // namespace

std::vector<Symbol> branch(const Symbol& is_first, std::vector<Subgraph> subgraphs, std::vector<Symbol> operands,
                           int64_t stream) {
  operands.push_back(is_first);
  return make_holder(std::make_unique<Defined<BranchOp>>(BranchOp{stream}), std::move(subgraphs), std::move(operands))
      .outputs();
}

}  // namespace symgraph::core

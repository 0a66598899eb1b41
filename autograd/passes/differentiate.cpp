#include "symgraph/autograd/passes/differentiate.hpp"

#include <algorithm>

#include "symgraph/graph/core/expansion.hpp"
#include "symgraph/graph/core/gradient_context.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/ops/core/core.hpp"

namespace symgraph {
namespace {

class GradientPass {
 public:
  GradientPass(std::span<const Symbol> inputs, bool training) : training_(training) {
    for (const Symbol& input : inputs) flow_of(input).wanted = is_floating(input.dtype());
  }

  void run(std::span<const Symbol> outputs, std::span<const Symbol> gradients) {
    start_from(outputs, gradients);
    while (!waiting_.empty()) {
      const Symbol node = std::move(waiting_.back());
      waiting_.pop_back();
      visit(node);
    }
  }

  bool has_gradient(const Symbol& value) { return flow_of(value).gradient.defined(); }

  /// Zeros, if none arrived.
  Symbol gradient_of(const Symbol& value) {
    const DefinitionScope scope(value.node());
    return flow_of(value).gradient.defined() ? flow_of(value).gradient : core::full_like(value, 0);
  }

 private:
  struct Flow {
    /// Whether the value is a float that depends on one of the inputs.
    bool wanted = false;
    /// The sum so far.
    Symbol gradient;
  };
  struct NodeFlows {
    Symbol node;
    std::vector<Flow> outputs;
    /// From 1, in a topological order; 0 until the pass reaches it.
    size_t place = 0;
  };

  class Context final : public GradientContext {
   public:
    Context(GradientPass& pass, const Symbol& node)
        : GradientContext(node.node(), pass.training_), pass_(&pass), node_(node) {}

    Symbol output(size_t index) const override { return Node::sibling(node_, static_cast<int>(index)); }
    Symbol output_grad(size_t index) const override { return pass_->gradient_of(output(index)); }
    bool has_output_grad(size_t index) const override { return pass_->flow_of(output(index)).gradient.defined(); }
    bool wants(Input which) const override { return pass_->flow_of(input(which)).wanted; }
    void set(Input which, const Symbol& gradient) override { pass_->accumulate(input(which), gradient); }
    bool comes_before(const Node& first, const Node& second) const override {
      return pass_->flows_.at(&first).place < pass_->flows_.at(&second).place;
    }
    std::vector<Symbol> differentiate(std::span<const Symbol> outputs, std::span<const Symbol> head_gradients,
                                      std::span<const Symbol> inputs) const override {
      GradientPass inner(inputs, pass_->training_);
      inner.run(outputs, head_gradients);
      std::vector<Symbol> gradients;
      for (const Symbol& value : inputs) gradients.push_back(inner.flow_of(value).gradient);
      return gradients;
    }

   private:
    GradientPass* pass_;
    Symbol node_;
  };

  NodeFlows& flows_of(const Symbol& node) {
    NodeFlows& flows = flows_[&node.node()];
    if (!flows.node.defined()) flows = {node, std::vector<Flow>(node.node().output_count())};
    return flows;
  }
  Flow& flow_of(const Symbol& value) { return flows_of(value).outputs[value.index()]; }

  void accumulate(const Symbol& value, const Symbol& gradient) {
    require(gradient.type() == value.type(), "the gradient of its input \"{}\", which is {}, cannot be {}",
            value.name(), value.type(), gradient.type());
    Flow& flow = flow_of(value);
    if (!flow.wanted) return;
    const DefinitionScope scope(value.node());
    flow.gradient = flow.gradient.defined() ? flow.gradient + gradient : gradient;
  }

  /// Queues the nodes behind `outputs` that are new to the pass, and gives the outputs their gradients.
  void start_from(std::span<const Symbol> outputs, std::span<const Symbol> gradients) {
    const auto is_reached = [&](const Node& node) { return flows_.contains(&node) && flows_.at(&node).place > 0; };
    for (const Symbol& node : topological_order(outputs, is_reached)) {
      flows_of(node).place = ++reached_;
      if (std::ranges::none_of(node.inputs(), [&](const Symbol& input) { return flow_of(input).wanted; })) continue;
      for (const Symbol& output : all_outputs(node)) flow_of(output).wanted = is_floating(output.dtype());
      waiting_.push_back(node);
    }
    for (size_t i = 0; i < outputs.size(); ++i) {
      if (gradients[i].defined()) accumulate(outputs[i], gradients[i]);
    }
  }

  void visit(const Symbol& symbol) {
    const Node& node = symbol.node();
    std::vector<Symbol> gradients;
    std::ranges::transform(flows_of(symbol).outputs, std::back_inserter(gradients), &Flow::gradient);
    if (std::ranges::none_of(gradients, &Symbol::defined)) return;
    on_behalf_of(node, [&] {
      if (node.op->abilities().gradient) {
        const DefinitionScope scope(node);
        Context context(*this, symbol);
        node.op->gradient(context);
        return;
      }
      require(node.op->abilities().expansion, "{}",
              node.made_for ? "it cannot be differentiated this many times" : "it has no gradient");
      start_from(expand_node(node, training_), gradients);
    });
  }

  bool training_;
  NodeMap<NodeFlows> flows_;
  size_t reached_ = 0;
  /// In topological order, so that a node is visited after all that read it.
  std::vector<Symbol> waiting_;
};

}  // namespace

std::vector<Symbol> differentiate(std::span<const Symbol> outputs, std::span<const Symbol> head_gradients,
                                  std::span<const Symbol> inputs, bool training) {
  GradientPass pass(inputs, training);
  pass.run(outputs, head_gradients);
  std::vector<Symbol> gradients;
  gradients.reserve(inputs.size());
  for (const Symbol& input : inputs) gradients.push_back(pass.gradient_of(input));
  return gradients;
}

std::vector<bool> receives_gradient(std::span<const Symbol> outputs, std::span<const Symbol> inputs) {
  GradientPass pass(inputs, true);
  pass.run(outputs, outputs);  // Only the head gradients' types matter.
  std::vector<bool> received;
  for (const Symbol& input : inputs) received.push_back(pass.has_gradient(input));
  return received;
}

}  // namespace symgraph

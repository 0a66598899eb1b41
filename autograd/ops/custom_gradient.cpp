#include "symgraph/autograd/grad.hpp"
#include "symgraph/autograd/passes/differentiate.hpp"
#include "symgraph/graph/core/gradient_context.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/ops/core/core.hpp"

namespace symgraph {
namespace {

struct HeadGradient : core::SameType<floating> {
  static constexpr std::string_view name = "_head_gradient",
                                    doc = "Within a custom gradient, the gradient of the input. Elsewhere zeros.";

  static Symbol expand(const Expansion& e) { return core::full_like(e.input(), 0); }
  static void gradient(Backward& /*g*/) {}
};

struct CustomGradient {
  static constexpr std::string_view name = "_custom_gradient",
                                    doc =
                                        "The first input itself. Its gradient goes to other inputs, as the graph "
                                        "between `head_gradient` and each of `gradient0`, ... says.";
  int64_t count = 1;

  static void traits(Traits& t) { t.refers_to_history = true; }
  void fields(Fields& f) {
    f("count", count, "How many inputs get a gradient.").required().between(1, Fields::most_ports);
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims shape = r.dims();
    r.input("value", t, shape);
    r.input("head_gradient", t, shape);
    r.output(t, shape);
    for (int64_t i = 0; i < count; ++i) {
      const Type type = r.type(floating);
      const Dims dims = r.dims();
      r.input(fmt::format("input{}", i), type, dims);
      r.input(fmt::format("gradient{}", i), type, dims);
    }
  }
  static Symbol expand(const Expansion& e) { return e.input("value"); }
  void gradient(Backward& g) const {
    const Symbol& head = g.input("head_gradient");
    Rewriter fill_in([&](const Node& node, const Symbol& rebuilt) {
      std::vector<Symbol> outputs = all_outputs(rebuilt);
      if (&node == &head.node()) outputs[head.index()] = g.output_grad();
      return outputs;
    });
    // What came before the head cannot depend on it. Walking all that for each custom gradient would be quadratic.
    const auto is_history = [&](const Node& node) { return GradientContext::of(g).comes_before(node, head.node()); };
    const auto keep_history = [&](const std::vector<Symbol>& values) {
      for (const Symbol& value : values) {
        if (is_history(value.node())) fill_in.keep(value);
      }
    };
    keep_history(g.inputs());
    for (const Symbol& node : topological_order(g.inputs(), is_history)) keep_history(node.inputs());
    for (size_t i = 2; i < g.inputs().size(); i += 2) fill_in.keep(g.input(i));
    for (size_t i = 2; i < g.inputs().size(); i += 2) g.set(i, fill_in({&g.input(i + 1), 1})[0]);
  }
};

}  // namespace

Symbol custom_gradient(const Symbol& output, const std::vector<Symbol>& inputs,
                       const std::function<std::vector<Symbol>(const Symbol& output_gradient)>& gradient, Name name) {
  std::vector all{output, make(HeadGradient{}, {output}, {name.where})};
  const std::vector<Symbol> gradients = gradient(all[1]);
  require(gradients.size() == inputs.size(), "a custom gradient for {} inputs gave {} symbols", inputs.size(),
          gradients.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    require(gradients[i].defined() && gradients[i].size() == 1,
            "the custom gradient of input {}, \"{}\", is not one symbol", i, inputs[i].name());
    all.insert(all.end(), {inputs[i], gradients[i]});
  }
  return make(CustomGradient{std::ssize(inputs)}, std::move(all), name);
}

void add_custom_gradient_ops(Registry& ops) {
  ops.add<HeadGradient>();
  ops.add<CustomGradient>();
}

}  // namespace symgraph

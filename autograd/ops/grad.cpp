#include "symgraph/autograd/grad.hpp"

#include <algorithm>

#include "symgraph/autograd/passes/differentiate.hpp"
#include "symgraph/graph/infer/solution.hpp"
#include "symgraph/ops/core/core.hpp"

namespace symgraph {
namespace {

/// Stands for the backward graph until bind, when types are known and it expands into that graph.
struct Gradient {
  static constexpr std::string_view
      name = "_gradient",
      doc =
          "The gradients of some values with respect to others that they were computed from. Its inputs are the "
          "heads, those others, and then any head gradients.";
  int64_t num_heads = 1;
  int64_t num_outputs = 1;
  bool head_gradients = false;

  static void traits(Traits& t) { t.is_gradient = t.refers_to_history = true; }
  void fields(Fields& f) {
    f("num_heads", num_heads, "How many values are differentiated.").required().between(1, Fields::most_ports);
    f("num_outputs", num_outputs, "How many values get a gradient.").required().between(1, Fields::most_ports);
    f("head_gradients", head_gradients, "Whether each head has a gradient of its own, rather than ones.");
  }

  void relate(const Rule& r) const {
    std::vector<std::pair<Type, Dims>> heads;
    for (int64_t i = 0; i < num_heads; ++i) {
      const auto [type, shape] = heads.emplace_back(r.type(any_dtype), r.dims());
      r.input(fmt::format("head{}", i), type, shape);
    }
    for (int64_t i = 0; i < num_outputs; ++i) {
      const Type type = r.type(floating);
      const Dims shape = r.dims();
      r.input(fmt::format("input{}", i), type, shape);
      r.output(type, shape, num_outputs == 1 ? "output" : fmt::format("output{}", i));
    }
    for (int64_t i = 0; head_gradients && i < num_heads; ++i) {
      r.input(fmt::format("head_gradient{}", i), heads[i].first, heads[i].second);
    }
  }

  std::vector<Symbol> expand(const Expansion& e) const {
    const std::span<const Symbol> all = e.inputs();
    std::vector<Symbol> seeds;
    for (int64_t i = 0; i < num_heads; ++i) {
      seeds.push_back(head_gradients ? all[num_heads + num_outputs + i] : core::full_like(all[i], 1));
    }
    return differentiate(all.first(num_heads), seeds, all.subspan(num_heads, num_outputs), e.training());
  }
};

}  // namespace

Symbol grad(const Symbol& outputs, const std::vector<Symbol>& inputs, const std::vector<Symbol>& head_gradients,
            Name name) {
  require(head_gradients.empty() || head_gradients.size() == outputs.size(), "{} outputs cannot take {} head gradients",
          outputs.size(), head_gradients.size());
  std::vector<Symbol> all = outputs.outputs();
  const Gradient op{std::ssize(all), std::ssize(inputs), !head_gradients.empty()};
  all.insert(all.end(), inputs.begin(), inputs.end());
  all.insert(all.end(), head_gradients.begin(), head_gradients.end());
  return make(op, std::move(all), name);
}

std::vector<bool> gradient_reaches(const Symbol& outputs, const std::vector<Symbol>& inputs) {
  std::vector<Symbol> all = outputs.outputs();
  all.insert(all.end(), inputs.begin(), inputs.end());
  Solution solution(all, {});
  solution.require_complete();
  solution.settle_dtypes();
  all = solution.typed(all);
  // Behind a shape that depends on the data, nothing can be ruled out.
  if (std::ranges::all_of(all, [](const Symbol& value) { return value.node().is_typed(); }))
    return receives_gradient(std::span(all).first(outputs.size()), std::span(all).subspan(outputs.size()));
  std::vector<bool> everywhere(inputs.size(), true);
  return everywhere;
}

Symbol probe(const Symbol& graph, std::string_view value) {
  const Symbol inner = graph.internals()[value];
  const std::string name(value);
  return group({graph, stop_gradient(inner, name + "_value"), stop_gradient(grad(graph, {inner}), name + "_gradient")});
}

void add_gradient_ops(Registry& ops) {
  ops.begin_family("Autograd");
  ops.add<Gradient>();
  add_custom_gradient_ops(ops);
}

}  // namespace symgraph

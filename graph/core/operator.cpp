#include "symgraph/graph/operator.hpp"

#include <algorithm>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"

namespace symgraph {
namespace {

void add_inner_traits(const Node& node, size_t index, Traits& traits) {
  const Subgraph& subgraph = node.subgraphs[index];
  NodeMap<std::string_view> ports;
  for (size_t i = 0; i < subgraph.inputs.size(); ++i)
    ports.emplace(&subgraph.inputs[i].node(), node.signature->inputs[node.signature->subgraph_sources[index][i]].name);
  for (const Symbol& inner : topological_order(subgraph.outputs)) {
    const Traits own = traits_of(inner);
    traits.is_random |= own.is_random;
    traits.adds_gradient |= own.adds_gradient || own.is_loss_layer;
    for (size_t i = 0; i < inner.inputs().size(); ++i) {
      const auto port = ports.find(&inner.inputs()[i].node());
      const auto start = own.initial_values.find(inner.node().signature->inputs[i].name);
      if (port != ports.end() && start != own.initial_values.end())
        traits.initial_values.emplace(port->second, start->second);
    }
  }
}

}  // namespace

const std::vector<Symbol>& Expansion::inputs() const { return node_->inputs; }

const TensorType& Expansion::output_type(size_t index) const { return node_->types.at(index); }

bool Expansion::training() const {
  require(node_->repeats != Node::Repeats::both_modes,
          "it was evaluated both in inference and in training, so one gradient cannot go through both results; apply "
          "it once for each mode");
  return training_ && node_->repeats == Node::Repeats::nothing;
}

int64_t Expansion::random_stream() const { return node_->number; }

size_t Expansion::index_of(Input which) const {
  const std::vector<Port>& ports = node_->signature->inputs;
  const size_t index =
      which.name.empty() ? which.index : std::ranges::find(ports, which.name, &Port::name) - ports.begin();
  if (index >= ports.size()) fail("it has no input {}", which.name.empty() ? std::to_string(which.index) : which.name);
  return index;
}

Traits traits_of(const Operator& op) {
  Traits traits;
  op.traits(traits);
  return traits;
}

Traits traits_of(const Node& node) {
  if (!node.op) return {};
  Traits traits = traits_of(*node.op);
  for (size_t i = 0; i < node.signature->subgraph_sources.size(); ++i) add_inner_traits(node, i, traits);
  return traits;
}

std::vector<Symbol> Operator::as_outputs(const Symbol& output) { return output.outputs(); }

void set_outputs(const Binder& b, const Expr& output, std::vector<View>& outputs) {
  outputs = {b.program().map(output, b.output_type().dtype).broadcast(b.output_type().shape)};
}

void set_outputs(const Binder& /*b*/, const View& output, std::vector<View>& outputs) { outputs = {output}; }

void set_outputs(const Binder& /*b*/, const std::optional<View>& output, std::vector<View>& outputs) {
  if (output) outputs = {*output};
}

void set_outputs(const Binder& /*b*/, std::vector<View> all, std::vector<View>& outputs) { outputs = std::move(all); }

}  // namespace symgraph

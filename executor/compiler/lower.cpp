#include "symgraph/executor/compiler/lower.hpp"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/executor/compiler/step_order.hpp"
#include "symgraph/graph/core/expansion.hpp"
#include "symgraph/graph/core/traversal.hpp"

namespace symgraph {
namespace {

class Lowering {
 public:
  Lowering(Symbol node_keys, const std::function<Leaf(const Node&)>& leaf_of, const Backend& backend,
           const SubgraphCompiler& subgraphs, Program::Options options)
      : node_keys_(std::move(node_keys)),
        leaf_of_(&leaf_of),
        subgraphs_(&subgraphs),
        lowered_{Program(backend, options)} {}

  void add_output(const Result& result) {
    Program& program = lowered_.program;
    if (result.phase != program.phase) first_buffer_of_phase_ = static_cast<int>(program.buffers.size());
    program.phase = result.phase;
    View value = views_of({&result.value, 1})[0];
    const View destination = external({result.kind, result.index}, result.value.type());
    if (value == destination) return;
    if (!can_hand_over(value)) {
      attribute_to(result.value.node());
      const View copy = program.allocate(value.dtype, value.shape);
      program.store(value, copy);
      value = copy;
    }
    output_buffers_.insert(value.buffer);
    lowered_.outputs.push_back({value, destination, result.phase});
  }

  Lowered finish() { return std::move(lowered_); }

 private:
  struct Done {
    Symbol node;
    std::vector<View> outputs;
  };

  bool can_hand_over(const View& value) const {
    if (value.buffer < first_buffer_of_phase_ || output_buffers_.contains(value.buffer)) return false;
    const Buffer& buffer = lowered_.program.buffers[value.buffer];
    return buffer.slot < 0 && !buffer.constant && value.offset == 0 && value.is_row_major() &&
           buffer.bytes == TensorType{value.shape, value.dtype}.bytes();
  }

  View external(const Leaf& leaf, const TensorType& type) {
    const auto [entry, is_new] = externals_.try_emplace({leaf.kind, leaf.index});
    if (is_new) {
      entry->second = lowered_.program.external(static_cast<int>(lowered_.slots.size()), type, leaf.versioned);
      lowered_.slots.push_back({leaf.kind, leaf.index, type});
    }
    return entry->second;
  }

  void attribute_to(const Node& node) {
    Program& program = lowered_.program;
    const auto [entry, is_new] =
        origins_.try_emplace({node.number, node.name}, static_cast<int>(program.origins.size()));
    if (is_new) program.origins.push_back({node.name, describe(node), {}, node.number});
    program.origin = entry->second;
  }

  std::vector<View> views_of(std::span<const Symbol> values) {
    for (const Symbol& node : topological_order(values, [&](const Node& n) { return done_.contains(&n); })) {
      std::vector<View> outputs = on_behalf_of(node.node(), [&] { return lower_node(node.node()); });
      done_.emplace(&node.node(), Done{node, std::move(outputs)});
    }
    return lowered_views(values);
  }

  std::vector<View> lowered_views(std::span<const Symbol> values) const {
    std::vector<View> views;
    views.reserve(values.size());
    for (const Symbol& value : values) views.push_back(done_.at(&value.node()).outputs[value.index()]);
    return views;
  }

  View random_key(const Node& node) {
    if (!node_keys_.defined()) return external({Slot::Kind::random_key}, {{}, DType::int64});
    const View keys = external((*leaf_of_)(node_keys_.node()), node_keys_.type());
    return {keys.buffer, keys.dtype, {}, {}, std::min(node.number, keys.elements() - 1)};
  }

  std::vector<View> lower_node(const Node& node) {
    Program& program = lowered_.program;
    if (node.is_variable()) return {external((*leaf_of_)(node), node.types[0])};
    std::vector<View> outputs;
    if (std::ranges::all_of(node.types, [](const TensorType& type) { return type.shape.elements() == 0; })) {
      for (const TensorType& type : node.types) outputs.push_back(program.allocate(type.dtype, type.shape));
      return outputs;
    }
    attribute_to(node);
    node.op->prepare(Binder(node, lowered_views(node.inputs), program, random_key(node), *subgraphs_), outputs);
    if (outputs.empty()) {
      require(node.op->abilities().expansion, "it has no kernel for {} on {}", node.types[0],
              program.backend().device());
      return views_of(expand_node(node, program.options().training));
    }
    const auto fits = [](const View& view, const TensorType& type) {
      return view.shape == type.shape && view.dtype == type.dtype;
    };
    require(std::ranges::equal(outputs, node.types, fits),
            "its kernel's outputs do not have the types that it declared");
    return outputs;
  }

  Symbol node_keys_;
  const std::function<Leaf(const Node&)>* leaf_of_;
  const SubgraphCompiler* subgraphs_;
  Lowered lowered_;
  NodeMap<Done> done_;
  std::map<std::pair<Slot::Kind, int>, View> externals_;
  /// By number and name, since a whole step has the nodes of two graphs.
  std::map<std::pair<int64_t, std::string>, int> origins_;
  std::unordered_set<int> output_buffers_;
  int first_buffer_of_phase_ = 0;
};

}  // namespace

Lowered lower(std::span<const Result> results, const Symbol& node_keys, const std::function<Leaf(const Node&)>& leaf_of,
              const Backend& backend, const SubgraphCompiler& subgraphs, Program::Options options) {
  Lowering lowering(node_keys, leaf_of, backend, subgraphs, options);
  for (const Result& result : results) lowering.add_output(result);
  Lowered lowered = lowering.finish();
  sort_by_phase(lowered.program.steps);
  return lowered;
}

}  // namespace symgraph

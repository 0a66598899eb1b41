#include "symgraph/executor/compiler/passes/merge_loops.hpp"

#include <algorithm>
#include <map>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/ops/control/primitives.hpp"

namespace symgraph {
namespace {

/// The loops that take the same turns.
struct LoopGroup {
  LoopSpec spec;
  /// The values of the body that some loop stacks.
  std::vector<Symbol> stacked;
  /// Of the one loop that replaces them.
  std::vector<Symbol> outputs;

  size_t place_of(const Symbol& value) const {
    return std::ranges::find_if(stacked, [&](const Symbol& other) { return other.is(value); }) - stacked.begin();
  }
};

std::string turns_key(const Node& node, const LoopSpec& spec) {
  std::string key = fmt::format("{} {} {} {} {}", spec.turns, spec.states, spec.sequences, spec.reverse, spec.stream);
  const auto add = [&](std::span<const Symbol> values) {
    for (const Symbol& value : values) key += fmt::format(" {}:{}", fmt::ptr(&value.node()), value.index());
    key += ';';
  };
  add(node.inputs);
  add(node.subgraphs[0].inputs);
  add(std::span(node.subgraphs[0].outputs).first(spec.states));
  if (node.subgraphs.size() > 1) add(node.subgraphs[1].outputs);
  return key;
}

class LoopMerger {
 public:
  explicit LoopMerger(std::span<const Symbol> roots) {
    for (const Symbol& symbol : topological_order(roots)) {
      const Node& node = symbol.node();
      for (const Symbol& input : node.inputs) note_read(input);
      if (node.subgraphs.empty()) continue;
      if (const std::optional<LoopSpec> spec = traits_of(node).loop) {
        const auto [group, is_new] = groups_.try_emplace(turns_key(node, *spec), LoopGroup{*spec});
        if (is_new) group->second.spec.is_padded.clear();
        members_.emplace(&node, Member{&group->second, spec->is_padded});
      }
    }
    for (const Symbol& root : roots) note_read(root);
  }

  bool has_loops() const { return !members_.empty(); }

  std::vector<Symbol> replace(const Node& node, const Symbol& rebuilt) {
    const auto member = members_.find(&node);
    if (member == members_.end()) return all_outputs(rebuilt);
    LoopGroup& group = *member->second.group;
    const int64_t states = group.spec.states;
    if (group.outputs.empty()) {
      std::vector<Subgraph> subgraphs = node.subgraphs;
      subgraphs[0].outputs.resize(states);
      core::append(subgraphs[0].outputs, group.stacked);
      const DefinitionScope scope(node);
      group.outputs = core::loop(group.spec, std::move(subgraphs), rebuilt.inputs());
    }
    std::vector<Symbol> outputs(group.outputs.begin(), group.outputs.begin() + states);
    for (const Symbol& value : std::span(node.subgraphs[0].outputs).subspan(states)) {
      const size_t place = group.place_of(value);
      outputs.push_back(place < group.stacked.size() ? group.outputs[states + place] : Symbol());
    }
    if (node.subgraphs.size() > 1) outputs.push_back(group.outputs.back());
    return outputs;
  }

 private:
  struct Member {
    LoopGroup* group;
    std::vector<int64_t> is_padded;
  };

  void note_read(const Symbol& output) {
    const auto member = members_.find(&output.node());
    if (member == members_.end()) return;
    const auto& [group, is_padded] = member->second;
    const int64_t stack = output.index() - group->spec.states;
    if (stack < 0 || stack >= std::ssize(is_padded)) return;
    const Symbol& value = output.node().subgraphs[0].outputs[output.index()];
    const size_t place = group->place_of(value);
    if (place == group->stacked.size()) {
      group->stacked.push_back(value);
      group->spec.is_padded.push_back(0);
    }
    group->spec.is_padded[place] |= is_padded[stack];
  }

  std::map<std::string, LoopGroup> groups_;
  NodeMap<Member> members_;
};

}  // namespace

std::vector<Symbol> merge_loops(std::span<const Symbol> roots) {
  LoopMerger merger(roots);
  if (!merger.has_loops()) return {roots.begin(), roots.end()};
  return Rewriter([&](const Node& node, const Symbol& rebuilt) { return merger.replace(node, rebuilt); })(roots);
}

}  // namespace symgraph

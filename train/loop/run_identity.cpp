#include "symgraph/train/loop/run_identity.hpp"

#include <libdeflate.h>

#include <algorithm>
#include <unordered_map>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/io/arrays/stored_array.hpp"
#include "symgraph/train/checkpoint.hpp"

namespace symgraph {
namespace {

class Crc {
 public:
  void add(std::string_view bytes) {
    if (!bytes.empty()) value_ = libdeflate_crc32(value_, bytes.data(), bytes.size());
  }
  std::string text() const { return fmt::format("crc32:{:08x}", value_); }

 private:
  uint32_t value_ = 0;
};

/// Automatic names count the nodes that the process has made, so nodes are known by their place instead.
std::string checksum_of_graph(const Symbol& graph, bool is_subgraph = false) {
  Crc crc;
  std::unordered_map<const Node*, size_t> places;
  const auto add_values = [&](const std::vector<Symbol>& values) {
    for (const Symbol& value : values) crc.add(fmt::format("{}.{},", places.at(&value.node()), value.index()));
  };
  const std::vector<Symbol> outputs = graph.outputs();
  for (const Symbol& node : topological_order(outputs)) {
    places.emplace(&node.node(), places.size());
    crc.add(fmt::format("\n{}:", node.node().is_variable() && !is_subgraph ? node.name() : node.op()));
    for (const auto& [key, value] : node.attributes()) crc.add(fmt::format("{}={},", key, value));
    add_values(node.inputs());
    for (const Symbol& subgraph : node.subgraphs()) crc.add(checksum_of_graph(subgraph, true));
  }
  add_values(outputs);
  return crc.text();
}

std::string checksum_of_types(const TensorMap& tensors) {
  Crc crc;
  for (const auto& [name, tensor] : tensors) crc.add(fmt::format("{}:{}\n", name, tensor.type()));
  return crc.text();
}

TensorMap spread_samples(const Dataset& data) {
  constexpr int64_t most = 32;
  std::vector<int64_t> samples(std::min(data.size(), most));
  for (int64_t i = 0; i < std::ssize(samples); ++i) samples[i] = data.size() / std::ssize(samples) * i;
  return data.batch(samples);
}

}  // namespace

std::string checksum(const TensorMap& tensors) {
  Crc crc;
  crc.add(checksum_of_types(tensors));
  for (const auto& [name, tensor] : tensors) crc.add(bytes_of(tensor.to(cpu())));
  return crc.text();
}

Attributes identify(const Executor& net) {
  return {{"graph", checksum_of_graph(net.graph())}, {"weight shapes and dtypes", checksum_of_types(net.parameters())}};
}

Attributes identify(Loader& batches) {
  // That stops it reading ahead: the reader may not be fit for two threads.
  batches.seek(batches.position());
  const Batching& batching = batches.batching();
  return {{"batch size", fmt::to_string(batching.batch_size)},
          {"shuffle", fmt::to_string(batching.shuffle)},
          {"seed", fmt::to_string(batching.seed)},
          {"drop_last", fmt::to_string(batching.drop_last)},
          {"sample count", fmt::to_string(batches.dataset().size())},
          {"samples", checksum(spread_samples(batches.dataset()))}};
}

void require_same(const Attributes& ours, const Attributes& theirs, std::string_view whose) {
  Attributes all = ours;
  all.insert(theirs.begin(), theirs.end());
  std::string differences;
  for (const auto& [name, unused] : all) {
    const auto value_in = [&key = name](const Attributes& side) {
      const auto found = side.find(key);
      return found != side.end() ? found->second : "none";
    };
    if (value_in(ours) == value_in(theirs)) continue;
    differences += fmt::format("\n  {}: {} here, but {} in {}", name, value_in(ours), value_in(theirs), whose);
  }
  require(differences.empty(), "{} belongs to another run:{}", whose, differences);
}

}  // namespace symgraph

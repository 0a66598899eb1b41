#pragma once

#include <string>
#include <vector>

namespace symgraph {

struct Port {
  enum class Role : uint8_t { input, parameter, label, state, feed };

  std::string name;
  Role role = Role::input;
};

/// The inputs and outputs that an operator has with its attributes.
struct Signature {
  std::vector<Port> inputs;
  /// The visible ones, then the hidden ones. The new values of the states follow these, and have no names.
  std::vector<std::string> outputs;
  size_t visible_outputs = 0;
  /// The inputs that are states.
  std::vector<size_t> states;
  /// How many of the last inputs supply attributes.
  size_t feeds = 0;
  /// Whether an output's shape depends on the data.
  bool dynamic = false;
  /// For each input of each subgraph, the input of the node that its values come from.
  std::vector<std::vector<size_t>> subgraph_sources;

  size_t all_outputs() const { return outputs.size() + states.size(); }
};

}  // namespace symgraph

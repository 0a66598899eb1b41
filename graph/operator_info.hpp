#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "symgraph/engine/api.hpp"

namespace SYMGRAPH_API symgraph {

/// An attribute's documentation.
struct AttributeInfo {
  std::string name{};
  /// Such as `int`, `tuple of floats` or `one of max, avg`.
  std::string type{};
  /// What a JSON file means by leaving it out; absent if it is required.
  std::optional<std::string> default_value{};
  std::string doc{};
  /// Whether a tensor can supply the value at run time.
  bool fed = false;
};

/// An operator's documentation, taken from its definition.
struct OperatorInfo {
  std::string name{};
  std::vector<std::string> aliases{};
  std::string family{};
  std::string doc{};
  /// With the default attributes. Where an attribute sets their number, the first two are followed by `...`.
  std::vector<std::string> inputs{};
  std::vector<std::string> outputs{};
  std::vector<AttributeInfo> attributes{};
  /// Whether the gradient pass can go through it.
  bool differentiable = false;
  /// Whether it runs on the CPU, with copies, in a graph that is bound to a GPU.
  bool host_only = false;
  /// Whether it draws random numbers, with some attributes at least.
  bool random = false;
  /// How many inputs it takes with the switches that add some, such as `use_sequence_length`.
  size_t most_inputs = 0;
  /// By input, the `__init__` that MXNet gives a variable that it makes for it.
  std::map<std::string, std::string> initializers{};
};

}  // namespace SYMGRAPH_API symgraph

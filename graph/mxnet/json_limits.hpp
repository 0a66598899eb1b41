#pragma once

#include <cstddef>
#include <string_view>

namespace symgraph {

/// What a graph file may have of nodes, and a safetensors file of arrays.
inline constexpr size_t most_json_items = 1'000'000;

/// What differs between formats.
struct JsonLimits {
  /// What the objects inside `item_depth` brackets are called.
  std::string_view items;
  size_t item_depth;
  size_t longest_list;
};

/// Refuses JSON that is nested too deeply or has too many values, in one pass that allocates nothing. Parsed, it
/// would take many times its size.
void check_json_limits(std::string_view text, const JsonLimits& limits);

}  // namespace symgraph

#pragma once

#include <cstddef>
#include <string_view>

namespace symgraph {

/// What a graph file may have of nodes, and a safetensors file of arrays.
inline constexpr size_t most_json_items = 1'000'000;

/// Refuses JSON that is nested too deeply or has too many values, in one pass that allocates nothing. Parsed, it
/// would take many times its size. The objects inside `item_depth` brackets count as `items`.
void check_json_limits(std::string_view text, std::string_view items, size_t item_depth);

}  // namespace symgraph

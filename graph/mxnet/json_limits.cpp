#include "symgraph/graph/mxnet/json_limits.hpp"

#include <array>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {

void check_json_limits(std::string_view text, const JsonLimits& limits) {
  constexpr size_t deepest = 64;
  constexpr size_t most_values = 32 * most_json_items;
  size_t depth = 0;
  size_t objects = 0;
  size_t values = 0;
  // The entries that each open bracket may still have.
  std::array<size_t, deepest + 1> room{SIZE_MAX};
  for (size_t at = 0; at < text.size(); ++at) {
    switch (text[at]) {
      case '"':
        for (++at; at < text.size() && text[at] != '"';) at += text[at] == '\\' ? 2 : 1;
        break;
      case '{':
        if (depth == limits.item_depth && ++objects > most_json_items) {
          fail("it has more than {} {}, which is the limit", most_json_items, limits.items);
        }
        [[fallthrough]];
      case '[':
        if (++depth > deepest) fail("its JSON is nested more than {} deep, which is the limit", deepest);
        room[depth] = text[at] == '[' ? limits.longest_list : SIZE_MAX;
        [[fallthrough]];
      case ',':
        if (room[depth]-- == 0)
          fail("a list in its JSON has more than {} entries, which is the limit", limits.longest_list);
        if (++values > most_values) fail("its JSON has more than {} values, which is the limit", most_values);
        break;
      case '}':
      case ']':
        if (depth == 0) return;  // The parser stops here too, and says why.
        --depth;
        break;
      default: break;
    }
  }
}

}  // namespace symgraph

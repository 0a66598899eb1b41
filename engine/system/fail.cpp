#include "symgraph/engine/system/fail.hpp"

#include <algorithm>
#include <numeric>
#include <vector>

namespace symgraph {
namespace {

char lower_case(char letter) { return letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter; }

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + (lower_case(letter) == lower_case(to[i - 1]) ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

void throw_error(fmt::string_view message, fmt::format_args values) { throw Error(fmt::vformat(message, values)); }

std::string suggest(std::string_view word, std::span<const std::string> candidates) {
  constexpr size_t longest_word = 200;
  if (word.size() > longest_word) return {};
  const std::string* nearest = nullptr;
  size_t best = std::max<size_t>(3, word.size() / 2 + 1);
  for (const std::string& candidate : candidates) {
    if (const size_t distance = edit_distance(word, candidate); distance < best) {
      best = distance;
      nearest = &candidate;
    }
  }
  return nearest != nullptr ? fmt::format("; did you mean \"{}\"?", *nearest) : "";
}

std::string quoted_list(std::span<const std::string> names, size_t limit) {
  std::string text;
  for (size_t i = 0; i < std::min(limit, names.size()); ++i)
    text += fmt::format("{}\"{}\"", i > 0 ? ", " : "", names[i]);
  if (names.size() > limit) text += fmt::format(" and {} more", names.size() - limit);
  return text;
}

void warn(std::string_view message) { std::fputs(fmt::format("symgraph: warning: {}\n", message).c_str(), stderr); }

}  // namespace symgraph

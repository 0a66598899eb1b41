#pragma once

#include <cstdlib>
#include <string>
#include <utility>

namespace testing {

/// The first and the last seed of a search: these, unless SYMGRAPH_SEEDS=FIRST-LAST names others.
inline std::pair<uint64_t, uint64_t> chosen_seeds(uint64_t first, uint64_t last) {
  const char* range = std::getenv("SYMGRAPH_SEEDS");
  if (range == nullptr) return {first, last};
  const std::string text = range;
  return {std::stoull(text), std::stoull(text.substr(text.find('-') + 1))};
}

}  // namespace testing

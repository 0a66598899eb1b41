#include "symgraph/graph/core/names.hpp"

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <map>
#include <mutex>

namespace symgraph {
namespace {

/// The next free number for each prefix.
class Counters {
 public:
  uint64_t take(const std::string& prefix) {
    const std::scoped_lock lock(mutex_);
    return next_numbers_.try_emplace(prefix, next_of_others_).first->second++;
  }

  void reserve(std::string_view prefix, uint64_t number) {
    // Users and files choose these, so a process that lives long must not remember them all.
    constexpr size_t most_prefixes = 4096;
    constexpr size_t longest_prefix = 256;
    const std::scoped_lock lock(mutex_);
    auto found = next_numbers_.find(prefix);
    if (found == next_numbers_.end() && next_numbers_.size() < most_prefixes && prefix.size() <= longest_prefix)
      found = next_numbers_.emplace(prefix, next_of_others_).first;
    uint64_t& next = found != next_numbers_.end() ? found->second : next_of_others_;
    next = std::max(next, number + 1);
  }

 private:
  std::mutex mutex_;
  std::map<std::string, uint64_t, std::less<>> next_numbers_;
  /// Stands for every prefix that the table lacks.
  uint64_t next_of_others_ = 0;
};

Counters& counters() {
  static Counters shared;
  return shared;
}

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

}  // namespace

std::string automatic_name(std::string_view op) {
  // Digits are left out, so that the number always starts at the first digit of the name.
  std::string prefix;
  for (const char letter : op) {
    if (!is_digit(letter)) prefix += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
  }
  return prefix + std::to_string(counters().take(prefix));
}

void reserve_name(std::string_view name) {
  const size_t first_digit = std::ranges::find_if(name, is_digit) - name.begin();
  uint32_t number = 0;
  if (std::from_chars(name.data() + first_digit, name.data() + name.size(), number).ec == std::errc()) {
    counters().reserve(name.substr(0, first_digit), number);
  }
}

}  // namespace symgraph

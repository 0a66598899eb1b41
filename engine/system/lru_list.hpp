#pragma once

#include <algorithm>
#include <list>
#include <utility>

namespace symgraph {

/// A cache of a few hundred entries at most, the most recently used first. A loop finds its entry at the front, so
/// there is no index, and any test can pick one.
template <class Entry>
class LruList {
 public:
  explicit LruList(size_t capacity) : capacity_(capacity) {}

  /// Null if no entry matches.
  template <class Test>
  Entry* find(const Test& matches) {
    const auto found = std::ranges::find_if(entries_, matches);
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return &entries_.front();
  }

  template <class... Arguments>
  Entry& add(Arguments&&... arguments) {
    Entry& entry = entries_.emplace_front(std::forward<Arguments>(arguments)...);
    if (entries_.size() > capacity_) entries_.pop_back();
    return entry;
  }

  std::list<Entry>& entries() { return entries_; }

 private:
  size_t capacity_;
  std::list<Entry> entries_;
};

}  // namespace symgraph

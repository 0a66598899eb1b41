#pragma once

#include <algorithm>
#include <cstdint>
#include <stdexcept>
#include <utility>
#include <vector>

namespace symgraph {

struct Node;

/// A value for each of some nodes. Passes spend much of their time in such tables, so this one allocates nothing for an
/// entry, and keeps the places of nodes that were made together in one cache line. Adding an entry moves the others.
template <class Value>
class NodeMap {
 public:
  bool contains(const Node& node) const { return find(node) != nullptr; }

  /// Null if there is none.
  const Value* find(const Node& node) const {
    if (places_.empty()) return nullptr;
    const Place& place = places_[search(&node)];
    return place.node != nullptr ? &values_[place.index] : nullptr;
  }

  const Value& at(const Node& node) const {
    const Value* value = find(node);
    if (value == nullptr) throw std::out_of_range("a pass met a node that it has not visited");
    return *value;
  }

  Value& operator[](const Node& node) { return values_[add(node, {}).first]; }

  /// False, and no change, if the node has a value.
  bool insert(const Node& node, Value value) { return add(node, std::move(value)).second; }

 private:
  struct Place {
    const Node* node = nullptr;
    size_t index = 0;
  };

  /// The node's place, or the free one that it would take. Pages are scattered, and a page's nodes stay in order.
  size_t search(const Node* node) const {
    const auto address = reinterpret_cast<uintptr_t>(node);
    const size_t mask = places_.size() - 1;
    size_t place = (((address >> 14) * 0x9e3779b97f4a7c15 >> 32) + (address >> 9)) & mask;
    while (places_[place].node != nullptr && places_[place].node != node) place = (place + 1) & mask;
    return place;
  }

  std::pair<size_t, bool> add(const Node& node, Value&& value) {
    if (2 * values_.size() >= places_.size()) grow();
    Place& place = places_[search(&node)];
    if (place.node != nullptr) return {place.index, false};
    values_.push_back(std::move(value));
    place = {&node, values_.size() - 1};
    return {place.index, true};
  }

  void grow() {
    for (const Place& old : std::exchange(places_, std::vector<Place>(std::max<size_t>(16, 2 * places_.size())))) {
      if (old.node != nullptr) places_[search(old.node)] = old;
    }
  }

  /// A power of two, and at most half are taken.
  std::vector<Place> places_;
  std::vector<Value> values_;
};

}  // namespace symgraph

#pragma once

#include <concepts>
#include <initializer_list>
#include <vector>

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// An attribute that is a number, or a symbol whose value supplies the number at run time: `{.k = 5}`, `{.k = count}`.
template <class T>
struct Fed {
  Fed() = default;
  template <std::convertible_to<T> Number>
  Fed(Number number) : value(static_cast<T>(number)) {}
  Fed(Symbol symbol) : source(std::move(symbol)), fed(true) {}

  /// Valid unless `fed`. Gradients, expansions and kernels always see a value.
  T value{};
  Symbol source;
  bool fed = false;
};

/// A list attribute whose entries may be fed one by one, `{.size = {height, 3}}`, or all at once, `{.size = both}`.
template <class T>
struct FedList {
  FedList() = default;
  FedList(std::initializer_list<Fed<T>> list) : entries(list) {}
  FedList(const std::vector<T>& list) : entries(list.begin(), list.end()) {}
  FedList(Symbol symbol) : source(std::move(symbol)), fed(true) {}

  /// The numbers, where nothing is fed.
  std::vector<T> values() const {
    std::vector<T> numbers;
    numbers.reserve(entries.size());
    for (const Fed<T>& entry : entries) numbers.push_back(entry.value);
    return numbers;
  }

  /// Empty if `fed`.
  std::vector<Fed<T>> entries;
  Symbol source;
  bool fed = false;
};

}  // namespace SYMGRAPH_API symgraph

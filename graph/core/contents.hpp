#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "symgraph/engine/shape.hpp"

namespace symgraph {

/// An element of a small tensor, as far as inference knows it: a number, an extent that is still open, or nothing.
struct Element {
  Element() = default;
  /// This type holds every int64 and every float64.
  Element(long double number) : number(number) {}

  std::optional<long double> number;
  /// A variable of the solver.
  int extent = -1;
};

/// What a small tensor holds. Exported models compute shapes with such tensors, and inference follows that arithmetic.
struct Contents {
  static constexpr int64_t most_elements = int64_t{2} * max_rank;

  bool is_known() const {
    return std::ranges::all_of(elements, [](const Element& element) { return element.number.has_value(); });
  }

  Shape shape;
  std::vector<Element> elements;
};

}  // namespace symgraph

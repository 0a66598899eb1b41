#pragma once

// Attributes that tensors supply at run time. JSON spells one as `?`; its tensor is an extra input of the node, after
// the ordinary ones, in the order of the operator's fields.

#include <memory>
#include <span>
#include <vector>

#include "symgraph/graph/fields.hpp"
#include "symgraph/graph/operator.hpp"

namespace symgraph {

bool can_be_fed(const Field& field);

/// One `?`.
struct Feed {
  std::string_view attribute;
  /// Undefined if the operator was read from JSON.
  Symbol source;
};

/// Lists an operator's feeds, and takes the symbols out of it: from here on they are inputs of its node.
std::vector<Feed> take_feeds(const std::vector<Field>& fields);

/// A copy of the operator in which each `?` is replaced by the elements of its tensor.
std::unique_ptr<Operator> supply_feeds(const Operator& op, std::span<const std::vector<double>> values);

/// The node with such an operator, and without its feeds.
Symbol with_supplied_feeds(const Node& node, std::unique_ptr<Operator> supplied);

}  // namespace symgraph

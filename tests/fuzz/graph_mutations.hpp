#pragma once

#include <string>

#include "tests/fuzz/targets.hpp"

namespace symgraph::fuzz {

const std::vector<OperatorInfo>& all_operators();

/// Text of the attribute's type: mostly small values, and now and then the ends of a range.
std::string any_value(const AttributeInfo& attribute, Dice& dice);

/// Changes one attribute, shape, operator or edge of a graph, and keeps it well-formed JSON.
std::string mutate_graph(const std::string& text, Dice& dice);

/// Puts a value somewhere in a JSON text that does not belong there.
std::string mutate_json(const std::string& text, Dice& dice);

/// Feeds an output of the first graph to a variable of the second.
std::string graft(const std::string& first, const std::string& second, Dice& dice);

}  // namespace symgraph::fuzz

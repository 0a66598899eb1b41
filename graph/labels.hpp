#pragma once

#include <functional>
#include <string>

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// The graph without whatever prepares a loss layer's label from a variable that has no value, as a Reshape may. Each
/// such layer gets a label variable of its own, whose shape it can infer and which inference need not be given.
Symbol without_absent_labels(const Symbol& graph, const std::function<bool(const std::string& variable)>& has_value);

}  // namespace SYMGRAPH_API symgraph

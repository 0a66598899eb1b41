#pragma once

#include <string>
#include <string_view>

#include "symgraph/graph/core/node.hpp"
#include "symgraph/graph/core/registry.hpp"
#include "symgraph/graph/mxnet/attribute_text.hpp"

namespace symgraph {

/// An operator called `Custom:x` is saved as MXNet's `Custom`, with an op_type of x.
inline constexpr std::string_view custom_prefix = "Custom:";

/// Reads MXNet symbol JSON of any era. Old spellings end here.
Symbol read_json(std::string_view text, const Registry& registry, bool ignore_unknown_attributes);

/// Writes what MXNet 1.9.1 would.
std::string write_json(const Symbol& graph);

/// The operator's attributes, a variable's hints and the annotations.
Attributes saved_attributes(const Node& node, ShapeDialect dialect);

/// The reverse, for all but the operator's attributes.
void annotate(Node& node, std::string key, std::string value, ShapeDialect dialect);

/// The dialect that goes with an operator's name, which may be a NumPy alias of a classic operator.
ShapeDialect dialect_of_name(std::string_view op);

/// The classic dialect, unless the node cannot be spelled in it.
ShapeDialect dialect_for(const Node& node);

}  // namespace symgraph

#pragma once

#include <string>
#include <symgraph/symgraph.hpp>
#include <vector>

namespace symgraph::cli {

/// A Graphviz description of the layers, of the variables that they read other than parameters, and of the shapes.
std::string to_dot(const Symbol& graph, const Known& known);

/// Lays it out with Graphviz's `dot`.
std::string to_svg(const std::string& dot);

/// What one of the subgraphs of a loop or a branch is called.
std::string_view subgraph_title(const Layer& layer, size_t index);

}  // namespace symgraph::cli

#pragma once

#include <map>
#include <string>
#include <vector>

#include "symgraph/symgraph.hpp"

namespace symgraph::cli {

struct Function {
  /// Such as `sg::relu(const Symbol& x)`. The last argument, the node's name, is left out.
  std::string signature;
  std::string header;
};

/// By operator, the C++ functions that make it, as the public headers declare them. A function makes the operator that
/// has its name, but for case, underscores and a prefix such as `_contrib_`, unless its comment says `In JSON: ...`.
std::map<std::string, std::vector<Function>> functions_by_operator();

}  // namespace symgraph::cli

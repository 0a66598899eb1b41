#pragma once

#include <stdexcept>

#include "symgraph/engine/api.hpp"

namespace SYMGRAPH_API symgraph {

/// What the library throws when it refuses an input or cannot do what was asked.
class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace SYMGRAPH_API symgraph

#pragma once

#include <string>
#include <string_view>

#include "symgraph/engine/api.hpp"

namespace SYMGRAPH_API symgraph {

/// Creates or replaces a file, whole or not at all.
void write_file(const std::string& path, std::string_view bytes);

}  // namespace SYMGRAPH_API symgraph

#pragma once

#include <string_view>

#include "symgraph/engine/tensor.hpp"

namespace symgraph {

bool is_gzip(std::string_view bytes);

/// The bytes that a gzip file holds. A file that inflates beyond reason is refused as soon as that shows.
Tensor gunzip(std::string_view bytes);

}  // namespace symgraph

#pragma once

#include <string_view>

#include "symgraph/engine/tensor.hpp"

namespace symgraph {

/// IDX is the format of MNIST and its relatives: one big-endian array.
bool is_idx(std::string_view bytes);
Tensor read_idx(std::string_view bytes);

}  // namespace symgraph

#pragma once

#include <string_view>

#include "symgraph/io/arrays/stored_array.hpp"
#include "symgraph/io/files/allowance.hpp"
#include "symgraph/io/files/file.hpp"

namespace symgraph {

bool is_params(std::string_view bytes);

/// Reads the list of arrays that MXNet wrote before 2.0. Entries that hold no array are left out.
NamedTensors read_params(std::string_view bytes, Allowance& allowance);
void write_params(OutputFile& file, const TensorMap& tensors);

}  // namespace symgraph

#pragma once

#include <string_view>

#include "symgraph/io/arrays/stored_array.hpp"
#include "symgraph/io/files/allowance.hpp"
#include "symgraph/io/files/file.hpp"

namespace symgraph {

/// Reads a zip of npy files: NumPy's npz, which is also MXNet 2's .params.
NamedTensors read_npz(std::string_view bytes, Allowance& allowance);
void write_npz(OutputFile& file, const TensorMap& tensors);

}  // namespace symgraph

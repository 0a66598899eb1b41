#pragma once

#include <string_view>

#include "symgraph/io/allowance.hpp"
#include "symgraph/io/file.hpp"
#include "symgraph/io/stored_array.hpp"

namespace symgraph {

/// Reads a zip of npy files: NumPy's npz, which is also MXNet 2's .params.
NamedTensors read_npz(std::string_view bytes, Allowance& allowance);
void write_npz(OutputFile& file, const TensorMap& tensors);

}  // namespace symgraph

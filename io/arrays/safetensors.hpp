#pragma once

#include <string_view>

#include "symgraph/io/arrays/stored_array.hpp"
#include "symgraph/io/files/file.hpp"

namespace symgraph {

bool is_safetensors(std::string_view bytes);
NamedTensors read_safetensors(std::string_view bytes);
void write_safetensors(OutputFile& file, const TensorMap& tensors);

}  // namespace symgraph

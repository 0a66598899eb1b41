#pragma once

#include <optional>

#include <string_view>

#include "symgraph/io/arrays/stored_array.hpp"
#include "symgraph/io/files/file.hpp"

namespace symgraph {

bool is_safetensors(std::string_view bytes);
/// `mapping` is as for `read_elements`.
NamedTensors read_safetensors(std::string_view bytes, const std::shared_ptr<void>& mapping = {});

/// The names of the arrays in each file.
using Shards = std::map<std::string, std::vector<std::string>>;
/// Absent if the text is no such index.
std::optional<Shards> read_shard_index(std::string_view text);
void write_safetensors(OutputFile& file, const TensorMap& tensors);

}  // namespace symgraph

#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "symgraph/engine/tensor.hpp"

namespace symgraph {

bool is_npy(std::string_view bytes);
Tensor read_npy(std::string_view bytes);

/// What the elements of an npy file are, such as `text`, unless they are numbers that a tensor can hold.
std::optional<std::string> unsupported_contents(std::string_view bytes);

/// The contents of an npy file that holds a byte string; nothing if it holds anything else.
std::optional<std::string> read_npy_text(std::string_view bytes);

/// What precedes the elements in an npy file.
std::string npy_header(const TensorType& type);

}  // namespace symgraph

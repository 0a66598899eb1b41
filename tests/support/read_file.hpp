#pragma once

#include "symgraph/io/files/file.hpp"

namespace symgraph {

inline std::string read_file(const std::string& path) { return std::string(FileContents(path).bytes()); }

}  // namespace symgraph

#pragma once

#include <string>

namespace symgraph::cuda {

/// The cubin of a CUDA program for an architecture, such as 90: from the cache on disk, or else compiled and stored
/// there. It needs no GPU.
std::string cubin_of(const std::string& program, int architecture);

}  // namespace symgraph::cuda

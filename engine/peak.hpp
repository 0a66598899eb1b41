#pragma once

#include "symgraph/engine/api.hpp"

namespace SYMGRAPH_API symgraph {

/// The float32 operations a second that the CPU does at best, with a multiply-add counting as 2. It is measured, which
/// takes a fifth of a second. 0 threads takes as many as the process may use.
double measure_peak_flops(int threads = 0);

}  // namespace SYMGRAPH_API symgraph

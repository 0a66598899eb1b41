#pragma once

// Comes before Highway in each file that is compiled once per instruction set. The sets left out have nothing that our
// kernels use over those below them, or have vectors that cannot be kept in arrays.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_ZEN4 | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE)

namespace symgraph::host {

/// Makes oneDNN's environment variable ONEDNN_MAX_CPU_ISA hold for Highway too.
void follow_onednn_limit();

}  // namespace symgraph::host

/// Calls the version of a function for the best instruction set that may be used.
#define SYMGRAPH_DISPATCH(function) (follow_onednn_limit(), HWY_DYNAMIC_DISPATCH(function))

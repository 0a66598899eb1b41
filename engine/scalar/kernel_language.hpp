#pragma once

// What `.inl` kernel text may use: fixed-width integers, the C maths library and the three files below.
// It lives outside `symgraph`, where `exp` and the like mean graph operators.

#include <math.h>  // NOLINT(modernize-deprecated-headers): its overloads are global, as they are in CUDA.

#include <cstdint>
#include <cstring>

namespace symgraph_kernel {

#include "symgraph/engine/scalar/element.inl"
#include "symgraph/engine/scalar/scalar.inl"
#include "symgraph/engine/scalar/special.inl"

}  // namespace symgraph_kernel

#pragma once

// The matrix products on which our kernels beat oneDNN's. They work in float32, on operands of any floating dtype.

#include "symgraph/engine/ir/backend.hpp"

namespace symgraph::host {

/// Whether enough rows meet each element of `b` to pay for packing it.
bool own_matmul_pays(const Program& program, const View& a, const View& b);

/// As `Backend::matmul`. `name` is for the profile.
View own_matmul(Program& program, const View& a, const View& b, const std::optional<View>& bias, int threads,
                const std::string& name = "matmul");

}  // namespace symgraph::host

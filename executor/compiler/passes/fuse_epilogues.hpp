#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Epilogue fusion: moves the element-wise work after a GEMM or a convolution into that kernel.
///
///     t = conv(x, w)
///     y = relu(t * scale + shift + r)    ->    y = conv(x, w) with the epilogue {scale, shift, residual, relu}
///
/// It applies when nothing else reads `t` and the formula has the form of an `Epilogue`, and saves writing and reading
/// `t`. Runs after `fuse`, which has joined the element-wise steps into one formula.
void fuse_epilogues(Lowered& lowered);

}  // namespace symgraph

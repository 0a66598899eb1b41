#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Row fusion: joins a reduction along one axis with the formulas that use its result.
///
///     m = max(x, axis)
///     s = sum(e = exp(x - m), axis)    ->    y = one formula, with two `reduce` instructions
///     y = e / s
///
/// It applies where the back end can hold a row in registers, and turns softmax's three passes over memory into one.
/// Runs after `fuse`, which stops at every reduction.
void fuse_rows(Lowered& lowered);

}  // namespace symgraph

#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Rematerialisation: has the backward pass compute a cheap activation again, instead of keeping it from forward.
///
///     forward:  c = conv(x); a = relu(c * k + b)          forward:  the same, but `a` is freed
///     backward: dw = weight_gradient(dy, a)         ->    backward: a2 = relu(c * k + b); dw = weight_gradient(dy, a2)
///
/// It applies to a large value that a few arithmetic instructions give from values that backward needs anyway, as `c`
/// is by BatchNorm's gradient. That halves the saved activations of such a network at no cost in time: a formula
/// computes the value in its own registers, and for any other reader a chain keeps it in the cache.
void rematerialize(Lowered& lowered);

}  // namespace symgraph

#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Horizontal fusion: moves the updates of parameters and states to the end of their phase, and has those that do not
/// depend on each other share a launch.
///
///     g2 = ...; w2 -= rate * g2            g2 = ...
///     g1 = ...; w1 -= rate * g1      ->    g1 = ...
///                                          one step: {w2 -= rate * g2, w1 -= rate * g1}
///
/// Most of a network's parameters are so small that launching their update takes longer than running it. The price is
/// that all gradients are alive at once. Runs after `alias_outputs`, when it is known which steps write parameters.
void fuse_updates(Lowered& lowered);

}  // namespace symgraph

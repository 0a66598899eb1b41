#pragma once

#include "symgraph/executor/compiler/lower.hpp"

namespace symgraph {

/// Makes a formula the epilogue of the kernel before it, if it has that form and nothing else reads the kernel's
/// result.
void absorb_epilogues(Lowered& lowered);

}  // namespace symgraph

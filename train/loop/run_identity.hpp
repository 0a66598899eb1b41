#pragma once

// What tells one run of training from another. A checkpoint, or another rank, must agree on all of it.

#include <string>

#include "symgraph/executor/executor.hpp"
#include "symgraph/train/loader.hpp"

namespace symgraph {

/// The graph, whatever its operators' nodes are called, and the types of the parameters.
Attributes identify(const Executor& net);

/// The batching, and the data as far as a few samples show. The number of ranks is no part of it.
Attributes identify(Loader& batches);

/// Throws if they differ, and says how. `whose` is the owner of `theirs`, such as `rank 0`.
void require_same(const Attributes& ours, const Attributes& theirs, std::string_view whose);

}  // namespace symgraph

#pragma once

// How an executor's graph answers to the size of its batches, whose samples lie along axis 0 of each input.

#include "symgraph/executor/executor.hpp"

namespace symgraph {

/// The types of the variables that `graph` reads, all of which are those of `net`, for a batch of that many samples.
Known known_for_batch(const Executor& net, const Symbol& graph, int64_t samples);

/// Whether a value has elements for each sample, unlike a mean over the batch or a function of the weights.
bool is_per_sample(const Executor& net, const Symbol& value);

}  // namespace symgraph

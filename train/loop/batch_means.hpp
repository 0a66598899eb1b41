#pragma once

// Means over a batch, as graphs. Each has two float64 scalars as outputs: the mean, and the count that it is over,
// which is its weight among the means of other ranks and batches. `batch` is any input of `net`, with samples along
// axis 0.

#include <optional>

#include "symgraph/executor/executor.hpp"

namespace symgraph {

/// The loss whose gradient is a loss layer's, averaged over the batch once. None if that gradient is always 0.
std::optional<Symbol> implied_loss(const Executor& net, const Symbol& layer, const Symbol& batch);

/// A value as a loss: its sum is divided by the number of samples if it has terms for each of them.
Symbol mean_loss(const Executor& net, const Symbol& value, const Symbol& batch);

/// The share of labels that get the highest score. None unless the node compares scores with classes.
std::optional<Symbol> accuracy_of(const Symbol& node);

}  // namespace symgraph

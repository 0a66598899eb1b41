#pragma once

#include <cstdint>
#include <memory>

#include "symgraph/executor/executor.hpp"
#include "symgraph/train/communicator.hpp"
#include "symgraph/train/loader.hpp"

namespace symgraph {
class GradientExchange;
}  // namespace symgraph

namespace SYMGRAPH_API symgraph {

/// How a graph's loss combines the samples of a batch.
enum class BatchLoss : uint8_t { mean, sum };

/// The one line that makes a training loop data-parallel. `batches` then gives this rank's share of each batch, and
/// while this exists, `backward` leaves the gradients of the whole batch in `net`. With one rank it changes nothing.
class DataParallel {
 public:
  /// Gives every rank rank 0's parameters and position in the data, and random numbers of its own. So make it after
  /// initialising, or restoring a checkpoint. Throws if the ranks' graphs, data or batching differ.
  /// All three must outlive this, and `batches` goes on giving shares afterwards.
  DataParallel(Communicator& ranks, Executor& net, Loader& batches, BatchLoss loss = BatchLoss::mean);
  DataParallel(const DataParallel&) = delete;
  DataParallel& operator=(const DataParallel&) = delete;
  ~DataParallel();

  /// This rank's fraction of the batch that was last read. It is 0 if a short batch left no sample for it; the rank
  /// must take the step all the same, on any inputs, and its gradients then count for nothing.
  double share() const;

 private:
  Executor* net_;
  const Loader* batches_;
  std::unique_ptr<GradientExchange> exchange_;
};

}  // namespace SYMGRAPH_API symgraph

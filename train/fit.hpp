#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "symgraph/train/communicator.hpp"
#include "symgraph/train/loader.hpp"
#include "symgraph/train/optimizer.hpp"

namespace SYMGRAPH_API symgraph {

/// What one epoch of `fit` measured, over all ranks.
struct EpochReport {
  /// From 1.
  int64_t epoch = 0;
  /// The mean over the training samples, each taken before the update that it led to.
  double loss = 0;
  /// Absent without validation data; the accuracy also if the graph does not classify.
  std::optional<double> val_loss{};
  std::optional<double> val_accuracy{};
  /// Validation included.
  double seconds = 0;
};

/// `epoch 3: loss 0.2512, validation loss 0.2871, accuracy 91.20%, 4.1 s`
std::string to_string(const EpochReport& report);

/// What `fit` does besides training.
struct FitOptions {
  /// Training ends when the loader has been through this many, counting those before a checkpoint.
  int64_t epochs = 1;
  /// Measured after each epoch.
  std::optional<Dataset> validation{};
  /// A folder for `checkpoint.npz`, which is saved after each epoch, on stopping, and every `checkpoint_seconds`.
  std::string checkpoint_folder{};
  double checkpoint_seconds = 300;
  /// Go on from the checkpoint if there is one. Without this, finding one is an error, so that it is never lost.
  bool resume = false;
  /// Settings that a resumed run must share with the checkpoint, besides the graph, the seeds and the data.
  Attributes pinned{};
  /// Train on all these processes together, each of which calls `fit`: `&mpi()`.
  Communicator* ranks = nullptr;
  /// Called on every rank, once the epoch's checkpoint is saved.
  std::function<void(const EpochReport&)> after_epoch{};
  /// Asked before each batch. If it is true on any rank, `fit` saves the checkpoint and returns.
  std::function<bool()> should_stop{};
  /// Draw a progress bar if standard error is a terminal.
  bool progress = true;
};

/// Trains the parameters of `net` in place, and returns a report for each finished epoch, those before a checkpoint
/// included. Batches have their samples along axis 0.
///
/// The loss is that of the graph's loss layers, or else its first output, averaged over the batch exactly once. `net`
/// gives the graph, the parameters and the options, and need not be bound for training. A loss or a weight that is not
/// finite is an error, and is not saved.
std::vector<EpochReport> fit(Executor& net, Loader& batches, AnyOptimizer optimizer, const FitOptions& options = {});

}  // namespace SYMGRAPH_API symgraph

#pragma once

#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>

#include "symgraph/train/dataset.hpp"

namespace SYMGRAPH_API symgraph {

/// How a Loader cuts a dataset into batches.
struct Batching {
  /// The samples in a batch, over all ranks together.
  int64_t batch_size = 0;
  bool shuffle = true;
  /// An epoch's order and augmentation depend on this and on the epoch's number, and on nothing else.
  uint64_t seed = 0;
  /// Leave out the last batch of an epoch if it is short.
  bool drop_last = false;
  /// Each of `ranks` processes gets its own consecutive share of every batch. A share of a short one may be empty.
  int rank = 0;
  int ranks = 1;
  /// How many batches each thread reads ahead. With 0, `next` reads them itself.
  int prefetch = 2;
  /// The threads that read ahead. With more than one, the dataset's reader is called concurrently.
  int threads = 1;
};

/// The batch that a Loader gives next. Both count from 0; `batch` equals `batches_per_epoch()` at the end of an epoch.
struct DataPosition {
  int64_t epoch = 0;
  int64_t batch = 0;

  bool operator==(const DataPosition&) const = default;
};

/// Gives the batches of a dataset, epoch after epoch. Use it from one thread at a time.
class Loader {
 public:
  class Iterator;

  /// Starts at the first batch. Throws if the dataset is empty, or the batching gives no batch.
  Loader(Dataset dataset, Batching batching);
  Loader(Loader&&) noexcept;
  Loader& operator=(Loader&&) noexcept;
  /// Waits only for the batches that are being read.
  ~Loader();

  /// The next batch. At the end of an epoch it gives none, and moves to the next epoch. If reading the batch threw,
  /// so does this, and the position stays: call again to retry, or `seek` past it.
  std::optional<TensorMap> next();

  /// A range-for gives the rest of the current epoch, and then moves to the next.
  Iterator begin();
  static std::default_sentinel_t end() { return {}; }

  /// The same on every rank.
  int64_t batches_per_epoch() const;
  /// The samples in that batch of an epoch, over all ranks together.
  int64_t global_batch_size(int64_t batch) const;
  /// This rank's part of those.
  int64_t share_size(int64_t batch) const;
  /// What it was made with.
  const Batching& batching() const;
  const Dataset& dataset() const;

  /// With the dataset and the batching, that is its whole state.
  DataPosition position() const;
  /// Goes on from a position, with the batches that an uninterrupted run gives there.
  void seek(DataPosition position);

 private:
  struct State;

  std::unique_ptr<State> state_;
};

/// An input iterator that calls `Loader::next`.
class Loader::Iterator {
 public:
  using value_type = TensorMap;
  using difference_type = std::ptrdiff_t;

  explicit Iterator(Loader& loader) : loader_(&loader), batch_(loader.next()) {}

  const TensorMap& operator*() const { return batch_.value(); }
  Iterator& operator++() {
    batch_ = loader_->next();
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t /*end*/) const { return !batch_; }

 private:
  Loader* loader_;
  std::optional<TensorMap> batch_;
};

}  // namespace SYMGRAPH_API symgraph

#include "symgraph/train/loader.hpp"

#include <algorithm>
#include <limits>
#include <numeric>
#include <utility>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/train/data/prefetcher.hpp"

namespace symgraph {
namespace {

void check(const Batching& batching, int64_t samples) {
  constexpr int most_threads = 1024;
  require(samples > 0, "the dataset has no samples");
  require(batching.batch_size >= 1, "batch_size must be at least 1, not {}", batching.batch_size);
  require(0 <= batching.rank && batching.rank < batching.ranks, "there is no rank {} among {}", batching.rank,
          batching.ranks);
  require(batching.batch_size >= batching.ranks, "a batch of {} cannot be shared among {} ranks", batching.batch_size,
          batching.ranks);
  require(!batching.drop_last || samples >= batching.batch_size,
          "drop_last leaves no batch: batch_size is {}, and the dataset has {} samples", batching.batch_size, samples);
  require(batching.prefetch >= 0, "prefetch must be at least 0, not {}", batching.prefetch);
  require(1 <= batching.threads && batching.threads <= most_threads, "threads must be from 1 to {}, not {}",
          most_threads, batching.threads);
}

/// Fisher and Yates's. `std::shuffle` differs between standard libraries, and a checkpoint may be resumed on another.
void shuffle(std::vector<int64_t>& order, uint64_t seed) {
  for (int64_t i = std::ssize(order) - 1; i > 0; --i) std::swap(order[i], order[sample_seed(seed, i) % (i + 1)]);
}

/// The order of an epoch's samples, and the seed of their augmentation.
struct Epoch {
  Epoch(int64_t number, int64_t samples, const Batching& batching)
      : number(number), seed(sample_seed(sample_seed(batching.seed, 0), number)), order(samples) {
    std::iota(order.begin(), order.end(), 0);
    if (batching.shuffle) shuffle(order, sample_seed(sample_seed(batching.seed, 1), number));
  }

  int64_t number;
  uint64_t seed;
  std::vector<int64_t> order;
};

}  // namespace

struct Loader::State {
  Dataset dataset;
  Batching batching;
  DataPosition position;
  /// The first batch that the prefetcher has not been asked for.
  DataPosition ahead;
  /// That of the batch that was last asked for.
  std::optional<Epoch> epoch;
  std::unique_ptr<Prefetcher, Prefetcher::Deleter> prefetcher;

  int64_t batches_per_epoch() const {
    const bool short_batch = !batching.drop_last && dataset.size() % batching.batch_size != 0;
    return dataset.size() / batching.batch_size + (short_batch ? 1 : 0);
  }

  int64_t size_of(int64_t batch) const {
    return std::min(batching.batch_size, dataset.size() - batch * batching.batch_size);
  }

  /// Where a rank's share begins in a batch of that size.
  int64_t share_begin(int64_t size, int64_t rank) const {
    return size / batching.ranks * rank + std::min(rank, size % batching.ranks);
  }

  /// A function that reads this rank's share of a batch, and refers to nothing in the Loader.
  auto reading(DataPosition at) {
    if (!epoch || epoch->number != at.epoch) epoch.emplace(at.epoch, dataset.size(), batching);
    const auto first = epoch->order.begin() + at.batch * batching.batch_size;
    const auto share = [&](int64_t rank) { return first + share_begin(size_of(at.batch), rank); };
    return [source = dataset, samples = std::vector<int64_t>(share(batching.rank), share(batching.rank + 1)),
            seed = epoch->seed] { return source.batch(samples, seed); };
  }

  TensorMap read() {
    if (batching.prefetch == 0) return reading(position)();
    if (prefetcher && prefetcher->is_inherited()) restart(position);
    if (!prefetcher) prefetcher.reset(new Prefetcher(batching.threads));
    try {
      // Reading goes on into the next epoch, so that training does not stall where one begins.
      while (prefetcher->size() <= int64_t{batching.prefetch} * batching.threads) {
        if (ahead.batch == batches_per_epoch()) ahead = {.epoch = ahead.epoch + 1};
        prefetcher->push(Prefetcher::Task(reading(ahead)));
        ++ahead.batch;
      }
      return prefetcher->pop();
    } catch (...) {
      restart(position);
      throw;
    }
  }

  /// No thread is in the dataset's reader afterwards.
  void restart(DataPosition at) {
    prefetcher.reset();
    position = ahead = at;
  }
};

Loader::Loader(Dataset dataset, Batching batching) : state_(new State{std::move(dataset), batching}) {
  check(batching, state_->dataset.size());
}
Loader::Loader(Loader&&) noexcept = default;
Loader& Loader::operator=(Loader&&) noexcept = default;
Loader::~Loader() = default;

std::optional<TensorMap> Loader::next() {
  DataPosition& position = state_->position;
  if (position.batch == batches_per_epoch()) {
    position = {.epoch = position.epoch + 1};
    return std::nullopt;
  }
  TensorMap batch = state_->read();
  ++position.batch;
  return batch;
}

Loader::Iterator Loader::begin() { return Iterator(*this); }

int64_t Loader::batches_per_epoch() const { return state_->batches_per_epoch(); }

int64_t Loader::global_batch_size(int64_t batch) const {
  require(0 <= batch && batch < batches_per_epoch(), "there is no batch {} in an epoch of {}", batch,
          batches_per_epoch());
  return state_->size_of(batch);
}

int64_t Loader::share_size(int64_t batch) const {
  const int rank = state_->batching.rank;
  const int64_t size = global_batch_size(batch);
  return state_->share_begin(size, rank + 1) - state_->share_begin(size, rank);
}

const Dataset& Loader::dataset() const { return state_->dataset; }

const Batching& Loader::batching() const { return state_->batching; }

DataPosition Loader::position() const { return state_->position; }

void Loader::seek(DataPosition position) {
  constexpr int64_t last_epoch = std::numeric_limits<int64_t>::max() / 2;
  require(0 <= position.epoch && position.epoch <= last_epoch, "there is no epoch {}", position.epoch);
  require(0 <= position.batch && position.batch <= batches_per_epoch(),
          "there is no batch {} in an epoch of {}; has the batch size or the dataset changed?", position.batch,
          batches_per_epoch());
  state_->restart(position);
}

}  // namespace symgraph

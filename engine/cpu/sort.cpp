// Sorting and top-k along rows, as positions: (5, 9, 7), descending, count 2 -> (1, 2).
//
// For a small count only the best entries so far are kept, and a vector comparison with the worst of them rules out a
// block of elements at once. That makes top-k about as fast as reading the row.

#include <hwy/contrib/sort/vqsort.h>

#include <ranges>

#include "symgraph/engine/cpu/cpu_backend.hpp"
#include "symgraph/engine/scalar/indexing.hpp"
#include "symgraph/engine/system/threads.hpp"
#include "symgraph/engine/tensor/memory.hpp"

namespace symgraph::host {
namespace {

// An entry is a key above its position, so that sorting entries as plain integers keeps ties in order.

struct NarrowEntries {
  using Entry = uint64_t;
  static Entry make(uint64_t key, int64_t position) { return key << 32 | position; }
  static uint64_t key(Entry entry) { return entry >> 32; }
  static int64_t position(Entry entry) { return static_cast<uint32_t>(entry); }
};

struct WideEntries {
  using Entry = hwy::uint128_t;
  static Entry make(uint64_t key, int64_t position) { return {static_cast<uint64_t>(position), key}; }
  static uint64_t key(Entry entry) { return entry.hi; }
  static int64_t position(Entry entry) { return static_cast<int64_t>(entry.lo); }
};

/// Whether one of a block's values may sort before `bound`. NaN on either side says yes.
template <int block, class T>
bool may_precede(const T* values, T bound, bool descending) {
  int behind = 0;
  if (descending) {
    for (int i = 0; i < block; ++i) behind += values[i] <= bound ? 1 : 0;
  } else {
    for (int i = 0; i < block; ++i) behind += values[i] >= bound ? 1 : 0;
  }
  return behind != block;
}

struct RowSort {
  int64_t length;
  int64_t count;
  bool descending;

  /// How many elements are ruled out at once.
  static constexpr int block = 16;

  /// The entries that are held at once.
  int64_t capacity() const { return std::min(length, 2 * count + 256); }

  /// When the buffer fills, all but the best `count` are dropped; from then on few elements can enter at all.
  template <class T, class Entries>
  void run(const T* values, typename Entries::Entry* held, int64_t* positions) const {
    using Key = decltype(symgraph_kernel::sort_key(T{}));
    const Key flip = descending ? ~Key{0} : Key{0};
    const auto key_at = [&](int64_t i) -> Key { return symgraph_kernel::sort_key(values[i]) ^ flip; };
    if (count == 1 && length == capacity()) {
      const auto all = std::views::iota(int64_t{0}, length);
      *positions = std::ranges::min(all, {}, key_at);
      return;
    }
    int64_t size = capacity();
    for (int64_t i = 0; i < size; ++i) held[i] = Entries::make(key_at(i), i);
    for (int64_t i = size; i < length;) {
      hwy::VQSelect(held, size, count - 1, hwy::SortAscending());
      const auto worst = static_cast<Key>(Entries::key(held[count - 1]));
      const T bound = values[Entries::position(held[count - 1])];
      for (size = count; i < length && size < capacity();) {
        while (i + block <= length && !may_precede<block>(values + i, bound, descending)) i += block;
        for (const int64_t end = std::min({i + block, length, i + capacity() - size}); i < end; ++i) {
          const Key key = key_at(i);
          held[size] = Entries::make(key, i);
          size += key < worst ? 1 : 0;
        }
      }
    }
    hwy::VQSort(held, size, hwy::SortAscending());
    for (int64_t i = 0; i < count; ++i) positions[i] = Entries::position(held[i]);
  }
};

template <class T, class Entries>
Kernel sort_kernel(const RowSort& sort, int64_t rows, int threads) {
  constexpr double element_cost = 8;
  using Entry = typename Entries::Entry;
  const int workers = static_cast<int>(
      std::min<int64_t>(rows, threads_for(element_cost * static_cast<double>(rows * sort.length), threads)));
  const size_t worker_bytes = round_up(sort.capacity() * sizeof(Entry), memory_alignment);
  const auto run = [=](const Call& call) {
    parallel_ranges(workers, rows, [&](int worker, int64_t begin, int64_t end) {
      auto* held = reinterpret_cast<Entry*>(static_cast<std::byte*>(call.scratch) + worker * worker_bytes);
      for (int64_t row = begin; row < end; ++row) {
        sort.run<T, Entries>(static_cast<const T*>(call.operands[0]) + row * sort.length, held,
                             static_cast<int64_t*>(call.operands[1]) + row * sort.count);
      }
    });
  };
  return {"sort", run, workers * worker_bytes};
}

}  // namespace

View CpuBackend::sort(Program& program, const View& keys, bool descending, int64_t count) const {
  const RowSort sort{keys.shape[1], count, descending};
  const bool narrow = is_floating(keys.dtype) && keys.dtype != DType::float64 && sort.length <= UINT32_MAX;
  const auto wide = is_floating(keys.dtype) ? &sort_kernel<double, WideEntries> : &sort_kernel<int64_t, WideEntries>;
  const View values =
      narrow || !is_floating(keys.dtype) ? program.plain(keys) : program.dense(keys, row_major(2), DType::float64);
  View positions = program.allocate(DType::int64, {keys.shape[0], count});
  program.launch((narrow ? &sort_kernel<float, NarrowEntries> : wide)(sort, keys.shape[0], threads_), {values},
                 {positions});
  return positions;
}

}  // namespace symgraph::host

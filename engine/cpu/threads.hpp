#pragma once

#include <algorithm>
#include <cstdint>

namespace symgraph::host {

constexpr int64_t divide_up(int64_t value, int64_t divisor) { return (value + divisor - 1) / divisor; }

struct Range {
  int64_t begin;
  int64_t end;

  int64_t size() const { return end - begin; }
  /// One of `count` parts whose sizes differ by 1 at most.
  Range share(int64_t index, int64_t count) const {
    const auto start = [&](int64_t part) { return begin + size() / count * part + std::min(part, size() % count); };
    return {start(index), start(index + 1)};
  }
};

/// Whether equal tasks keep all workers busy for most of the time.
constexpr bool is_balanced(int64_t tasks, int workers) { return 5 * tasks >= 4 * divide_up(tasks, workers) * workers; }

/// The threads that the process may use: OpenMP's count, capped by a container's CPU quota.
int available_threads();

/// Sets the calling thread's OpenMP thread count, which is how oneDNN learns it, and puts the old one back.
class ThreadScope {
 public:
  explicit ThreadScope(int threads);
  ~ThreadScope();
  ThreadScope(const ThreadScope&) = delete;
  ThreadScope& operator=(const ThreadScope&) = delete;

 private:
  int previous_;
};

/// How many of `threads` are worth waking for work of about this many simple operations.
inline int threads_for(double operations, int threads) {
  constexpr double operations_per_thread = 32768;
  return static_cast<int>(std::clamp<double>(operations / operations_per_thread, 1, threads));
}

/// Calls `work(worker, begin, end)` on each worker's share of [0, count). `work` must not throw.
template <class Work>
void parallel_ranges(int workers, int64_t count, const Work& work) {
  if (workers <= 1) {
    work(0, int64_t{0}, count);
    return;
  }
#pragma omp parallel for schedule(static, 1)
  for (int worker = 0; worker < workers; ++worker) {
    const Range share = Range{0, count}.share(worker, workers);
    work(worker, share.begin, share.end);
  }
}

}  // namespace symgraph::host

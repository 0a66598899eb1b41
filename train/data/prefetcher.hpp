#pragma once

#include <unistd.h>

#include <condition_variable>
#include <deque>
#include <future>
#include <mutex>
#include <thread>
#include <vector>

#include "symgraph/engine/tensor.hpp"

namespace symgraph {

/// Reads batches on threads of its own, and hands them over in the order in which they were asked for.
class Prefetcher {
 public:
  using Task = std::packaged_task<TensorMap()>;

  /// Leaves an inherited one as it lies: its threads cannot be joined, and may have held its lock.
  struct Deleter {
    void operator()(const Prefetcher* prefetcher) const {
      if (!prefetcher->is_inherited()) delete prefetcher;
    }
  };

  explicit Prefetcher(int threads);

  /// Whether this is a forked child's copy, which has no threads.
  bool is_inherited() const { return getpid() != process_; }

  void push(Task task);
  /// Waits for the oldest batch, and throws what reading it threw.
  TensorMap pop();
  int64_t size() const { return std::ssize(results_); }

 private:
  void work(const std::stop_token& stop);

  pid_t process_ = getpid();
  std::deque<std::future<TensorMap>> results_;
  std::mutex mutex_;
  std::condition_variable_any pushed_;
  /// The tasks that no thread has taken; the only thing that the mutex guards.
  std::deque<Task> waiting_;
  /// Last, so that they are stopped and joined first.
  std::vector<std::jthread> threads_;
};

}  // namespace symgraph

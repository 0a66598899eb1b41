#include "symgraph/train/data/prefetcher.hpp"

#include <utility>

namespace symgraph {

Prefetcher::Prefetcher(int threads) {
  for (int i = 0; i < threads; ++i) threads_.emplace_back([this](const std::stop_token& stop) { work(stop); });
}

void Prefetcher::push(Task task) {
  results_.push_back(task.get_future());
  const std::scoped_lock lock(mutex_);
  waiting_.push_back(std::move(task));
  pushed_.notify_one();
}

TensorMap Prefetcher::pop() {
  std::future<TensorMap> oldest = std::move(results_.front());
  results_.pop_front();
  return oldest.get();
}

void Prefetcher::work(const std::stop_token& stop) {
  while (true) {
    std::unique_lock lock(mutex_);
    pushed_.wait(lock, stop, [this] { return !waiting_.empty(); });
    if (stop.stop_requested()) return;
    Task task = std::move(waiting_.front());
    waiting_.pop_front();
    lock.unlock();
    task();
  }
}

}  // namespace symgraph

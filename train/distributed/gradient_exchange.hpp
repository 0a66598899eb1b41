#pragma once

#include <future>
#include <map>
#include <string>
#include <vector>

#include "symgraph/executor/executor.hpp"
#include "symgraph/train/communicator.hpp"

namespace symgraph {

/// Sums the gradients of parameters over the ranks, in buckets, on another thread while backward goes on.
class GradientExchange final : public GradientObserver {
 public:
  /// `weight` gives what this rank's gradients are multiplied by in the current step. With 0 they are not read.
  GradientExchange(Communicator& ranks, const Executor& net, std::function<double()> weight);

  void ready(const std::string& name, const Tensor& gradient) override;
  /// Takes the gradients that were never reported as they are, and leaves the sums in all of them.
  void finish() override;

 private:
  struct Member {
    Tensor gradient;
    size_t bucket = 0;
    /// Its place in the bucket.
    Tensor copy;
    bool taken = false;
  };
  struct Bucket {
    Tensor values;
    size_t members = 0;
    size_t taken = 0;
  };

  void add_bucket(const std::vector<std::string>& names, const TensorMap& gradients);
  void take(Member& member);
  /// A task that waits for the buckets before the next one, and then sums that.
  std::future<void> send_next(std::launch where);

  Communicator* ranks_;
  std::function<double()> weight_;
  std::map<std::string, Member> members_;
  std::vector<Bucket> buckets_;
  size_t sent_ = 0;
  std::future<void> sending_;
};

}  // namespace symgraph

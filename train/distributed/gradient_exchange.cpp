#include "symgraph/train/distributed/gradient_exchange.hpp"

#include <algorithm>
#include <utility>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/engine/tensor/convert.hpp"

namespace symgraph {
namespace {

/// Enough to hide a network's latency, and little enough to stay in cache and to start early in backward.
constexpr int64_t bucket_elements = int64_t{1} << 20;

template <class Number>
void weigh_and_sum(Communicator& ranks, std::span<Number> values, double weight) {
  if (weight == 0) {
    std::ranges::fill(values, Number{0});
  } else if (weight != 1) {
    for (Number& value : values) value *= static_cast<Number>(weight);
  }
  ranks.sum(values);
}

}  // namespace

GradientExchange::GradientExchange(Communicator& ranks, const Executor& net, std::function<double()> weight)
    : ranks_(&ranks), weight_(std::move(weight)) {
  // Ranks with shares of different sizes run different plans, so the order comes from the graph: last layer first.
  std::vector<std::string> arguments = net.graph().list_arguments();
  std::ranges::reverse(arguments);
  const TensorMap& gradients = net.gradients();
  const auto summed_as = [&](const std::string& name) { return compute_type(gradients.at(name).dtype()); };
  std::vector<std::string> names;
  int64_t elements = 0;
  for (const std::string& name : arguments) {
    if (!gradients.contains(name) || !net.parameters().contains(name)) continue;
    if (!names.empty() && (elements >= bucket_elements || summed_as(name) != summed_as(names[0]))) {
      add_bucket(std::exchange(names, {}), gradients);
      elements = 0;
    }
    names.push_back(name);
    elements += gradients.at(name).elements();
  }
  if (!names.empty()) add_bucket(names, gradients);
}

void GradientExchange::add_bucket(const std::vector<std::string>& names, const TensorMap& gradients) {
  int64_t elements = 0;
  for (const std::string& name : names) elements += gradients.at(name).elements();
  const Tensor values = Tensor::zeros({elements}, compute_type(gradients.at(names[0]).dtype()));
  int64_t begin = 0;
  for (const std::string& name : names) {
    const Tensor& gradient = gradients.at(name);
    const int64_t end = begin + gradient.elements();
    members_[name] = {gradient, buckets_.size(), values.slice(begin, end).reshape(gradient.shape())};
    begin = end;
  }
  buckets_.push_back({values, names.size()});
}

void GradientExchange::take(Member& member) {
  if (std::exchange(member.taken, true)) return;
  member.copy.copy_from(member.gradient);
  ++buckets_[member.bucket].taken;
}

std::future<void> GradientExchange::send_next(std::launch where) {
  auto send = [ranks = ranks_, values = buckets_[sent_++].values, weight = weight_()](std::future<void> earlier) {
    if (earlier.valid()) earlier.get();
    if (values.dtype() == DType::float64) {
      weigh_and_sum(*ranks, values.mutable_values<double>(), weight);
    } else {
      weigh_and_sum(*ranks, values.mutable_values<float>(), weight);
    }
  };
  return std::async(where, std::move(send), std::move(sending_));
}

void GradientExchange::ready(const std::string& name, const Tensor& gradient) {
  const auto found = members_.find(name);
  if (found == members_.end()) return;
  require(!found->second.taken, "an earlier backward failed halfway, so the ranks are out of step");
  // `write_gradient_to` may have moved it.
  found->second.gradient = gradient;
  take(found->second);
  // The last bucket has nothing to overlap with, so it is not worth a thread.
  while (sent_ + 1 < buckets_.size() && buckets_[sent_].taken == buckets_[sent_].members) {
    sending_ = send_next(std::launch::async);
  }
}

void GradientExchange::finish() {
  for (auto& [name, member] : members_) take(member);
  while (sent_ < buckets_.size()) send_next(std::launch::deferred).get();
  for (auto& [name, member] : members_) {
    member.gradient.copy_from(member.copy);
    member.taken = false;
  }
  for (Bucket& bucket : buckets_) bucket.taken = 0;
  sent_ = 0;
}

}  // namespace symgraph

#include "symgraph/train/data_parallel.hpp"

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/train/distributed/collectives.hpp"
#include "symgraph/train/distributed/gradient_exchange.hpp"
#include "symgraph/train/loop/run_identity.hpp"

namespace symgraph {
namespace {

/// Random numbers depend on the step, so ranks whose counts are this far apart never draw the same.
constexpr int64_t steps_between_ranks = int64_t{1} << 40;

void require_same_as_first_rank(Communicator& ranks, const Attributes& ours) {
  Attributes first;
  for (const auto& [name, value] : ours) first[name] = from_first_rank(ranks, value);
  require_same(ours, first, "rank 0");
}

}  // namespace

DataParallel::DataParallel(Communicator& ranks, Executor& net, Loader& batches, BatchLoss loss)
    : net_(&net), batches_(&batches) {
  require(!net.gradients().empty(), "there are no gradients to exchange: bind with `train`");
  for (const auto& [name, request] : net.options().gradients) {
    require(loss == BatchLoss::mean || request != GradientRequest::add,
            "the gradient of \"{}\" is added up, so summing it over ranks would count earlier batches again", name);
  }
  if (ranks.ranks() == 1) return;
  require_same_as_first_rank(ranks, identify(net));
  require_same_as_first_rank(ranks, identify(batches));

  for (const auto& [name, parameter] : net.parameters()) copy_from_first_rank(ranks, parameter);
  struct {
    int64_t steps;
    DataPosition position;
  } first{net.training_steps(), batches.position()};
  ranks.broadcast(std::as_writable_bytes(std::span(&first, 1)));
  net.set_training_steps(first.steps + ranks.rank() * steps_between_ranks);

  Batching batching = batches.batching();
  batching.rank = ranks.rank();
  batching.ranks = ranks.ranks();
  batches = Loader(batches.dataset(), batching);
  batches.seek(first.position);

  const auto weight = [this, loss] { return loss == BatchLoss::sum && share() > 0 ? 1 : share(); };
  exchange_ = std::make_unique<GradientExchange>(ranks, net, weight);
  net.observe_gradients(exchange_.get());
}

DataParallel::~DataParallel() {
  if (exchange_) net_->observe_gradients(nullptr);
}

double DataParallel::share() const {
  // At the start of an epoch, the last batch was the one that ended the epoch before.
  const int64_t next = batches_->position().batch;
  const int64_t last = (next > 0 ? next : batches_->batches_per_epoch()) - 1;
  return static_cast<double>(batches_->share_size(last)) / static_cast<double>(batches_->global_batch_size(last));
}

}  // namespace symgraph

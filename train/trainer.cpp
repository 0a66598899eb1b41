#include "symgraph/train/trainer.hpp"

#include <algorithm>
#include <array>

#include "symgraph/engine/cpu/threads.hpp"
#include "symgraph/engine/fail.hpp"
#include "symgraph/train/collectives.hpp"
#include "symgraph/train/progress.hpp"

namespace symgraph {
namespace {

/// Binds some means with the parameters and options of `net`, for this rank's share of a full batch.
Executor bind_means(const Executor& net, const std::vector<Symbol>& means, const Loader& batches,
                    const Communicator& ranks, bool train) {
  const Symbol graph = group(means);
  BindOptions options = net.options();
  options.train = train;
  options.inputs.clear();
  options.dtypes.clear();
  options.gradients.clear();
  if (options.threads == 0) options.threads = std::max(host::available_threads() / ranks.ranks_sharing_cores(), 1);
  for (const std::string& name : graph.list_arguments()) {
    const auto input = net.inputs().find(name);
    const auto request = net.options().gradients.find(name);
    if (input != net.inputs().end()) {
      require(input->second.shape.rank() > 0, "the input \"{}\" has no axis for the samples", name);
      (options.inputs[name] = input->second.shape)[0] = (batches.global_batch_size(0) - 1) / ranks.ranks() + 1;
      options.dtypes[name] = input->second.dtype;
    } else if (train && request != net.options().gradients.end() && request->second == GradientRequest::null) {
      options.gradients.insert(*request);
    }
  }
  return symgraph::bind(graph, std::move(options));
}

/// The arrays of a batch that the executor reads.
TensorMap inputs_for(const Executor& net, TensorMap batch) {
  TensorMap inputs;
  for (const auto& [name, type] : net.inputs()) {
    require(batch.contains(name), "the data has no array for the input \"{}\"", name);
    inputs.insert(batch.extract(name));
  }
  return inputs;
}

TensorMap next_inputs(const Executor& net, Loader& batches) {
  std::optional<TensorMap> batch = batches.next();
  if (!batch) fail("the epoch has no more batches");
  return inputs_for(net, std::move(*batch));
}

/// The total and the count of each mean, which can be added over batches and ranks.
struct Sums {
  explicit Sums(const Executor& means) : values(means.graph().size()) {}

  void add(const std::vector<Tensor>& outputs) {
    for (size_t i = 0; i < values.size(); i += 2) {
      const double count = outputs[i + 1].item();
      values[i] += outputs[i].item() * count;
      values[i + 1] += count;
    }
  }
  /// At least 1.
  double count(size_t index) const { return std::max(values[2 * index + 1], 1.0); }
  double mean(size_t index) const { return values[2 * index] / count(index); }
  double sum_of_first_means(size_t how_many) const {
    double sum = 0;
    for (size_t i = 0; i < how_many; ++i) sum += mean(i);
    return sum;
  }

  std::vector<double> values;
};

}  // namespace

Trainer::Trainer(Executor& net, Loader& batches, AnyOptimizer optimizer, Communicator& ranks,
                 const std::optional<Dataset>& validation)
    : net_(&net),
      batches_(&batches),
      optimizer_(optimizer),
      ranks_(&ranks),
      objective_(net),
      training_(bind_means(net, objective_.losses, batches, ranks, /*train=*/true)) {
  require(!training_.gradients().empty(), "the loss depends on no parameter that can be trained");
  for (const auto& [name, parameter] : training_.parameters()) {
    require(parameter.version() > 0 || parameter.borrowed(), "\"{}\" has no value: initialize the parameters", name);
  }
  training_.set_training_steps(net.training_steps());
  parallel_.emplace(ranks, training_, batches);
  if (!validation) return;

  const Batching& like = batches.batching();
  Loader& loader = validation_.emplace(*validation, Batching{.batch_size = like.batch_size,
                                                             .shuffle = false,
                                                             .rank = ranks.rank(),
                                                             .ranks = ranks.ranks(),
                                                             .prefetch = like.prefetch,
                                                             .threads = like.threads});
  std::vector<Symbol> means = objective_.losses;
  if (objective_.accuracy) means.push_back(*objective_.accuracy);
  Executor& validating = validating_.emplace(bind_means(net, means, loader, ranks, /*train=*/false));
  try {
    if (loader.share_size(0) > 0) validating.forward(next_inputs(validating, loader));
  } catch (const Error& error) {
    fail("in the validation data: {}", error.what());
  }
}

double Trainer::step() {
  const TensorMap inputs = next_inputs(training_, *batches_);
  const int64_t steps = net_->training_steps();
  net_->set_training_steps(steps + 1);
  if (ranks_->ranks() > 1) return step_with_others(inputs);
  Sums sums(training_);
  sums.add(optimizer_.step(training_, inputs));
  return sums.sum_of_first_means(objective_.losses.size());
}

double Trainer::step_with_others(const TensorMap& inputs) {
  const double share = parallel_->share();
  // Not every graph can run on an empty batch, so a rank with no samples takes any one, which counts for nothing.
  training_.forward(share > 0 ? inputs : inputs_for(training_, batches_->dataset().batch(std::array<int64_t, 1>{})));
  Sums own(training_);
  if (share > 0) own.add(training_.outputs());
  Sums sums = own;
  ranks_->sum(std::span(sums.values));

  // A loss that ignores some labels weighs by its share of the labels, rather than by the share of the samples.
  std::vector<double> weights(sums.values.size());
  for (size_t i = 0; i < objective_.losses.size() && share > 0; ++i) {
    weights[2 * i] = own.count(i) / sums.count(i) / share;
  }
  optimizer_.backward(training_, weights);
  optimizer_.step(training_);
  return sums.sum_of_first_means(objective_.losses.size());
}

std::optional<Scores> Trainer::validate(const std::function<bool()>& stops) {
  if (!validation_ || !validating_) fail("there is no validation data");
  share_states();
  Sums sums(*validating_);
  validation_->seek({});
  ProgressBar bar("validation", validation_->batches_per_epoch());
  for (int64_t batch = 0; batch < validation_->batches_per_epoch(); ++batch) {
    if (stops()) return std::nullopt;
    const TensorMap inputs = next_inputs(*validating_, *validation_);
    if (validation_->share_size(batch) > 0) sums.add(validating_->forward(inputs));
    if (ranks_->rank() == 0) bar.advance();
  }
  ranks_->sum(std::span(sums.values));
  const size_t losses = objective_.losses.size();
  return Scores{sums.sum_of_first_means(losses), objective_.accuracy ? std::optional(sums.mean(losses)) : std::nullopt};
}

void Trainer::share_states() const {
  for (const std::string& name : training_.graph().list_auxiliary_states()) {
    copy_from_first_rank(*ranks_, training_.parameters().at(name));
  }
}

}  // namespace symgraph

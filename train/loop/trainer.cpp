#include "symgraph/train/loop/trainer.hpp"

#include <algorithm>
#include <array>
#include <cmath>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/engine/system/threads.hpp"
#include "symgraph/train/distributed/collectives.hpp"
#include "symgraph/train/loop/batch_shapes.hpp"
#include "symgraph/train/progress.hpp"

namespace symgraph {
namespace {

/// Rather now than at the end of the first epoch.
void require_short_batch_fits(const Executor& means, const Loader& batches) {
  const int64_t samples = batches.share_size(batches.batches_per_epoch() - 1);
  if (samples == 0 || samples == batches.share_size(0)) return;
  try {
    infer_partial(means.graph(), known_for_batch(means, means.graph(), samples));
  } catch (const Error& error) {
    fail("the graph cannot take an epoch's last batch, of {}; let the batch size divide the data{}: {}", samples,
         means.options().train ? ", or drop that batch" : "", error.what());
  }
}

bool is_finite(const Tensor& tensor) {
  // In pieces, since a converted copy of a large table might not fit.
  constexpr int64_t piece = 1 << 16;
  const Tensor flat = tensor.to(cpu()).reshape({tensor.elements()});
  for (int64_t first = 0; first < flat.elements(); first += piece) {
    const Tensor part = flat.slice(first, std::min(first + piece, flat.elements())).to(DType::float64);
    if (!std::ranges::all_of(part.values<double>(), [](double value) { return std::isfinite(value); })) return false;
  }
  return true;
}

/// Binds some means with the parameters and options of `net`, for this rank's share of a full batch.
Executor bind_means(const Executor& net, const std::vector<Symbol>& means, const Loader& batches,
                    const Communicator& ranks, bool train) {
  const Symbol graph = group(means);
  BindOptions options = net.options();
  options.train = train;
  options.seed = net.seed();
  options.inputs.clear();
  options.dtypes.clear();
  options.gradients.clear();
  if (options.threads == 0) options.threads = std::max(host::available_threads() / ranks.ranks_sharing_cores(), 1);
  const Known known = known_for_batch(net, graph, (batches.global_batch_size(0) - 1) / ranks.ranks() + 1);
  for (const std::string& name : graph.list_arguments()) {
    const auto request = net.options().gradients.find(name);
    if (net.inputs().contains(name)) {
      options.inputs[name] = known.shapes.at(name);
      options.dtypes[name] = known.dtypes.at(name);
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
    if (is_finite(parameter)) finite_.push_back(name);
  }
  training_.set_training_steps(net.training_steps());
  parallel_.emplace(ranks, training_, batches);
  require_short_batch_fits(training_, batches);
  // Read before the loader's threads start, since the reader may not be fit for two.
  if (batches.share_size(batches.batches_per_epoch() - 1) == 0)
    stand_in_ = inputs_for(training_, batches.dataset().batch(std::array<int64_t, 1>{}));
  try {
    if (validation) prepare_validation(*validation);
  } catch (const Error& error) {
    fail("in the validation data: {}", error.what());
  }
}

void Trainer::prepare_validation(const Dataset& data) {
  const Batching& like = batches_->batching();
  Loader& loader = validation_.emplace(data, Batching{.batch_size = like.batch_size,
                                                      .shuffle = false,
                                                      .rank = ranks_->rank(),
                                                      .ranks = ranks_->ranks(),
                                                      .prefetch = like.prefetch,
                                                      .threads = like.threads});
  std::vector<Symbol> means = objective_.losses;
  if (objective_.accuracy) means.push_back(*objective_.accuracy);
  Executor& validating = validating_.emplace(bind_means(*net_, means, loader, *ranks_, /*train=*/false));
  require_short_batch_fits(validating, loader);
  if (loader.share_size(0) > 0) validating.forward(next_inputs(validating, loader));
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
  training_.forward(share > 0 ? inputs : stand_in_);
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

std::optional<Scores> Trainer::validate(const std::function<bool()>& stops, bool shows_progress) {
  if (!validation_ || !validating_) fail("there is no validation data");
  share_states();
  Sums sums(*validating_);
  validation_->seek({});
  ProgressBar bar("validation", validation_->batches_per_epoch());
  for (int64_t batch = 0; batch < validation_->batches_per_epoch(); ++batch) {
    if (stops()) return std::nullopt;
    const TensorMap inputs = next_inputs(*validating_, *validation_);
    if (validation_->share_size(batch) > 0) sums.add(validating_->forward(inputs));
    if (shows_progress) bar.advance();
  }
  ranks_->sum(std::span(sums.values));
  const size_t losses = objective_.losses.size();
  return Scores{sums.sum_of_first_means(losses), objective_.accuracy ? std::optional(sums.mean(losses)) : std::nullopt};
}

void Trainer::require_finite_weights() const {
  for (const std::string& name : finite_) {
    require(is_finite(training_.parameters().at(name)),
            "training has made \"{}\" infinite or NaN; check the data, or lower the learning rate", name);
  }
}

void Trainer::share_states() const {
  for (const std::string& name : training_.graph().list_auxiliary_states()) {
    copy_from_first_rank(*ranks_, training_.parameters().at(name));
  }
}

}  // namespace symgraph

#include "symgraph/train/fit.hpp"

#include <algorithm>
#include <chrono>
#include <cmath>
#include <filesystem>
#include <limits>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/io/files/file.hpp"
#include "symgraph/train/checkpoint.hpp"
#include "symgraph/train/distributed/collectives.hpp"
#include "symgraph/train/loop/trainer.hpp"
#include "symgraph/train/progress.hpp"

namespace symgraph {
namespace {

using Clock = std::chrono::steady_clock;

double seconds_since(Clock::time_point start) { return std::chrono::duration<double>(Clock::now() - start).count(); }

/// What has been measured so far. A checkpoint keeps it, so that a resumed run reports what an unbroken one would.
struct Record {
  /// A row for the sums of the current epoch, then one for each report, with NaN for what is absent.
  Tensor table() const {
    constexpr double absent = std::numeric_limits<double>::quiet_NaN();
    std::vector<double> cells{loss_sum, samples, seconds, absent, absent};
    for (const EpochReport& report : reports) {
      cells.insert(cells.end(), {static_cast<double>(report.epoch), report.loss, report.val_loss.value_or(absent),
                                 report.val_accuracy.value_or(absent), report.seconds});
    }
    return Tensor::from({std::ssize(reports) + 1, columns}, cells);
  }

  static Record from(const Tensor& table) {
    require(table.defined() && table.shape().rank() == 2 && table.shape()[0] > 0 && table.shape()[1] == columns,
            "the checkpoint has no record of its epochs");
    const auto if_present = [](double value) { return std::isnan(value) ? std::nullopt : std::optional(value); };
    const std::vector<double> cells = table.to_vector<double>();
    Record record{.loss_sum = cells[0], .samples = cells[1], .seconds = cells[2]};
    for (auto row = cells.begin() + columns; row != cells.end(); row += columns) {
      record.reports.push_back({std::llround(row[0]), row[1], if_present(row[2]), if_present(row[3]), row[4]});
    }
    return record;
  }

  static constexpr int64_t columns = 5;

  std::vector<EpochReport> reports;
  double loss_sum = 0;
  double samples = 0;
  double seconds = 0;
};

class Fitting {
 public:
  Fitting(Executor& net, Loader& batches, AnyOptimizer optimizer, const FitOptions& options)
      : batches_(batches), options_(options), ranks_(or_alone(options.ranks)) {
    if (!options.checkpoint_folder.empty()) open_checkpoint(net, optimizer);
    trainer_.emplace(net, batches, optimizer, ranks_, options.validation);
    if (ranks_.rank() == 0 && checkpoint_) require_writable();
  }

  std::vector<EpochReport> run() {
    while (batches_.position().epoch < options_.epochs) {
      epoch_began_ = Clock::now();
      const bool finished = train_epoch() && finish_epoch();
      save();
      if (!finished) break;
      if (options_.after_epoch) options_.after_epoch(record_.reports.back());
    }
    trainer_->require_finite_weights();
    trainer_->share_states();
    return record_.reports;
  }

 private:
  std::string checkpoint_path() const { return std::filesystem::path(options_.checkpoint_folder) / "checkpoint.npz"; }

  void open_checkpoint(Executor& net, AnyOptimizer optimizer) {
    Checkpoint& checkpoint = checkpoint_.emplace(checkpoint_path(), &ranks_);
    checkpoint.track("net", net);
    checkpoint.track("optimizer", optimizer);
    checkpoint.track("data", batches_);
    checkpoint.track("fit", saved_);
    for (const auto& [setting, value] : options_.pinned) checkpoint.pin(setting, value);
    if (options_.resume) {
      if (checkpoint.restore()) record_ = Record::from(saved_["record"]);
      return;
    }
    std::error_code unreadable;
    require(ranks_.rank() != 0 || !std::filesystem::exists(checkpoint_path(), unreadable),
            "there is already a checkpoint in \"{}\": resume from it, delete it, or name another folder",
            options_.checkpoint_folder);
  }

  /// Rather now than after the first epoch.
  void require_writable() const {
    prepare_folder_of(checkpoint_path());
    const OutputFile never_committed(checkpoint_path());
  }

  void save() {
    if (!checkpoint_ || ranks_.rank() != 0) return;
    trainer_->require_finite_weights();
    Record now = record_;
    if (batches_.position().batch > 0) now.seconds += seconds_since(epoch_began_);
    saved_["record"] = now.table();
    checkpoint_->save();
    last_saved_ = Clock::now();
  }

  bool shows_progress() const { return options_.progress && ranks_.rank() == 0; }

  bool stops() { return any_rank(ranks_, options_.should_stop && options_.should_stop()); }

  /// Returns false if it was stopped.
  bool train_epoch() {
    const auto [epoch, first] = batches_.position();
    ProgressBar bar(fmt::format("epoch {} of {}", epoch + 1, options_.epochs), batches_.batches_per_epoch() - first);
    for (int64_t batch = first; batch < batches_.batches_per_epoch(); ++batch) {
      if (stops()) return false;
      const double loss = trainer_->step();
      require(std::isfinite(loss), "the loss is {} in batch {} of epoch {}; check the data, or lower the learning rate",
              loss, batch + 1, epoch + 1);
      const auto samples = static_cast<double>(batches_.global_batch_size(batch));
      record_.loss_sum += loss * samples;
      record_.samples += samples;
      if (shows_progress()) bar.advance(fmt::format("loss {:.4g}", record_.loss_sum / record_.samples));
      if (seconds_since(last_saved_) >= options_.checkpoint_seconds) save();
    }
    return true;
  }

  /// Returns false if it was stopped. The loader then stays at the epoch's end, so resuming validates again.
  bool finish_epoch() {
    EpochReport report{.epoch = batches_.position().epoch + 1,
                       .loss = record_.loss_sum / std::max(record_.samples, 1.0)};
    if (options_.validation) {
      const std::optional<Scores> scores = trainer_->validate([this] { return stops(); }, shows_progress());
      if (!scores) return false;
      report.val_loss = scores->loss;
      report.val_accuracy = scores->accuracy;
    }
    report.seconds = record_.seconds + seconds_since(epoch_began_);
    record_.reports.push_back(report);
    record_ = {.reports = std::move(record_.reports)};
    batches_.next();
    return true;
  }

  Loader& batches_;
  const FitOptions& options_;
  Communicator& ranks_;
  Record record_;
  TensorMap saved_;
  std::optional<Checkpoint> checkpoint_;
  /// Made once the checkpoint is restored.
  std::optional<Trainer> trainer_;
  Clock::time_point epoch_began_;
  Clock::time_point last_saved_ = Clock::now();
};

}  // namespace

std::string to_string(const EpochReport& report) {
  std::string text = fmt::format("epoch {}: loss {:.4g}", report.epoch, report.loss);
  if (report.val_loss) text += fmt::format(", validation loss {:.4g}", *report.val_loss);
  if (report.val_accuracy) text += fmt::format(", accuracy {:.2f}%", 100 * *report.val_accuracy);
  return text + fmt::format(", {:.1f} s", report.seconds);
}

std::vector<EpochReport> fit(Executor& net, Loader& batches, AnyOptimizer optimizer, const FitOptions& options) {
  require(options.epochs >= 0, "epochs must be at least 0, not {}", options.epochs);
  require(options.checkpoint_seconds >= 0, "checkpoint_seconds must be at least 0, not {}", options.checkpoint_seconds);
  require(!options.resume || !options.checkpoint_folder.empty(), "resuming needs the checkpoint's folder");
  return Fitting(net, batches, optimizer, options).run();
}

}  // namespace symgraph

#include "symgraph/executor/compiler/passes/checkpoint_segments.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_map>

#include "symgraph/executor/compiler/accesses.hpp"

namespace symgraph {
namespace {

constexpr size_t fewest_bytes = size_t{16} << 10;

/// Amounts of memory before each step of the forward pass, and after the last.
struct Profile {
  /// What has been saved for backward so far.
  std::vector<int64_t> saved;
  /// What a cut there would have to keep.
  std::vector<int64_t> crossing;

  /// The first steps of segments such that each, with all that earlier cuts keep, fits a budget; none if that fails.
  std::vector<int> cut_within(int64_t budget) const {
    std::vector<int> cuts{0};
    for (; saved.back() - saved[cuts.back()] > budget; budget -= crossing[cuts.back()]) {
      const int64_t before = saved[cuts.back()];
      // While a segment runs again, the gradient of what leaves it waits, often as two terms.
      const auto fits = [&](size_t end) { return saved[end] - before + 2 * crossing[end] <= budget; };
      size_t best = saved.size() - 1;
      while (saved[best] > before && !fits(best)) --best;
      if (saved[best] == before) return {};
      // The narrowest place in the second half of what fits, and of equals the latest.
      const int64_t half = (before + saved[best]) / 2;
      for (size_t end = best; saved[end] > half; --end) best = crossing[end] < crossing[best] ? end : best;
      cuts.push_back(static_cast<int>(best));
    }
    return cuts;
  }
};

class Recomputer {
 public:
  explicit Recomputer(Lowered& lowered)
      : program_(&lowered.program), accesses_(list_accesses(*program_)), segment_of_(accesses_.size(), none) {
    forward_ = static_cast<int>(std::ranges::count(program_->steps, Phase::forward, &Step::phase));
    for (const Lowered::Output& output : lowered.outputs) accesses_[output.value.buffer].writers.clear();
    choose_cuts();
    for (int buffer = 0; buffer < std::ssize(accesses_); ++buffer) {
      if (!is_large(buffer)) continue;
      const auto cut = std::ranges::upper_bound(cuts_, accesses_[buffer].writers.front());
      if (cut != cuts_.end() && last_forward_use(buffer) < *cut)
        segment_of_[buffer] = static_cast<int>(cut - cuts_.begin()) - 1;
    }
  }

  void run() {
    std::vector<Step> steps(program_->steps.begin(), program_->steps.begin() + forward_);
    for (Step& step : std::span(program_->steps).subspan(forward_)) {
      for (View& read : reads_of(step)) {
        if (read.buffer == View::positions || segment_of_[read.buffer] == none) continue;
        if (!copies_.contains(read.buffer)) repeat(segment_of_[read.buffer], steps);
        read.buffer = copies_.at(read.buffer);
      }
      steps.push_back(std::move(step));
    }
    program_->steps = std::move(steps);
  }

 private:
  static constexpr int none = -1;

  /// Of the values that the forward pass leaves in the arena.
  bool is_large(int buffer) const {
    const std::vector<int>& writers = accesses_[buffer].writers;
    return !writers.empty() && writers.back() < forward_ && program_->buffers[buffer].bytes >= fewest_bytes;
  }
  int last_forward_use(int buffer) const {
    const auto& [readers, writers] = accesses_[buffer];
    const auto backward = std::ranges::lower_bound(readers, forward_);
    return backward == readers.begin() ? writers.back() : std::max(writers.back(), backward[-1]);
  }

  void choose_cuts() {
    Profile profile{std::vector<int64_t>(forward_ + 1), std::vector<int64_t>(forward_ + 1)};
    for (int buffer = 0; buffer < std::ssize(accesses_); ++buffer) {
      if (!is_large(buffer)) continue;
      const auto& [readers, writers] = accesses_[buffer];
      const auto bytes = static_cast<int64_t>(program_->buffers[buffer].bytes);
      if (!readers.empty() && readers.back() >= forward_) profile.saved[writers.front() + 1] += bytes;
      profile.crossing[writers.front() + 1] += bytes;
      profile.crossing[last_forward_use(buffer) + 1] -= bytes;
    }
    for (auto* changes : {&profile.saved, &profile.crossing})
      std::partial_sum(changes->begin(), changes->end(), changes->begin());
    // The last segment is not run again, so a tighter budget than this would cost much time and save little.
    constexpr int64_t tightest_percent = 25;
    for (int64_t percent = tightest_percent; percent <= 100 && cuts_.empty(); percent += 2) {
      cuts_ = profile.cut_within(profile.saved.back() / 100 * percent);
    }
  }

  /// What this appends and nothing needs is left to be pruned.
  void repeat(int segment, std::vector<Step>& steps) {
    const auto redirect = [&](View& write) {
      const auto [copy, is_new] = copies_.try_emplace(write.buffer, static_cast<int>(program_->buffers.size()));
      if (is_new) program_->buffers.push_back({program_->buffers[write.buffer].bytes});
      write.buffer = copy->second;
    };
    for (int index = cuts_[segment]; index < cuts_[segment + 1]; ++index) {
      Step& step = steps.emplace_back(program_->steps[index]);
      step.phase = Phase::backward;
      for (View& read : reads_of(step)) {
        if (read.buffer != View::positions && segment_of_[read.buffer] == segment)
          read.buffer = copies_.at(read.buffer);
      }
      std::ranges::for_each(step.kernel_writes, redirect);
      if (step.formula) std::ranges::for_each(step.formula->results, redirect, &Formula::Result::target);
    }
  }

  Program* program_;
  std::vector<Accesses> accesses_;
  /// For each buffer that is not kept.
  std::vector<int> segment_of_;
  /// The number of forward steps.
  int forward_ = 0;
  /// The first step of each segment.
  std::vector<int> cuts_;
  std::unordered_map<int, int> copies_;
};

}  // namespace

void checkpoint_segments(Lowered& lowered) { Recomputer(lowered).run(); }

}  // namespace symgraph

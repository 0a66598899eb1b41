#include "symgraph/executor/compiler/passes/fuse_updates.hpp"

#include <algorithm>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "symgraph/engine/ir/backend.hpp"
#include "symgraph/engine/system/fail.hpp"
#include "symgraph/executor/compiler/assemble.hpp"

namespace symgraph {
namespace {

/// A formula up to this size holds next to no memory while it waits, as that of BatchNorm's moving averages.
constexpr int64_t few_elements = 1 << 12;

/// The memory that a step touches. Buffers that `alias_outputs` has put in one slot count as one.
struct Touched {
  std::vector<int> reads;
  std::vector<int> writes;
};

bool any_in(const std::vector<int>& memories, const std::unordered_set<int>& set) {
  return std::ranges::any_of(memories, [&](int memory) { return set.contains(memory); });
}

class Batcher {
 public:
  Batcher(const Lowered& lowered, std::span<Step> steps) : lowered_(&lowered), steps_(steps) {
    for (const Step& step : steps) footprints_.push_back({memories_of(step.reads()), memories_of(step.writes())});
  }

  void move_to(std::vector<Step>& result) {
    const std::vector<bool> waits = writes_states() ? can_wait(worth_waiting()) : std::vector<bool>(steps_.size());
    for (size_t index = 0; index < steps_.size(); ++index) {
      if (!waits[index]) result.push_back(std::move(steps_[index]));
    }
    for (const std::vector<size_t>& level : independent_sets(waits))
      result.push_back(level.size() == 1 ? std::move(steps_[level[0]]) : batch_of(level));
  }

 private:
  /// A slot is its number, and a buffer of the arena is negative.
  std::vector<int> memories_of(const std::vector<View>& views) const {
    std::vector<int> memories;
    for (const View& view : views) {
      if (view.buffer == View::positions) continue;
      const int slot = lowered_->program.buffers[view.buffer].slot;
      memories.push_back(slot >= 0 ? slot : -1 - view.buffer);
    }
    return memories;
  }
  bool is(int memory, Slot::Kind kind) const { return memory >= 0 && lowered_->slots[memory].kind == kind; }

  bool writes_states() const {
    const auto is_state = [&](int memory) {
      return is(memory, Slot::Kind::variable) || is(memory, Slot::Kind::of_update);
    };
    return std::ranges::any_of(footprints_, [&](const Touched& f) { return std::ranges::any_of(f.writes, is_state); });
  }

  /// The formulas that keep no activation alive by waiting: an optimiser's, small ones, and those that start from
  /// slots.
  std::vector<bool> worth_waiting() const {
    std::vector<bool> worth(steps_.size());
    std::unordered_set<int> of_optimizer;
    std::unordered_set<int> of_waiting;
    const auto is_of_optimizer = [&](int memory) {
      return is(memory, Slot::Kind::of_update) || of_optimizer.contains(memory);
    };
    const auto is_held_anyway = [&](int memory) { return memory >= 0 || of_waiting.contains(memory); };
    for (size_t index = 0; index < steps_.size(); ++index) {
      const auto& [reads, writes] = footprints_[index];
      const std::optional<Formula>& formula = steps_[index].formula;
      if (!formula) continue;
      const bool optimizes = std::ranges::any_of(reads, is_of_optimizer);
      worth[index] =
          optimizes || formula->shape.elements() <= few_elements || std::ranges::all_of(reads, is_held_anyway);
      if (optimizes) of_optimizer.insert(writes.begin(), writes.end());
      if (worth[index]) of_waiting.insert(writes.begin(), writes.end());
    }
    return worth;
  }

  /// Leaves out those that would have to pass a step that needs them, or that overwrites what they read.
  std::vector<bool> can_wait(std::vector<bool> waits) const {
    std::unordered_set<int> read_later;
    std::unordered_set<int> written_later;
    for (size_t index = steps_.size(); index-- > 0;) {
      const auto& [reads, writes] = footprints_[index];
      if (any_in(writes, read_later) || any_in(writes, written_later) || any_in(reads, written_later))
        waits[index] = false;
      if (waits[index]) continue;
      read_later.insert(reads.begin(), reads.end());
      written_later.insert(writes.begin(), writes.end());
    }
    return waits;
  }

  /// Puts each step into the first set after all those that it depends on.
  std::vector<std::vector<size_t>> independent_sets(const std::vector<bool>& waits) const {
    std::vector<std::vector<size_t>> sets;
    std::unordered_map<int, size_t> readable_from;
    std::unordered_map<int, size_t> writable_from;
    for (size_t index = 0; index < steps_.size(); ++index) {
      if (!waits[index]) continue;
      const auto& [reads, writes] = footprints_[index];
      size_t level = 0;
      for (const int memory : reads) level = std::max(level, readable_from[memory]);
      for (const int memory : writes) level = std::max(level, writable_from[memory]);
      for (const int memory : reads) writable_from[memory] = std::max(writable_from[memory], level + 1);
      for (const int memory : writes) readable_from[memory] = writable_from[memory] = level + 1;
      if (level == sets.size()) sets.emplace_back();
      sets[level].push_back(index);
    }
    return sets;
  }

  Step batch_of(const std::vector<size_t>& members) const {
    Step batch{steps_[members.back()].phase, steps_[members.back()].origin};
    std::vector<Formula> formulas;
    for (const size_t index : members) {
      std::ranges::copy(steps_[index].reads(), std::back_inserter(batch.kernel_reads));
      std::ranges::copy(steps_[index].writes(), std::back_inserter(batch.kernel_writes));
      formulas.push_back(std::move(*steps_[index].formula));
    }
    batch.kernel = lowered_->program.backend().compile_batch(formulas);
    batch.kernel.name = fmt::format("batch of {}: {}", formulas.size(), summarize(formulas.back()));
    return batch;
  }

  const Lowered* lowered_;
  std::span<Step> steps_;
  std::vector<Touched> footprints_;
};

}  // namespace

void fuse_updates(Lowered& lowered) {
  std::vector<Step> steps;
  auto first = lowered.program.steps.begin();
  for (const Phase phase : {Phase::precompute, Phase::forward, Phase::backward}) {
    const auto last = std::ranges::upper_bound(first, lowered.program.steps.end(), phase, {}, &Step::phase);
    Batcher(lowered, {std::exchange(first, last), last}).move_to(steps);
  }
  lowered.program.steps = std::move(steps);
}

}  // namespace symgraph

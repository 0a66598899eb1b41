#include "symgraph/executor/compiler/passes/rematerialize.hpp"

#include <algorithm>
#include <unordered_map>

#include "symgraph/engine/ir/arithmetic.hpp"
#include "symgraph/engine/ir/backend.hpp"
#include "symgraph/executor/compiler/accesses.hpp"
#include "symgraph/executor/compiler/passes/fuse.hpp"

namespace symgraph {
namespace {

constexpr size_t fewest_dropped_bytes = size_t{64} << 10;
constexpr size_t most_repeated_instructions = 16;

bool is_cheap(const Instruction& instruction) {
  return instruction.kind != Instruction::Kind::compute || is_arithmetic(instruction.primitive);
}

/// Whether a formula reads a recipe's result just as it is written, and so can take the recipe's code instead.
bool can_inline(const Step& recipe, const Step& reader) {
  const View& value = recipe.formula->results[0].target;
  return reader.formula && std::ranges::all_of(reader.reads(), [&](const View& read) {
           return read.buffer != value.buffer || read == value;
         });
}

class Rematerializer {
 public:
  explicit Rematerializer(Lowered& lowered)
      : program_(&lowered.program), accesses_(list_accesses(*program_)), fates_(accesses_.size()) {
    for (size_t buffer = 0; buffer < fates_.size(); ++buffer) {
      const std::vector<int>& readers = accesses_[buffer].readers;
      if (!readers.empty() && program_->steps[readers.back()].phase == Phase::backward) fates_[buffer] = Fate::kept;
      if (program_->buffers[buffer].slot >= 0) fates_[buffer] = Fate::needed;
    }
    for (const Lowered::Output& output : lowered.outputs) fates_[output.value.buffer] = Fate::needed;
  }

  void run() {
    for (const Step& step : program_->steps) {
      if (step.phase != Phase::forward || !step.formula) continue;
      for (const Formula::Result& result : step.formula->results) consider(step, result);
    }
    if (recipes_.empty()) return;
    std::vector<Step> steps;
    steps.reserve(program_->steps.size() + recipes_.size());
    for (Step& step : program_->steps) {
      if (step.phase == Phase::backward) supply(step, steps);
      steps.push_back(std::move(step));
    }
    program_->steps = std::move(steps);
  }

 private:
  /// Whether the backward pass finds a buffer. One that is `needed` cannot be dropped.
  enum class Fate : uint8_t { dropped, kept, needed };

  void consider(const Step& step, const Formula::Result& result) {
    const View& value = result.target;
    const Accesses& accesses = accesses_[value.buffer];
    if (result.reduction != Reduction::none || fates_[value.buffer] != Fate::kept || accesses.writers.size() > 1 ||
        program_->buffers[value.buffer].bytes < fewest_dropped_bytes) {
      return;
    }
    Step recipe{Phase::backward, step.origin, step.formula};
    recipe.formula->results = {result};
    recipe.formula->prune();
    const auto is_at_hand = [&](const View& read) {
      if (read.buffer == View::positions) return false;
      const bool is_small = 8 * read.distinct_elements() <= value.elements();
      if (is_small) return !recipes_.contains(read.buffer);
      return fates_[read.buffer] != Fate::dropped && read.strides == value.strides;
    };
    const auto costs_little = [&](int reader) {
      const Step& user = program_->steps[reader];
      return user.phase != Phase::backward || can_inline(recipe, user) || program_->backend().chain_workers() > 0;
    };
    if (recipe.formula->code.size() > most_repeated_instructions ||
        !std::ranges::all_of(recipe.formula->code, is_cheap) || !std::ranges::all_of(recipe.reads(), is_at_hand) ||
        !std::ranges::all_of(accesses.readers, costs_little)) {
      return;
    }
    for (const View& read : recipe.reads()) fates_[read.buffer] = Fate::needed;
    fates_[value.buffer] = Fate::dropped;
    recipes_.emplace(value.buffer, std::move(recipe));
  }

  /// Frees a step of the dropped values, and appends the steps that this takes.
  void supply(Step& step, std::vector<Step>& before) {
    for (const View& read : std::vector(step.reads())) {
      const auto found = recipes_.find(read.buffer);
      // An earlier view of the same buffer may have dealt with this one.
      if (found == recipes_.end() || std::ranges::count(step.reads(), read.buffer, &View::buffer) == 0) continue;
      const Step& recipe = found->second;
      if (can_inline(recipe, step)) {
        Formula joined = *recipe.formula;
        append(joined, *step.formula);
        joined.results.erase(joined.results.begin());
        step.formula = std::move(joined);
        continue;
      }
      const auto [copy, is_new] = copies_.try_emplace(read.buffer, static_cast<int>(program_->buffers.size()));
      if (is_new) {
        program_->buffers.push_back({program_->buffers[read.buffer].bytes});
        before.emplace_back(recipe).formula->results[0].target.buffer = copy->second;
      }
      for (View& view : reads_of(step)) view.buffer = view.buffer == read.buffer ? copy->second : view.buffer;
    }
  }

  Program* program_;
  std::vector<Accesses> accesses_;
  std::vector<Fate> fates_;
  /// By the buffer that was dropped.
  std::unordered_map<int, Step> recipes_;
  std::unordered_map<int, int> copies_;
};

}  // namespace

void rematerialize(Lowered& lowered) { Rematerializer(lowered).run(); }

}  // namespace symgraph

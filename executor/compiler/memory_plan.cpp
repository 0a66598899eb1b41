#include "symgraph/executor/compiler/memory_plan.hpp"

#include <algorithm>

#include "symgraph/executor/compiler/accesses.hpp"
#include "symgraph/executor/compiler/placement.hpp"

namespace symgraph {
namespace {

class Planner {
 public:
  Planner(const Program& program, bool reuse)
      : program_(&program), reuse_(reuse), block_of_(program.buffers.size(), none) {
    for (const auto& [readers, writers] : list_accesses(program)) {
      const int last = std::max(readers.empty() ? 0 : readers.back(), writers.empty() ? 0 : writers.back());
      // A loop's body precomputes once, and reads the result in every turn.
      const bool lasts = program.buffers[last_use_.size()].constant && !readers.empty() &&
                         program.steps[last].phase != Phase::precompute;
      last_use_.push_back(reuse && !lasts ? last : program.steps.size());
    }
  }

  MemoryPlan run() {
    std::vector<size_t> scratch;
    for (size_t index = 0; index < program_->steps.size(); ++index) {
      const Step& step = program_->steps[index];
      size_t result = 0;
      for_each_written(step, [&](int buffer) { find_block(index, result++, buffer); });
      scratch.push_back(add_block(step.kernel.scratch_bytes, index, index));
    }
    MemoryPlan plan{.bytes = place_blocks(blocks_)};
    const auto offset_of = [&](size_t block) { return block == none ? 0 : blocks_[block].offset; };
    std::ranges::transform(block_of_, std::back_inserter(plan.buffers), offset_of);
    std::ranges::transform(scratch, std::back_inserter(plan.scratch), offset_of);
    return plan;
  }

 private:
  static constexpr size_t none = SIZE_MAX;

  size_t add_block(size_t bytes, size_t first, size_t last) {
    if (bytes == 0) return none;
    blocks_.push_back({bytes, first, last});
    return blocks_.size() - 1;
  }

  void find_block(size_t index, size_t result, int buffer) {
    if (program_->buffers[buffer].slot >= 0 || block_of_[buffer] != none) return;
    const size_t bytes = program_->buffers[buffer].bytes;
    const std::optional<Formula>& formula = program_->steps[index].formula;
    for (size_t read = 0; reuse_ && formula && read < formula->reads.size(); ++read) {
      const int source = formula->reads[read].buffer;
      const size_t block = source == View::positions ? none : block_of_[source];
      if (block == none || blocks_[block].last != index || blocks_[block].bytes != bytes || last_use_[buffer] == index)
        continue;
      if (std::ranges::count(formula->results, buffer, [](const Formula::Result& r) { return r.target.buffer; }) == 1 &&
          formula->may_overwrite(result, read)) {
        block_of_[buffer] = block;
        blocks_[block].last = last_use_[buffer];
        return;
      }
    }
    block_of_[buffer] = add_block(bytes, index, last_use_[buffer]);
  }

  const Program* program_;
  bool reuse_;
  /// For each buffer.
  std::vector<size_t> last_use_;
  std::vector<size_t> block_of_;
  std::vector<Block> blocks_;
};

}  // namespace

MemoryPlan plan_memory(const Program& program, bool reuse) { return Planner(program, reuse).run(); }

}  // namespace symgraph

#include "symgraph/engine/gpu/formula_grids.hpp"

#include <algorithm>
#include <map>

#include "symgraph/engine/gpu/formula_source.hpp"
#include "symgraph/engine/tensor/memory.hpp"

namespace symgraph::grid {
namespace {

/// The formula that reduces the totals of `formula`'s parts: its axes are the parts and then the kept loops.
Formula totals_formula(const Formula& formula, const ThreadLayout& layout) {
  std::vector<Loop> kept;
  for (const Loop& loop : layout.loops) {
    if (!loop.reduced) kept.push_back(loop);
  }
  if (!layout.reduces_innermost()) {
    kept.back().extent *= layout.lanes;
    for (int64_t& stride : kept.back().strides) stride /= layout.lanes;
  }
  Formula totals{{layout.parts}};
  for (const Loop& loop : kept) totals.shape.push_back(loop.extent);
  AxisOrder order = row_major(totals.shape.rank());
  if (layout.reduces_innermost()) std::rotate(order.begin(), order.begin() + 1, order.end());

  for (size_t i = 0; i < formula.results.size(); ++i) {
    const Formula::Result& result = formula.results[i];
    if (result.reduction == Reduction::none) continue;
    View target{result.target.buffer, result.target.dtype, totals.shape, {0}, result.target.offset};
    for (const Loop& loop : kept) target.strides.push_back(loop.strides[formula.reads.size() + i]);
    const View partial = View::dense(static_cast<int>(i), formula.code[result.value].dtype, totals.shape, order);
    totals.results.push_back({totals.emit_load(partial), target, result.reduction});
  }
  return totals;
}

}  // namespace

Grids formula_grids(const Formula& formula) {
  Grids grids;
  std::vector<Job::Pointer> pointers;
  for (Formula current = formula;;) {
    const ThreadLayout layout(current);
    Job& job = grids.list.emplace_back(formula_grid(current, layout)).jobs[0];
    if (!pointers.empty()) job.pointers = pointers;
    if (layout.parts == 1) return grids;

    Formula totals = totals_formula(current, layout);
    pointers.assign(2 * totals.results.size(), {});
    for (size_t i = 0; i < totals.reads.size(); ++i) {
      const View& partial = totals.reads[i];
      Job::Pointer& written = job.pointers[current.reads.size() + partial.buffer];
      pointers[totals.reads.size() + i] = written;
      pointers[i] = written = {.scratch_offset = grids.scratch_bytes};
      grids.scratch_bytes += round_up(TensorType{partial.shape, partial.dtype}.bytes(), memory_alignment);
    }
    current = std::move(totals);
  }
}

Grids batched_grids(std::span<const Formula> formulas) {
  int reads = 0;
  int writes = 0;
  for (const Formula& formula : formulas) writes += static_cast<int>(formula.reads.size());
  // The jobs of every formula's first grid by their source, then those of the second grids, and so on.
  std::vector<std::map<std::string, std::vector<Job>>> rounds;
  Grids batch;
  for (const Formula& formula : formulas) {
    Grids own = formula_grids(formula);
    rounds.resize(std::max(rounds.size(), own.list.size()));
    const auto own_reads = static_cast<int>(formula.reads.size());
    for (size_t round = 0; Grid & grid : own.list) {
      for (auto& [operand, scratch_offset] : grid.jobs[0].pointers) {
        if (operand < 0) {
          scratch_offset += batch.scratch_bytes;
        } else {
          operand += operand < own_reads ? reads : writes - own_reads;
        }
      }
      rounds[round++][std::move(grid.source)].push_back(std::move(grid.jobs[0]));
    }
    reads += own_reads;
    writes += static_cast<int>(formula.results.size());
    batch.scratch_bytes += own.scratch_bytes;
  }
  for (auto& round : rounds) {
    for (auto& [source, jobs] : round) {
      for (Job& job : jobs) {
        if (&job == jobs.data() || batch.list.back().jobs.size() == batch.list.back().most_jobs())
          batch.list.push_back({source});
        batch.list.back().jobs.push_back(std::move(job));
      }
    }
  }
  return batch;
}

}  // namespace symgraph::grid

#include "symgraph/executor/compiler/passes/alias_outputs.hpp"

#include <algorithm>

#include "symgraph/executor/compiler/accesses.hpp"
#include "symgraph/executor/compiler/step_order.hpp"

namespace symgraph {
namespace {

bool may_write_over(const Program& program, const std::vector<Accesses>& accesses, int value, int destination) {
  const std::vector<int>& writers = accesses[value].writers;
  const std::vector<int>& readers = accesses[destination].readers;
  if (readers.empty() || writers.empty() || readers.back() < writers.front()) return true;
  const std::optional<Formula>& formula = program.steps[writers.front()].formula;
  if (writers.size() > 1 || readers.back() > writers.front() || !formula) return false;
  const auto result =
      std::ranges::find(formula->results, value, [](const Formula::Result& r) { return r.target.buffer; });
  const auto read = std::ranges::find(formula->reads, destination, &View::buffer);
  return formula->may_overwrite(result - formula->results.begin(), read - formula->reads.begin());
}

/// Gives the steps of later phases a copy of what the destination held before.
void preserve_for_later(Program& program, const std::vector<int>& readers, const View& destination) {
  std::optional<View> saved;
  for (const int reader : readers) {
    if (program.steps[reader].phase <= program.phase) continue;
    if (!saved) program.store(destination, saved.emplace(program.allocate(destination.dtype, destination.shape)));
    for (View& read : reads_of(program.steps[reader])) {
      if (read.buffer == destination.buffer) read.buffer = saved->buffer;
    }
  }
}

/// Moves each step whose results nothing reads, such as a weight's update, behind the last that needs what they
/// replace.
void postpone_overwriting(Lowered& lowered) {
  std::vector<Step>& steps = lowered.program.steps;
  const std::vector<Accesses> accesses = list_accesses(lowered.program);
  // Twice a step's index, or one more to follow that step.
  std::vector<std::pair<int, int>> places(steps.size());
  for (int index = 0; index < std::ssize(steps); ++index) places[index] = {2 * index, index};
  for (const auto& [value, destination, phase] : lowered.outputs) {
    const std::vector<int>& writers = accesses[value.buffer].writers;
    const std::vector<int>& readers = accesses[destination.buffer].readers;
    if (writers.size() != 1 || readers.empty() || steps[readers.back()].phase != phase) continue;
    const auto is_unread = [&](const View& write) { return accesses[write.buffer].readers.empty(); };
    if (readers.back() <= writers[0] || !std::ranges::all_of(steps[writers[0]].writes(), is_unread)) continue;
    places[writers[0]].first = std::max(places[writers[0]].first, 2 * readers.back() + 1);
  }
  std::ranges::sort(places);
  std::vector<int> order(places.size());
  std::ranges::transform(places, order.begin(), &std::pair<int, int>::second);
  select_steps(steps, order);
}

/// Drops the copy of a state that is changed in part and then replaces that state, if its old value is done with by
/// then.
void change_in_place(Lowered& lowered) {
  Program& program = lowered.program;
  if (std::ranges::none_of(program.steps, &Step::is_copy_to_change)) return;
  const std::vector<Accesses> accesses = list_accesses(program);
  std::vector<bool> is_dropped(program.steps.size());
  std::erase_if(lowered.outputs, [&](const auto& output) {
    const std::vector<int>& writers = accesses[output.value.buffer].writers;
    if (writers.size() < 2) return false;
    const Step& copy = program.steps[writers[0]];
    if (!copy.is_copy_to_change || copy.kernel_reads != std::vector{output.destination} ||
        accesses[output.destination.buffer].readers.back() >= writers[1]) {
      return false;
    }
    is_dropped[writers[0]] = true;
    program.buffers[output.value.buffer].slot = program.buffers[output.destination.buffer].slot;
    return true;
  });
  std::vector<int> kept;
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    if (!is_dropped[index]) kept.push_back(index);
  }
  select_steps(program.steps, kept);
}

}  // namespace

void alias_outputs(Lowered& lowered) {
  change_in_place(lowered);
  postpone_overwriting(lowered);
  Program& program = lowered.program;
  const std::vector<Accesses> accesses = list_accesses(program);
  for (const auto& [value, destination, phase] : lowered.outputs) {
    if (may_write_over(program, accesses, value.buffer, destination.buffer)) {
      program.buffers[value.buffer].slot = program.buffers[destination.buffer].slot;
      continue;
    }
    program.phase = phase;
    program.origin = program.steps[accesses[value.buffer].writers.front()].origin;
    preserve_for_later(program, accesses[destination.buffer].readers, destination);
    program.store(value, destination);
  }
  sort_by_phase(program.steps);
}

}  // namespace symgraph

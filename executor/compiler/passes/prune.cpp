#include "symgraph/executor/compiler/passes/prune.hpp"

#include <algorithm>

#include "symgraph/executor/compiler/step_order.hpp"

namespace symgraph {

void prune(Lowered& lowered) {
  std::vector<Step>& steps = lowered.program.steps;
  std::vector<bool> needed(lowered.program.buffers.size());
  for (const Lowered::Output& output : lowered.outputs) needed[output.value.buffer] = true;
  const auto is_needed = [&](const View& view) { return needed[view.buffer]; };

  std::vector<int> kept;
  for (auto step = steps.rbegin(); step != steps.rend(); ++step) {
    if (step->formula) {
      std::erase_if(step->formula->results, [&](const Formula::Result& result) { return !is_needed(result.target); });
      if (step->formula->results.empty()) continue;
      step->formula->prune();
    } else if (std::ranges::none_of(step->kernel_writes, is_needed)) {
      continue;
    }
    for (const View& read : step->reads()) {
      if (read.buffer != View::positions) needed[read.buffer] = true;
    }
    kept.push_back(static_cast<int>(steps.rend() - step) - 1);
  }
  std::ranges::reverse(kept);
  select_steps(steps, kept);
}

}  // namespace symgraph

#include "symgraph/executor/compiler/step_order.hpp"

#include <algorithm>
#include <numeric>

namespace symgraph {

void select_steps(std::vector<Step>& steps, const std::vector<int>& indices) {
  if (std::ranges::is_sorted(indices)) {
    for (int place = 0; place < std::ssize(indices); ++place) {
      if (indices[place] != place) steps[place] = std::move(steps[indices[place]]);
    }
    steps.resize(indices.size());
    return;
  }
  std::vector<Step> selected;
  selected.reserve(indices.size());
  for (const int index : indices) selected.push_back(std::move(steps[index]));
  steps = std::move(selected);
}

void sort_by_phase(std::vector<Step>& steps) {
  std::vector<Phase> phases(steps.size());
  std::ranges::transform(steps, phases.begin(), &Step::phase);
  std::vector<int> indices(steps.size());
  std::iota(indices.begin(), indices.end(), 0);
  std::ranges::stable_sort(indices, {}, [&](int index) { return phases[index]; });
  select_steps(steps, indices);
}

}  // namespace symgraph

#pragma once

#include <vector>

#include "symgraph/engine/ir/program.hpp"

#include "symgraph/engine/system/poll.hpp"

namespace symgraph {

/// The steps that touch a buffer, in order, and once for each view of it.
struct Accesses {
  std::vector<int> readers;
  std::vector<int> writers;
};

/// Calls `visit` with each buffer that a step writes, without the copies that `Step::writes` makes.
template <class Visit>
void for_each_written(const Step& step, const Visit& visit) {
  if (step.formula) {
    for (const Formula::Result& result : step.formula->results) visit(result.target.buffer);
  } else {
    for (const View& write : step.kernel_writes) visit(write.buffer);
  }
}

/// For each buffer.
inline std::vector<Accesses> list_accesses(const Program& program) {
  std::vector<Accesses> accesses(program.buffers.size());
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    poll_interrupt();
    for (const View& read : program.steps[index].reads()) {
      if (read.buffer != View::positions) accesses[read.buffer].readers.push_back(index);
    }
    for_each_written(program.steps[index], [&](int buffer) { accesses[buffer].writers.push_back(index); });
  }
  return accesses;
}

inline std::vector<View>& reads_of(Step& step) { return step.formula ? step.formula->reads : step.kernel_reads; }

}  // namespace symgraph

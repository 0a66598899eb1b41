#pragma once

#include <vector>

#include "symgraph/engine/program.hpp"

namespace symgraph {

/// The steps that touch a buffer, in order, and once for each view of it.
struct Accesses {
  std::vector<int> readers;
  std::vector<int> writers;
};

/// For each buffer.
inline std::vector<Accesses> list_accesses(const Program& program) {
  std::vector<Accesses> accesses(program.buffers.size());
  for (int index = 0; index < std::ssize(program.steps); ++index) {
    for (const View& read : program.steps[index].reads()) {
      if (read.buffer != View::positions) accesses[read.buffer].readers.push_back(index);
    }
    for (const View& write : program.steps[index].writes()) accesses[write.buffer].writers.push_back(index);
  }
  return accesses;
}

inline std::vector<View>& reads_of(Step& step) { return step.formula ? step.formula->reads : step.kernel_reads; }

}  // namespace symgraph

#pragma once

#include <span>
#include <unordered_set>

#include "symgraph/engine/ir/program.hpp"

namespace symgraph {

/// The one step that runs these as a chain of that many slices. No other step touches the `local` buffers.
Step link(const Program& program, std::span<const Step> steps, int64_t slices, const std::unordered_set<int>& local);

}  // namespace symgraph

#pragma once

// Loops and branches. Each function is called once, to build a graph. It may use any symbol from outside, make weights
// and hold further loops and branches. No shape inside may depend on the data.

#include <functional>
#include <vector>

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// What one turn of a loop gives. For the whole loop, it is each output of all turns along a new first axis, and the
/// last states. A state keeps its shape and dtype.
struct LoopValues {
  std::vector<Symbol> outputs{};
  std::vector<Symbol> states{};
};

/// Runs `body` for each entry of the sequences' first axis. The items of a vector have the shape (1).
/// In JSON: _foreach.
LoopValues scan(
    const std::function<LoopValues(const std::vector<Symbol>& items, const std::vector<Symbol>& states)>& body,
    const std::vector<Symbol>& sequences, const std::vector<Symbol>& states, Name name = {});

/// Runs `body` while `condition` gives an element that is not 0, and `max_iterations` times at most. The outputs have
/// that many entries, with zeros for the turns that did not run.
LoopValues while_loop(const std::function<Symbol(const std::vector<Symbol>& states)>& condition,
                      const std::function<LoopValues(const std::vector<Symbol>& states)>& body,
                      const std::vector<Symbol>& states, int64_t max_iterations, Name name = {});

/// Runs `then` if the one element of `predicate` is not 0, and else `otherwise`. Both give values of the same shapes
/// and dtypes, several of them as a group.
Symbol cond(const Symbol& predicate, const std::function<Symbol()>& then, const std::function<Symbol()>& otherwise,
            Name name = {});

}  // namespace SYMGRAPH_API symgraph

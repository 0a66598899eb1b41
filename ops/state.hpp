#pragma once

// What an executor remembers from one forward pass to the next, such as a decoder's keys and values.

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// A variable whose tensor belongs to the executor, and starts as zeros. It is no weight: each `Executor::share` has
/// its own, `Executor::reset_states` clears it, and it is not saved. Reading it gives its value from before the pass.
Symbol state(Name name, const Variable& hints = {});

/// Makes `value` the next value of a `state`, in training and in inference, and returns that. The write happens only if
/// an output depends on the result.
Symbol write_state(const Symbol& state, const Symbol& value, Name name = {});
/// The same for as many entries of an axis as `value` has, from `position` on, in place. The position is one number, or
/// one for each entry of axis 0. The result is the whole state.
Symbol write_state(const Symbol& state, const Symbol& value, const Symbol& position, int64_t axis, Name name = {});

}  // namespace SYMGRAPH_API symgraph

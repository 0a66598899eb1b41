#pragma once

#include <functional>

#include "symgraph/engine/ir/recurrence.hpp"
#include "symgraph/ops/core/core.hpp"

namespace symgraph::core {

/// The sequences of a layer in a compute type; see `sequences_of`. The CPU has a kernel for it.
std::vector<Symbol> recurrence(const RecurrentLayer<Symbol>& layer);

/// What an LSTM may do to its states in each step.
struct LstmExtras {
  std::function<Symbol(const Symbol&)> clip_memory = std::identity();
  std::function<Symbol(const Symbol&)> project = std::identity();
};

/// The same as a loop, in which both directions take each step together: one product, and one formula.
std::vector<Symbol> recurrence_as_loop(const RecurrentLayer<Symbol>& layer, const LstmExtras& extras = {});

/// What `RecurrentHistory` says, as a loop of one product and two formulas.
std::vector<Symbol> recurrence_gradient_as_loop(const RecurrentHistory<Symbol>& history);

/// For each step of a sequence of states, the state before it.
Symbol states_before(const Symbol& sequence, const Symbol& first);

}  // namespace symgraph::core

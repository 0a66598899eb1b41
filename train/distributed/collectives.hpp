#pragma once

#include <string>
#include <string_view>

#include "symgraph/engine/tensor.hpp"
#include "symgraph/train/communicator.hpp"

namespace symgraph {

/// `ranks`, or if it is null, this process alone.
Communicator& or_alone(Communicator* ranks);

/// Whether any rank passes true.
bool any_rank(Communicator& ranks, bool vote);

/// Rank 0's text, whatever the length of the others'.
std::string from_first_rank(Communicator& ranks, std::string_view text);

/// Overwrites a tensor, on any device, with rank 0's.
void copy_from_first_rank(Communicator& ranks, const Tensor& tensor);

}  // namespace symgraph

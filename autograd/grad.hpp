#pragma once

#include <functional>
#include <vector>

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// The gradient of the sum of `outputs` with respect to each of `inputs`, as a symbol with one output per input.
/// `head_gradients`, one per output, weigh the sum; they are ones if absent. The result is a graph like any other:
/// it can be saved, bound and differentiated again.
/// In JSON: _gradient.
Symbol grad(const Symbol& outputs, const std::vector<Symbol>& inputs, const std::vector<Symbol>& head_gradients = {},
            Name name = {});

/// For each of `inputs`, whether any gradient of `outputs` flows to it. None passes `stop_gradient`, a comparison or an
/// integer, so `grad` then gives zeros whatever the values are. The variables' shapes must be known from their hints.
std::vector<bool> gradient_reaches(const Symbol& outputs, const std::vector<Symbol>& inputs);

/// `output`, with a gradient of your own in place of that of the operators behind it. `gradient` is called once, here.
/// From a symbol for the output's gradient it builds one for each of `inputs`, and may use them and `output`.
Symbol custom_gradient(const Symbol& output, const std::vector<Symbol>& inputs,
                       const std::function<std::vector<Symbol>(const Symbol& output_gradient)>& gradient,
                       Name name = {});

/// The graph with two more outputs, which do not affect training: an inner value, by its name among `internals()`, and
/// its gradient for head gradients of ones.
Symbol probe(const Symbol& graph, std::string_view value);

}  // namespace SYMGRAPH_API symgraph

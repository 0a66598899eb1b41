#pragma once

#include <string>

#include "symgraph/executor/executor.hpp"

namespace SYMGRAPH_API symgraph {

/// The graph without its losses and labels. A loss layer such as SoftmaxOutput becomes what it outputs; an output that
/// is made of losses such as `cross_entropy` gives way to the predictions that they are taken of. Other outputs stay
/// unless they need a label, which is a variable that only losses' labels need or whose name ends in `label`.
Symbol inference_graph(const Symbol& graph);

/// Saves the inference graph and the parameters that it needs, for `load_model`.
void export_model(const Executor& net, const std::string& graph_path, const std::string& weights_path);

}  // namespace SYMGRAPH_API symgraph

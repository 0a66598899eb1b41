#pragma once

// Imperative use: apply the usual operators to concrete tensors, and read the results.

#include "symgraph/executor/executor.hpp"

namespace SYMGRAPH_API symgraph {

/// A variable that has a value. It shares the tensor, which is read when something is evaluated; `bind` takes it as a
/// parameter. Use the graphs that are built on it from one thread at a time.
Symbol concrete(Tensor value, Name name = {});

/// The tensors of a graph's concrete variables, such as the weights of an ONNX model that `load` has read.
TensorMap concrete_values(const Symbol& graph);

/// How concrete symbols are computed.
struct EvaluateOptions {
  /// In training, dropout drops and BatchNorm updates its statistics, once for each node.
  Mode mode = Mode::inference;
  /// CPU threads; 0 takes as many as the process may use.
  int threads = 0;
  /// Makes the random numbers of this evaluation's new nodes repeatable. Left out, each thread and forked process has
  /// numbers of its own. A node's numbers stay the same whenever it is evaluated again.
  std::optional<uint64_t> seed{};
  Passes passes{};
};

/// Computes a symbol whose variables are all concrete, on the device of the first. The symbol remembers the result, and
/// keeps its history for `grad`, which is refused if it needs a tensor that has been written since. Plans are kept by
/// the graph's structure, so a loop plans once.
Tensor value(const Symbol& symbol, const EvaluateOptions& options = {});

/// The same for any number of outputs, which it returns as concrete symbols without history. A loop that carries its
/// state through this uses no more memory as it goes on.
Symbol evaluate(const Symbol& symbol, const EvaluateOptions& options = {});

}  // namespace SYMGRAPH_API symgraph

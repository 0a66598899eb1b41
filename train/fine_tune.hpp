#pragma once

// Training a graph that was made, or already trained, for something else.

#include "symgraph/executor/executor.hpp"
#include "symgraph/train/tuning.hpp"

namespace SYMGRAPH_API symgraph {

/// The graph with the matching variables frozen: no gradient flows to them, and no optimiser changes them. A
/// BatchNorm whose statistics match uses them in training too, and leaves them as they are.
Symbol freeze(const Symbol& graph, const Patterns& variables);

enum class LossKind : uint8_t { cross_entropy, binary_cross_entropy, mean_squared_error, mean_absolute_error, huber };

struct LossOptions {
  std::string label = "label";
  // These two are for `cross_entropy`.
  /// By default that of a last softmax, or else the last.
  std::optional<int64_t> class_axis{};
  /// The label of padding.
  std::optional<int64_t> ignore_label{};
};

/// That loss of the graph's first prediction, against a new variable. The two cross-entropies take the scores before a
/// last softmax or sigmoid, if the graph ends in one.
Symbol with_loss(const Symbol& graph, LossKind kind, const LossOptions& options = {});

/// What `copy_weights` did not pair up.
struct UnmatchedWeights {
  /// The parameters that were not set. `initialize` gives a value to those that have none.
  std::vector<std::string> missing{};
  /// The weights that were not used.
  std::vector<std::string> unused{};
};

/// Copies weights into the parameters of the same names, but for those in `skip`. Throws, and changes nothing, if a
/// shape differs or no name is shared.
UnmatchedWeights copy_weights(Executor& net, const TensorMap& weights, const Patterns& skip = {});

/// The graph with each output that is one of MXNet's loss layers, which ignore head gradients, made to multiply its
/// gradient by the head gradient. Loss scaling needs that.
Symbol with_head_gradients(const Symbol& graph);

}  // namespace SYMGRAPH_API symgraph

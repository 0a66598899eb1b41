#pragma once

#include <span>
#include <vector>

#include "symgraph/graph/operator.hpp"

namespace symgraph {

/// The `Backward` that the gradient pass gives to operators, with what the library's own need beyond it.
class GradientContext : public Backward {
 public:
  using Backward::Backward;

  static GradientContext& of(Backward& g) { return dynamic_cast<GradientContext&>(g); }

  /// Of two nodes behind this one: if true, the first does not depend on the second.
  virtual bool comes_before(const Node& first, const Node& second) const = 0;

  /// Runs the pass on another graph. Both a head gradient and a result are undefined where nothing flows.
  virtual std::vector<Symbol> differentiate(std::span<const Symbol> outputs, std::span<const Symbol> head_gradients,
                                            std::span<const Symbol> inputs) const = 0;
};

}  // namespace symgraph

#pragma once

#include "symgraph/executor/runtime/model.hpp"
#include "symgraph/executor/runtime/routine.hpp"

namespace symgraph {

/// Lowers a loop or a branch to one step. Each subgraph goes through the compiler once, however often it runs:
///
///     h = scan(tanh(x[t] + h * w))    ->    b3 <- loop b0 b1 b2    once: pack w;  each turn: matmul, map add, tanh
class ControlFlowCompiler final : public SubgraphCompiler {
 public:
  explicit ControlFlowCompiler(const Model& model) : model_(&model) {}

  std::vector<View> loop(const Binder& b, const LoopSpec& spec) const override;
  std::vector<View> branch(const Binder& b, int64_t stream) const override;

 private:
  /// The inputs from `first_invariant` on are the same in every run.
  Routine compile(const Binder& b, const Subgraph& subgraph, size_t first_invariant = SIZE_MAX) const;

  const Model* model_;
};

}  // namespace symgraph

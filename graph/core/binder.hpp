#pragma once

#include "symgraph/engine/ir/backend.hpp"
#include "symgraph/graph/core/traits.hpp"
#include "symgraph/graph/operator.hpp"

namespace symgraph {

class Binder;

/// For what only moves or converts elements.
inline constexpr DTypeSet every_dtype = any_dtype | DTypeSet{DType::uint64};

/// Makes one step of a node that holds graphs, by compiling those.
class SubgraphCompiler {
 public:
  virtual ~SubgraphCompiler() = default;

  virtual std::vector<View> loop(const Binder& b, const LoopSpec& spec) const = 0;
  /// The last input is a boolean. The first subgraph runs on the other inputs if it is true, and else the second.
  virtual std::vector<View> branch(const Binder& b, int64_t stream) const = 0;
};

/// What a kernel is prepared with. It is not called when all outputs are empty.
class Binder : private Expansion {
 public:
  Binder(const Node& node, std::vector<View> inputs, Program& program, View random_key,
         const SubgraphCompiler& compiler)
      : Expansion(node, program.options().training),
        inputs_(std::move(inputs)),
        program_(&program),
        random_key_(std::move(random_key)),
        compiler_(&compiler) {}

  const View& input(Input which = 0) const { return inputs_[index_of(which)]; }
  const std::vector<View>& inputs() const { return inputs_; }
  using Expansion::node;
  using Expansion::output_type;
  using Expansion::training;
  Program& program() const { return *program_; }
  const Backend& backend() const { return program_->backend(); }
  /// An int64 scalar that depends on the executor's seed and step.
  const View& random_key() const { return random_key_; }
  const SubgraphCompiler& compiler() const { return *compiler_; }

 private:
  std::vector<View> inputs_;
  Program* program_;
  View random_key_;
  const SubgraphCompiler* compiler_;
};

// The forms in which a definition's `prepare` may give its outputs.
void set_outputs(const Binder& b, const Expr& output, std::vector<View>& outputs);
void set_outputs(const Binder& b, const View& output, std::vector<View>& outputs);
void set_outputs(const Binder& b, const std::optional<View>& output, std::vector<View>& outputs);
void set_outputs(const Binder& b, std::vector<View> all, std::vector<View>& outputs);

}  // namespace symgraph

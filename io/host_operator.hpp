#pragma once

#include <functional>
#include <string>
#include <vector>

#include "symgraph/engine/tensor.hpp"
#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// What a host operator works on: CPU tensors that last only as long as the call. Those to be written start as zeros.
struct HostCall {
  std::vector<Tensor> inputs{};
  /// `forward` writes them.
  std::vector<Tensor> outputs{};
  /// For `backward`, one for each output.
  std::vector<Tensor> output_gradients{};
  /// `backward` writes one for each input.
  std::vector<Tensor> input_gradients{};
  Attributes attributes{};
  bool training = false;
};

/// An operator made of plain functions, which run on the CPU whatever the graph's device. They may be called again for
/// the same step and from several executors' threads at once, so their results should depend on the call alone.
struct HostOperator {
  /// It is saved as MXNet's `Custom`, with this as its op_type.
  std::string name{};
  std::vector<std::string> inputs{"data"};
  std::vector<std::string> outputs{"output"};
  /// Once it is registered, the attributes that a file may set, with their defaults.
  Attributes attributes{};
  /// The outputs' types. Left out, each is that of the first input.
  std::function<std::vector<TensorType>(const std::vector<TensorType>& inputs, const Attributes& attributes)> types{};
  std::function<void(const HostCall& call)> forward{};
  /// Left out, no gradient can go through the operator.
  std::function<void(const HostCall& call)> backward{};

  /// A node that applies it.
  Symbol operator()(std::vector<Symbol> arguments, const Name& node_name = {}) const;
};

/// Lets graph files use it.
void register_operator(const HostOperator& op);

}  // namespace SYMGRAPH_API symgraph

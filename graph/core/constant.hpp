#pragma once

#include "symgraph/graph/core/contents.hpp"
#include "symgraph/graph/core/node.hpp"
#include "symgraph/graph/core/registry.hpp"

namespace symgraph {

/// Beyond this a tensor is better kept as a variable, since a constant's elements are attributes.
inline constexpr int64_t largest_constant = 1024;

/// A node that holds a copy of a small CPU tensor.
Symbol constant_tensor(const Tensor& value, const Name& name = {});
/// The same, for contents that are all numbers.
Symbol constant_tensor(const Contents& contents, DType dtype);

/// What such a node holds; absent for any other.
std::optional<Contents> constant_contents(const Node& node);
DType constant_dtype(const Node& node);
Tensor to_tensor(const Contents& contents, DType dtype);
Contents contents_of(const Tensor& value);

void add_constant_op(Registry& ops);

}  // namespace symgraph

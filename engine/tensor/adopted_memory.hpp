#pragma once

#include "symgraph/engine/tensor.hpp"

namespace symgraph {

/// Host memory with values in it, which nothing but its tensor will write.
struct AdoptedMemory {
  std::shared_ptr<void> memory;

  Tensor as(const TensorType& type) const;
};

}  // namespace symgraph

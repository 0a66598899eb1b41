#pragma once

#include "symgraph/engine/tensor.hpp"

namespace symgraph {

/// Memory that nothing but its tensor will write.
struct AdoptedMemory {
  std::shared_ptr<void> memory;
  Device device = cpu();
  bool has_values = true;

  Tensor as(const TensorType& type) const;
};

}  // namespace symgraph

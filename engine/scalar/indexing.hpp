#pragma once

#include "symgraph/engine/ir/view.hpp"
#include "symgraph/engine/scalar/kernel_language.hpp"

namespace symgraph_kernel {
#include "symgraph/engine/scalar/indexing.inl"
}

namespace symgraph {

inline symgraph_kernel::IndexedShape indexed_shape(const Shape& data, const View& indices) {
  return {data[0], data[1], indices.shape[1], data[2], {indices.strides[0], indices.strides[1], indices.strides[2]}};
}

}  // namespace symgraph

#pragma once

#include "symgraph/engine/ir/formula.hpp"

namespace symgraph {

/// Whether a primitive is plain arithmetic, a comparison or a choice: a machine instruction or two.
constexpr bool is_arithmetic(Primitive primitive) {
  return primitive <= Primitive::multiply_add && primitive != Primitive::power;
}

}  // namespace symgraph

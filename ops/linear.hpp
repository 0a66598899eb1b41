#pragma once

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

struct FullyConnected {
  int64_t num_hidden = 0;
  bool no_bias = false;
  /// Whether all axes after the first are the input features, or only the last one.
  bool flatten = true;
};
/// data * weight^T + bias. Inputs: data, weight, bias.
Symbol fully_connected(const Inputs& inputs, const FullyConnected& attributes, Name name = {});

struct Dot {
  bool transpose_a = false;
  bool transpose_b = false;
};
/// Contracts the last axis of `lhs` with the first of `rhs`.
Symbol dot(const Symbol& lhs, const Symbol& rhs, const Dot& attributes = {}, Name name = {});
/// Matrix products over the last two axes; the leading axes must agree.
Symbol batch_dot(const Symbol& lhs, const Symbol& rhs, const Dot& attributes = {}, Name name = {});

namespace qualified {
/// NumPy's matmul: products over the last two axes, whose leading axes broadcast.
/// In JSON: _npi_matmul.
Symbol matmul(const Symbol& lhs, const Symbol& rhs, Name name = {});
}  // namespace qualified

struct Gemm {
  bool transpose_a = false;
  bool transpose_b = false;
  double alpha = 1;
  /// Only `gemm` reads it.
  double beta = 1;
  /// The axis of the matrices' rows. Their columns are the last one.
  int64_t axis = -2;
};
/// alpha * a * b + beta * c, for batches of matrices.
Symbol gemm(const Symbol& a, const Symbol& b, const Symbol& c, const Gemm& attributes = {}, Name name = {});
/// alpha * a * b, for batches of matrices.
Symbol gemm2(const Symbol& a, const Symbol& b, const Gemm& attributes = {}, Name name = {});

}  // namespace SYMGRAPH_API symgraph

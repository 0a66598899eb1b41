#pragma once

// Random tensors. They depend on the executor's seed and step and on the node, and not on the device or the threads.

#include "symgraph/ops/sources.hpp"

namespace SYMGRAPH_API symgraph {

/// Evenly distributed from `low` to `high`.
Symbol random_uniform(double low, double high, const Fill& attributes, Name name = {});
/// Normally distributed.
Symbol random_normal(double mean, double deviation, const Fill& attributes, Name name = {});
/// Normally distributed, with the shape and dtype of `data`.
Symbol random_normal_like(const Symbol& data, double mean = 0, double deviation = 1, Name name = {});

struct Multinomial {
  /// The shape of the draws from each distribution; left empty, one draw.
  std::vector<int64_t> shape{};
  /// Add the logarithm of each draw's probability as a second output, which has a gradient.
  bool get_prob = false;
  DType dtype = DType::int32;
};
/// Indices along the last axis, drawn with those probabilities.
Symbol sample_multinomial(const Symbol& probabilities, const Multinomial& attributes = {}, Name name = {});

/// The entries of the first axis in a random order.
Symbol shuffle(const Symbol& data, Name name = {});

}  // namespace SYMGRAPH_API symgraph

#pragma once

#include "symgraph/ops/core/core.hpp"

namespace symgraph::core {

// Both give the normalised data, then in the compute type its mean and sqrt(variance + epsilon), with the reduced axes
// kept. `scale` and `shift` are vectors along `axis`.

/// The statistics are over all other axes. A fourth output is the biased variance.
Symbol normalize_batch(const Symbol& data, const Symbol& scale, const Symbol& shift, int axis, double epsilon);
/// The statistics are over that axis.
Symbol normalize_layer(const Symbol& data, const Symbol& scale, const Symbol& shift, int axis, double epsilon);

}  // namespace symgraph::core

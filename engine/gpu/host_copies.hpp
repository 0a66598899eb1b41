#pragma once

#include "symgraph/engine/device.hpp"
#include "symgraph/engine/ir/kernel.hpp"
#include "symgraph/engine/ir/view.hpp"

namespace symgraph {

/// A host kernel as a kernel of `device`: its dense operands are copied to the host, and its results back.
Kernel with_host_copies(Kernel kernel, const std::vector<View>& reads, const std::vector<View>& writes, Device device);

}  // namespace symgraph

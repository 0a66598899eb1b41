#include "symgraph/engine/cpu/highway_targets.hpp"

#include <hwy/targets.h>

#include <cstdlib>
#include <mutex>

#include "symgraph/engine/cpu/onednn/primitive.hpp"

namespace symgraph::host {

void follow_onednn_limit() {
  static std::once_flag once;
  std::call_once(once, [] {
    // Otherwise Highway, which the host program may use too, is left alone.
    if (!HWY_ARCH_X86 || std::getenv("ONEDNN_MAX_CPU_ISA") == nullptr) return;
    // Better targets have lower bits.
    if (!may_use(dnnl::cpu_isa::avx512_core))
      hwy::DisableTargets((may_use(dnnl::cpu_isa::avx2) ? HWY_AVX2 : HWY_SSE4) - 1);
  });
}

}  // namespace symgraph::host

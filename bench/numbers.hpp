#pragma once

#include <fstream>
#include <symgraph/symgraph.hpp>

namespace bench {

/// The same numbers as the peers get.
inline void fill(const symgraph::Tensor& tensor, double scale) {
  for (int64_t i = 0; float& value : tensor.mutable_values<float>()) {
    value = static_cast<float>(scale * (static_cast<double>(i * i % 1009) / 504 - 1));
    ++i;
  }
}

/// `getrusage` would count the process that started this one.
inline int64_t peak_bytes() {
  std::ifstream status("/proc/self/status");
  for (std::string word; status >> word && word != "VmHWM:";) {
  }
  int64_t kibibytes = 0;
  status >> kibibytes;
  return kibibytes * 1024;
}

}  // namespace bench

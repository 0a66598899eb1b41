#pragma once

#include <cstdint>
#include <vector>

#include "symgraph/engine/dtype.hpp"
#include "tests/stand_in/memory.hpp"

namespace stand_in {

/// A tensor that a library is given. The stand-in computes on row-major copies in float64.
struct Array {
  symgraph::DType dtype = symgraph::DType::float32;
  std::vector<int64_t> extents;
  std::vector<int64_t> strides;
  void* address = nullptr;

  int64_t elements() const;
  /// From the first element to the end of the last.
  size_t bytes() const;
  bool overlaps(const Array& other) const;

  /// `as_tf32` keeps 10 bits of each float32, as the tensor cores do.
  std::vector<double> load(bool as_tf32 = false) const;
  void store(const std::vector<double>& values) const;
};

/// The offset of each element, in row-major order.
std::vector<int64_t> offsets_of(const std::vector<int64_t>& extents, const std::vector<int64_t>& strides);

/// Checks a library's workspace, and spoils what was in it.
void use_workspace(Access& access, void* workspace, size_t bytes, size_t alignment);

}  // namespace stand_in

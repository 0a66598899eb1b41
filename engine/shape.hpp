#pragma once

#include <cstdint>
#include <iosfwd>
#include <string>
#include <string_view>
#include <vector>

#include "symgraph/engine/dtype.hpp"

namespace SYMGRAPH_API symgraph {

/// An extent that inference has not settled. It prints as `?`.
inline constexpr int64_t unknown_extent = -1;
/// An extent that depends on the data, such as the rows of `argwhere`. It prints as `*`.
inline constexpr int64_t run_time_extent = -2;
/// An open extent with a name, such as `batch`. All extents of one name in a graph are equal, and inference gives
/// the others in their terms, as extents with names such as `4*batch`. The result is negative.
int64_t named_extent(std::string_view name);
/// The reverse; empty for any other extent.
std::string_view extent_name(int64_t extent);
/// The most axes that a shape may have.
inline constexpr int max_rank = 32;

/// The extent of each axis. No axes make a scalar, and an extent of 0 makes an empty tensor.
class Shape : public std::vector<int64_t> {
 public:
  using std::vector<int64_t>::vector;
  Shape(std::vector<int64_t> extents) : std::vector<int64_t>(std::move(extents)) {}

  int rank() const { return static_cast<int>(size()); }

  /// Whether every extent is known.
  bool complete() const;

  /// The product of the extents. Throws if one is unknown or the product overflows.
  int64_t elements() const;

  /// The axes from `first` up to `last`.
  Shape sub(int first, int last) const { return {begin() + first, begin() + last}; }
};

/// A shape and a dtype.
struct TensorType {
  Shape shape{};
  DType dtype = DType::float32;

  /// The size of a dense tensor of this type. Throws if it overflows.
  size_t bytes() const;

  bool operator==(const TensorType&) const = default;
};

/// `(batch, ?, 5)`
std::string to_string(const Shape& shape);
/// `float32[64, 128]`
std::string to_string(const TensorType& type);

std::ostream& operator<<(std::ostream& out, const Shape& shape);
std::ostream& operator<<(std::ostream& out, const TensorType& type);

}  // namespace SYMGRAPH_API symgraph

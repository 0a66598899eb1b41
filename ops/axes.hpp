#pragma once

// Operators that add, remove, exchange and repeat axes.

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// Inserts an axis of extent 1, which is axis `axis` of the result.
Symbol expand_dims(const Symbol& data, int64_t axis, Name name = {});
/// Removes axes of extent 1: those listed, or else all. Removing every axis gives the shape (1,), as in MXNet.
Symbol squeeze(const Symbol& data, const std::vector<int64_t>& axes = {}, Name name = {});
/// Exchanges two axes.
Symbol swap_axes(const Symbol& data, int64_t first, int64_t second, Name name = {});
/// Joins tensors of one shape along a new axis.
Symbol stack(const std::vector<Symbol>& parts, int64_t axis = 0, Name name = {});
/// The data's elements in the shape of `other`.
Symbol reshape_like(const Symbol& data, const Symbol& other, Name name = {});

/// Moves channels of (batch, channels, height, width) into square blocks of pixels.
Symbol depth_to_space(const Symbol& data, int64_t block_size, Name name = {});
/// Moves square blocks of pixels into channels.
Symbol space_to_depth(const Symbol& data, int64_t block_size, Name name = {});

struct Diag {
  /// Positive ones are above the main diagonal.
  int64_t k = 0;
  int64_t axis1 = 0;
  int64_t axis2 = 1;
};
/// Of a vector, the matrix with that diagonal. Of anything else, a diagonal of two axes, as the last axis.
Symbol diag(const Symbol& data, const Diag& attributes = {}, Name name = {});

/// The extents, as an int64 vector.
Symbol shape_array(const Symbol& data, Name name = {});

/// Copies of the whole tensor, so many along each of the last axes.
Symbol tile(const Symbol& data, const std::vector<int64_t>& copies, Name name = {});

struct Repeat {
  int64_t repeats = 1;
  /// Left out, the data is flattened.
  std::optional<int64_t> axis{};
};
/// Each entry of an axis several times in a row.
Symbol repeat(const Symbol& data, const Repeat& attributes, Name name = {});

/// Stretches axes of extent 1 to those of `other`, which has the same rank.
Symbol broadcast_like(const Symbol& data, const Symbol& other, Name name = {});

}  // namespace SYMGRAPH_API symgraph

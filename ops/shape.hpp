#pragma once

#include "symgraph/graph/fed.hpp"
#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

struct Reshape {
  /// Extents, or codes: 0 copies an axis, -1 infers one, -2 copies the rest, -3 merges two, -4 splits one in two.
  std::vector<int64_t> shape{};
  /// Read the codes from the right.
  bool reverse = false;
};
/// The same elements, in row-major order, in another shape.
Symbol reshape(const Symbol& data, const Reshape& attributes, Name name = {});
/// `reshape` with the codes in a vector. Even the result's rank depends on the data.
Symbol dynamic_reshape(const Symbol& data, const Symbol& shape, Name name = {});

/// The extent of an axis, as an int64 scalar.
Symbol size_at(const Symbol& data, int64_t axis, Name name = {});

/// Keeps the first axis and merges the others.
Symbol flatten(const Symbol& data, Name name = {});

/// Axis i of the result is axis `axes[i]` of the data. Left empty, the axes are reversed.
Symbol transpose(const Symbol& data, const std::vector<int64_t>& axes = {}, Name name = {});

/// Joins tensors along an axis.
Symbol concat(const std::vector<Symbol>& parts, int64_t axis = 1, Name name = {});

struct Split {
  int64_t num_outputs = 0;
  Fed<int64_t> axis = 1;
  /// Remove the axis; the parts must have extent 1 there.
  bool squeeze_axis = false;
};
/// Equal consecutive parts, one output each.
Symbol split(const Symbol& data, const Split& attributes, Name name = {});

/// Broadcasts the data to exactly this shape, adding leading axes as needed.
Symbol broadcast_to_shape(const Symbol& data, const FedList<int64_t>& shape, Name name = {});

struct CropTensor {
  /// The block's extent on each axis; -1 reaches the end.
  FedList<int64_t> shape{};
  /// Left empty, zeros.
  FedList<int64_t> offsets{};
};
/// A block of the data. An axis that is empty stays empty.
Symbol crop_tensor(const Symbol& data, const CropTensor& attributes, Name name = {});

/// Whether a mirror image leaves the edge element out, or repeats it.
enum class MirrorMode : uint8_t { reflect, symmetric };
struct MirrorPad {
  /// How much to add before and after each axis in turn.
  FedList<int64_t> paddings{};
  MirrorMode mode = MirrorMode::reflect;
};
/// Extends the axes with mirror images of the data.
Symbol mirror_pad(const Symbol& data, const MirrorPad& attributes, Name name = {});

/// How many diagonals to keep below and above the main one; a negative number keeps all.
struct BandPart {
  int64_t num_lower = -1;
  int64_t num_upper = -1;
};
/// Zeroes what lies outside a band of diagonals of the last two axes.
Symbol matrix_band_part(const Symbol& data, const BandPart& attributes, Name name = {});

/// Constants with the shape and dtype of the data.
Symbol zeros_like(const Symbol& data, Name name = {});
Symbol ones_like(const Symbol& data, Name name = {});

}  // namespace SYMGRAPH_API symgraph

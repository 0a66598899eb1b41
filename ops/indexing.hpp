#pragma once

// Indices may have any numeric dtype; floats are truncated.

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// What becomes of an index that is out of range: the nearest valid one, its remainder, or an error.
enum class IndexMode : uint8_t { clip, wrap, raise };

struct Take {
  int64_t axis = 0;
  IndexMode mode = IndexMode::clip;
};
/// Entries of an axis, which the axes of the indices replace.
Symbol take(const Symbol& data, const Symbol& indices, const Take& attributes = {}, Name name = {});

struct Pick {
  int64_t axis = -1;
  bool keepdims = false;
  IndexMode mode = IndexMode::clip;
};
/// One entry of an axis for each position along the other axes.
Symbol pick(const Symbol& data, const Symbol& index, const Pick& attributes = {}, Name name = {});

struct Embedding {
  /// The number of rows in the table.
  int64_t input_dim = 0;
  int64_t output_dim = 0;
  /// New code should ask for `raise`: clipping, which MXNet's files expect, hides an id that the table lacks.
  IndexMode mode = IndexMode::clip;
};
/// A learned vector for each index. Inputs: data, weight.
Symbol embedding(const Inputs& inputs, const Embedding& attributes, Name name = {});

struct OneHot {
  int64_t depth = 0;
  double on_value = 1;
  double off_value = 0;
  DType dtype = DType::float32;
};
/// A new last axis that is on at each index. One that is out of range leaves it all off.
Symbol one_hot(const Symbol& indices, const OneHot& attributes, Name name = {});

/// `data[indices[0], indices[1], ...]`. Negative indices count from the end.
Symbol gather_nd(const Symbol& data, const Symbol& indices, Name name = {});
/// The reverse: zeros of a shape, with the data at the indices. Of several values for one place the last counts.
Symbol scatter_nd(const Symbol& data, const Symbol& indices, const Shape& shape, Name name = {});

/// Python's `begin:end:step` for each leading axis, where `std::nullopt` is None.
struct Slice {
  std::vector<std::optional<int64_t>> begin{};
  std::vector<std::optional<int64_t>> end{};
  /// Left empty, ones.
  std::vector<std::optional<int64_t>> step{};
};
/// A block of the data, which may skip entries or run backward.
Symbol slice(const Symbol& data, const Slice& attributes, Name name = {});
/// The data with such a block replaced by `value`, which broadcasts to it.
Symbol slice_assign(const Symbol& data, const Symbol& value, const Slice& attributes, Name name = {});

/// Negative numbers count from the end.
struct SliceAxis {
  int64_t axis = 0;
  int64_t begin = 0;
  std::optional<int64_t> end{};
};
/// A range of one axis, which must lie within it.
Symbol slice_axis(const Symbol& data, const SliceAxis& attributes, Name name = {});

/// Cuts the data to the extents that `like` has along some axes; left empty, along all.
Symbol slice_like(const Symbol& data, const Symbol& like, const std::vector<int64_t>& axes = {}, Name name = {});

/// Cuts an axis before each of these entries, which must not fall. Each part is an output.
/// In JSON: _split_v2.
Symbol split_at(const Symbol& data, const std::vector<int64_t>& cuts, int64_t axis, Name name = {});

/// Reverses the order along some axes.
Symbol reverse(const Symbol& data, const std::vector<int64_t>& axes, Name name = {});

/// Ties keep their order, and NaN ranks above every number.
struct Sort {
  /// With `std::nullopt`, all the elements are sorted into a vector.
  std::optional<int64_t> axis = -1;
  bool is_ascend = true;
};
/// The values of an axis in order.
Symbol sort(const Symbol& data, const Sort& attributes = {}, Name name = {});
/// The int64 indices that sort an axis.
Symbol argsort(const Symbol& data, const Sort& attributes = {}, Name name = {});

struct TopKAlong {
  /// With `std::nullopt`, it chooses among all the elements.
  std::optional<int64_t> axis = -1;
  /// All, if it is not positive.
  int64_t k = 1;
  /// Choose the least, rather than the greatest.
  bool is_ascend = false;
};
/// Outputs the k greatest entries of any axis in order, and their int64 indices. See `top_k` for a k that is fed.
/// In JSON: topk.
Symbol top_k_along(const Symbol& data, const TopKAlong& attributes = {}, Name name = {});

struct ArgExtreme {
  /// Left out, the result is one index into all the elements.
  std::optional<int64_t> axis{};
  bool keepdims = false;
};
/// The int64 index of the first maximum, or minimum, along an axis. A NaN counts as either.
Symbol argmax(const Symbol& data, const ArgExtreme& attributes = {}, Name name = {});
Symbol argmin(const Symbol& data, const ArgExtreme& attributes = {}, Name name = {});

}  // namespace SYMGRAPH_API symgraph

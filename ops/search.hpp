#pragma once

// Ties go to the lower index, and NaN ranks above every number.

#include "symgraph/graph/fed.hpp"
#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// The coordinates of the elements that are not zero: int64, one row each. The number of rows depends on the data.
Symbol argwhere(const Symbol& data, Name name = {});
/// The columns of `argwhere`, one output for each of the data's `rank` axes.
Symbol nonzero(const Symbol& data, int64_t rank, Name name = {});
/// Outputs the distinct values of a vector in order of first appearance, and each element's int64 index among them.
Symbol unique(const Symbol& data, Name name = {});

struct TopK {
  Fed<int64_t> k = 1;
  /// Order by falling value, rather than by rising index.
  bool sorted = true;
};
/// Outputs the k largest values along the last axis, and their int64 indices.
Symbol top_k(const Symbol& data, const TopK& attributes, Name name = {});

struct NthElement {
  Fed<int64_t> n{};
  /// Count from the largest.
  bool reverse = false;
};
/// The element that sorting the last axis would put at index n.
Symbol nth_element(const Symbol& data, const NthElement& attributes, Name name = {});

struct Histogram {
  /// Where the first bin begins and the last one ends. Elements beyond count in those bins.
  FedList<double> value_range{};
  Fed<int64_t> nbins = 100;
};
/// The int64 number of elements in each of equal bins. NaN is an error.
Symbol histogram_fixed_width(const Symbol& data, const Histogram& attributes, Name name = {});

}  // namespace SYMGRAPH_API symgraph

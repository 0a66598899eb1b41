#pragma once

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// Reducing every axis without `keepdims` gives the shape (1,), as in MXNet.
struct Reduce {
  /// Left empty, all axes.
  std::vector<int64_t> axis{};
  bool keepdims = false;
  /// Reduce the axes that are not listed.
  bool exclude = false;
};
/// Each combines the entries of some axes.
Symbol sum(const Symbol& data, const Reduce& attributes = {}, Name name = {});
Symbol mean(const Symbol& data, const Reduce& attributes = {}, Name name = {});
Symbol prod(const Symbol& data, const Reduce& attributes = {}, Name name = {});
Symbol max(const Symbol& data, const Reduce& attributes = {}, Name name = {});
Symbol min(const Symbol& data, const Reduce& attributes = {}, Name name = {});
/// log(sum(exp(data))), without overflow. Unlike the others, it makes a true scalar of all axes.
Symbol reduce_logsumexp(const Symbol& data, const Reduce& attributes = {}, Name name = {});

struct Norm {
  /// 1 or 2.
  int64_t ord = 2;
  /// Left empty, all axes.
  std::vector<int64_t> axis{};
  bool keepdims = false;
  /// Left out, the data's.
  std::optional<DType> out_dtype{};
};
/// The sum of the magnitudes, or the root of the sum of the squares.
Symbol norm(const Symbol& data, const Norm& attributes = {}, Name name = {});

struct Moments {
  /// Left empty, all axes.
  std::vector<int64_t> axes{};
  bool keepdims = false;
};
/// Two outputs: the mean and the biased variance.
Symbol moments(const Symbol& data, const Moments& attributes = {}, Name name = {});

struct Cumsum {
  /// Left out, the data is flattened.
  std::optional<int64_t> axis{};
  /// What the data is converted to first.
  std::optional<DType> dtype{};
};
/// Running sums.
Symbol cumsum(const Symbol& data, const Cumsum& attributes = {}, Name name = {});

}  // namespace SYMGRAPH_API symgraph

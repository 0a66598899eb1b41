#pragma once

// Tensors that are made from attributes alone.

#include "symgraph/graph/fed.hpp"
#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

struct Fill {
  /// Inference works out an `unknown_extent`, or the whole shape, from where the result is used.
  std::optional<Shape> shape{};
  DType dtype = DType::float32;
};
/// One value throughout.
Symbol zeros(const Fill& attributes, Name name = {});
Symbol ones(const Fill& attributes, Name name = {});
Symbol full(double value, const Fill& attributes, Name name = {});

struct Eye {
  int64_t rows = 0;
  /// Left at 0, as many as the rows.
  int64_t columns = 0;
  /// Positive ones are above the main diagonal.
  int64_t diagonal = 0;
  DType dtype = DType::float32;
};
/// A matrix with ones on one diagonal, and zeros elsewhere.
Symbol eye(const Eye& attributes, Name name = {});

struct Arange {
  Fed<double> start{};
  /// Left out, the range is from 0 up to `start`.
  std::optional<Fed<double>> stop{};
  Fed<double> step = 1;
  /// How many times each value appears.
  int64_t repeat = 1;
  DType dtype = DType::float32;
};
/// start, start + step, ... short of stop. The range must not be empty.
Symbol arange(const Arange& attributes, Name name = {});

struct Linspace {
  Fed<double> start{};
  Fed<double> stop{};
  Fed<int64_t> num{};
  /// Whether the last value is `stop`, rather than one step short of it.
  bool endpoint = true;
  DType dtype = DType::float32;
};
/// `num` evenly spaced values.
Symbol linspace(const Linspace& attributes, Name name = {});

}  // namespace SYMGRAPH_API symgraph

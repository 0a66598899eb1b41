#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// Shapes by variable name.
using ShapeMap = std::map<std::string, Shape, std::less<>>;
/// Dtypes by variable name.
using DTypeMap = std::map<std::string, DType, std::less<>>;

/// What the caller knows of a graph's variables. It overrides their own hints.
struct Known {
  /// Single extents may be `unknown_extent` or a `named_extent`.
  ShapeMap shapes{};
  DTypeMap dtypes{};
};

/// What inference found for one value.
struct Inferred {
  std::string name{};
  /// Absent if the rank is unknown. Single extents may be `unknown_extent`, `run_time_extent` or a `named_extent`.
  std::optional<Shape> shape{};
  std::optional<DType> dtype{};
};

/// In the order of `list_arguments`, `list_auxiliary_states` and `list_outputs`.
struct Inference {
  std::vector<Inferred> arguments{};
  std::vector<Inferred> auxiliary{};
  std::vector<Inferred> outputs{};

  /// The variable or output of that name.
  const Inferred& operator[](std::string_view name) const;
};

/// Infers shapes and dtypes, in both directions. Throws on a conflict, and if a shape stays open that could be known
/// before the graph runs, unless a named extent is open. A dtype may stay open; `bind` then makes it float32.
Inference infer(const Symbol& graph, const Known& known = {});

/// The same, except that shapes may stay open.
Inference infer_partial(const Symbol& graph, const Known& known = {});

/// One operator node of a graph.
struct Layer {
  std::string name{};
  std::string op{};
  /// The names of the values that it reads, parameters left out.
  std::vector<std::string> inputs{};
  std::vector<Inferred> outputs{};
  /// The elements of the learned parameters that it is the first to read, if their shapes are known.
  std::optional<int64_t> parameters{};
  /// Forward arithmetic, a multiply-add counting as 2, if its shapes are known. Only products and windows count.
  /// A loop counts all the turns that it may take, and a conditional both branches.
  std::optional<double> flops{};
  /// The layers of each of `Symbol::subgraphs`.
  std::vector<std::vector<Layer>> subgraphs{};
};

/// The operator nodes in graph order, with as much as can be inferred.
std::vector<Layer> list_layers(const Symbol& graph, const Known& known = {});

}  // namespace SYMGRAPH_API symgraph

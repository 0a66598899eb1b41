#pragma once

#include <memory>
#include <string>

#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// A place in a model, which names the layers and weights that are made there as PyTorch would. Each weight is made
/// once, so layers that are given one scope share their weights:
///
///     const sg::Scope model;
///     sg::fully_connected(x, {.num_hidden = 8}, model / "blocks" / 0);   // Makes blocks.0.weight and blocks.0.bias.
///     sg::fully_connected(y, {.num_hidden = 8}, model / "blocks" / 0);   // Uses them again.
///
/// It is a cheap handle. Build on the scopes of one model from one thread at a time.
class Scope {
 public:
  /// The root of a new model.
  explicit Scope(std::string path = {});

  Scope operator/(std::string_view part) const;
  Scope operator/(int64_t number) const { return *this / std::to_string(number); }

  /// `blocks.0`
  const std::string& path() const { return path_; }

  /// The variable `PATH.NAME`. Hints that differ from those that it was made with are an error.
  Symbol variable(const Name& name, const Variable& hints = {}) const;

 private:
  friend struct Name;
  struct Model;

  std::string path_;
  std::shared_ptr<Model> model_;
};

}  // namespace SYMGRAPH_API symgraph

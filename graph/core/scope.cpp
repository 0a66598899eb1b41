#include "symgraph/graph/scope.hpp"

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/graph/core/node.hpp"

namespace symgraph {

struct Scope::Model {
  std::map<std::string, Symbol> variables;
  /// How many nodes have been named after each path.
  std::map<std::string, int> uses;
};

Scope::Scope(std::string path) : path_(std::move(path)), model_(std::make_shared<Model>()) {}

Scope Scope::operator/(std::string_view part) const {
  require(!part.empty(), "a part of the scope \"{}\" needs a name", path_);
  Scope inner = *this;
  inner.path_ = path_.empty() ? std::string(part) : fmt::format("{}.{}", path_, part);
  return inner;
}

Symbol Scope::variable(const Name& name, const Variable& hints) const {
  const std::string path = (*this / name.text).path_;
  Symbol& made = model_->variables[path];
  if (!made.defined()) made = symgraph::variable({path, name.where}, hints);
  const Variable& first = made.node().hints;
  require((!hints.shape || hints.shape == first.shape) && (!hints.dtype || hints.dtype == first.dtype),
          "{} was made with another shape or dtype", describe(made.node()));
  return made;
}

Name::Name(const Scope& place, std::source_location where)
    : text(place.path()), where(where), scope(std::make_shared<const Scope>(place)) {
  if (const int use = ++place.model_->uses[text]; use > 1 && !text.empty()) text += fmt::format("#{}", use);
}

}  // namespace symgraph

#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "symgraph/graph/core/binder.hpp"
#include "symgraph/graph/operator_info.hpp"

namespace symgraph {

/// The operators that a graph file may name.
class Registry {
 public:
  /// What the operators that are added next are listed under. Without a name, they are not listed.
  void begin_family(std::string family) { family_ = std::move(family); }

  template <class Definition>
  void add(std::vector<std::string> aliases = {}) {
    add(Definition{}, std::move(aliases));
  }
  template <class Definition>
  void add(Definition prototype, std::vector<std::string> aliases) {
    add_prototype(std::make_unique<Defined<Definition>>(std::move(prototype)), std::move(aliases));
  }
  void add_prototype(std::unique_ptr<Operator> prototype, std::vector<std::string> aliases);

  /// The operator of that name or alias, with its default attributes, or null.
  const Operator* find(std::string_view name) const;

  /// Names and aliases.
  std::vector<std::string> names() const;
  std::vector<OperatorInfo> describe() const;
  /// There must be such an operator.
  OperatorInfo describe(std::string_view name) const;

 private:
  struct Entry {
    std::unique_ptr<Operator> prototype;
    std::vector<std::string> aliases;
    std::string family;
  };

  std::vector<Entry> entries_;
  std::map<std::string, size_t, std::less<>> by_name_;
  std::string family_;
};

}  // namespace symgraph

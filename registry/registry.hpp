#pragma once

// The one registry of the process: the built-in operators, and those that the user has added.

#include <functional>

#include "symgraph/graph/core/registry.hpp"

namespace symgraph {

/// Any number of threads may read it at once. An operator is never removed, so a reference to one lasts.
void read_registry(const std::function<void(const Registry&)>& read);
void add_to_registry(std::unique_ptr<Operator> prototype, std::vector<std::string> aliases);

/// The operator of that name or alias. Throws if there is none.
const Operator& registered_operator(std::string_view name);

void add_builtin_ops(Registry& ops);

}  // namespace symgraph

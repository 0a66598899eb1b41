#pragma once

// Operators of your own, defined as the library's are. `symgraph.hpp` does not include this.

#include "symgraph/graph/operator.hpp"

namespace SYMGRAPH_API symgraph {

/// Lets graph files use an operator, whose members are the defaults of its attributes.
void register_operator(std::unique_ptr<Operator> prototype, std::vector<std::string> aliases = {});

/// The same for a definition. To stand for MXNet's `Custom` nodes whose op_type is `proposal`, give it the name
/// `Custom:proposal`. A graph that is built in C++, with `make`, needs no registration.
template <class Definition>
void register_operator(std::vector<std::string> aliases = {}) {
  register_operator(std::make_unique<Defined<Definition>>(Definition{}), std::move(aliases));
}

}  // namespace SYMGRAPH_API symgraph

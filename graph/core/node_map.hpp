#pragma once

#include <ankerl/unordered_dense.h>

namespace symgraph {

struct Node;

// Passes spend much of their time in these tables, which allocate nothing for an entry. Adding one moves the others.
template <class Value>
using NodeMap = ankerl::unordered_dense::map<const Node*, Value>;
using NodeSet = ankerl::unordered_dense::set<const Node*>;

}  // namespace symgraph

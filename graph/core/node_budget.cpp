#include "symgraph/graph/core/node_budget.hpp"

#include <utility>

#include "symgraph/engine/system/fail.hpp"
#include "symgraph/engine/system/poll.hpp"
#include "symgraph/engine/tensor/memory.hpp"

namespace symgraph {
namespace {

/// What planning takes for a node, with its copies and its steps.
constexpr size_t bytes_per_node = 3 << 10;
constexpr int64_t nodes_per_reservation = 1024;

thread_local NodeBudget* current = nullptr;

}  // namespace

NodeBudget::NodeBudget() : outer_(std::exchange(current, this)) {}

NodeBudget::~NodeBudget() { current = outer_; }

void NodeBudget::count_node() {
  poll_interrupt();
  if (current == nullptr || ++current->nodes_ % nodes_per_reservation != 0) return;
  try {
    current->reservations_.push_back(reserve_host_memory(nodes_per_reservation * bytes_per_node));
  } catch (const Error& error) {
    fail("the graph expands into more than {} nodes: {}", current->nodes_, error.what());
  }
}

}  // namespace symgraph

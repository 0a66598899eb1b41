#pragma once

#include <cstdint>
#include <memory>
#include <vector>

namespace symgraph {

/// While one exists, the nodes of this thread's gradients and expansions count against the process's memory. A few
/// lines of a file can ask for more of them than any machine holds.
class NodeBudget {
 public:
  NodeBudget();
  ~NodeBudget();
  NodeBudget(const NodeBudget&) = delete;
  NodeBudget& operator=(const NodeBudget&) = delete;

  /// Throws if memory has no room for one more.
  static void count_node();

 private:
  NodeBudget* outer_;
  int64_t nodes_ = 0;
  std::vector<std::shared_ptr<void>> reservations_;
};

}  // namespace symgraph

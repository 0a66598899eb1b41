#pragma once

#include <mutex>

#include "symgraph/engine/system/lru_list.hpp"
#include "symgraph/executor/compiler/section_planner.hpp"

namespace symgraph {

/// A graph is planned as one stage, unless a shape in it depends on its data. Then it is cut where that shape arises:
///
///     i = argwhere(x); y = f(i)    ->    stage 1: n = count_nonzero(x)
///                                        stage 2, planned once n is known to be 7: i = argwhere(x, rows = 7); y = f(i)
///
/// Values that both stages use are *carried* in tensors. The backward pass is all in the last stage, which therefore
/// computes again any value of an earlier stage that a gradient needs and that is not carried.
struct Stage {
  std::string key;
  Plan plan;
  Roots roots;
  /// The nodes whose attributes this stage computes; none for the last stage.
  std::vector<Symbol> waiting;
  /// For each feed of each of those, its place in `roots.carried`.
  std::vector<int> feeds;

  bool is_last() const { return waiting.empty(); }
};

/// Makes stages, and keeps the most recently used. It is safe to use from many threads.
class StageCache {
 public:
  explicit StageCache(const Model& model) : model_(&model), sections_(model) {}

  /// `types` has an entry for each variable, which is null for all but the inputs that were given.
  std::shared_ptr<const Stage> first(Goal goal, const std::vector<const TensorType*>& types);

  /// `values` has the elements of each of the stage's feeds.
  std::shared_ptr<const Stage> next(Goal goal, const Stage& stage, const std::vector<std::vector<double>>& values);

 private:
  std::shared_ptr<const Stage> find_or_make(const std::string& key, const std::function<Stage()>& make);

  const Model* model_;
  SectionPlanner sections_;
  std::mutex mutex_;
  LruList<std::shared_ptr<const Stage>> stages_{128};
};

}  // namespace symgraph

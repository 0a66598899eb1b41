#pragma once

#include <mutex>
#include <unordered_map>

#include "symgraph/executor/compiler/sections.hpp"

namespace symgraph {

/// Plans inference for new shapes a section at a time, and splices the launches into one plan:
///
///     a longer past:  embed, [attention, MLP] x 12, head    ->    compiles one attention, and copies 26 plans
///
/// A kind of section is compiled once for each set of input types, whichever weights it reads. So the time to plan
/// depends neither on the depth nor on the parts whose shapes stay the same. It is safe to use from many threads.
class SectionPlanner {
 public:
  explicit SectionPlanner(const Model& model) : model_(&model) {}

  /// `types` is as for `StageCache::first`. Absent if the graph must be planned whole, which also words any error.
  std::optional<Plan> plan(const std::vector<const TensorType*>& types);

  /// What is known of a value.
  struct Fact {
    TensorType type;
    /// Defined if inference has worked out its elements, as for a shape. It is then never computed.
    Symbol constant;
    bool is_versioned = false;
    /// Equal if all of that is.
    std::string key;
  };

  struct Compiled {
    Plan plan;
    std::vector<Fact> outputs;
    /// For each output of the plan, its place among those.
    std::vector<size_t> computed;
  };

 private:
  bool names_agree(const std::vector<const TensorType*>& types) const;
  /// Null if a shape in it depends on the data, or it draws random numbers.
  std::shared_ptr<const Compiled> compile(const Sections::Section& section,
                                          const std::vector<const Fact*>& facts) const;

  const Model* model_;
  std::mutex mutex_;
  std::optional<Sections> sections_;
  std::vector<Fact> variables_;
  std::unordered_map<std::string, std::shared_ptr<const Compiled>> compiled_;
};

}  // namespace symgraph

#pragma once

#include <nlohmann/json.hpp>

#include "tests/cli/workspace.hpp"
#include "tests/train/training_set.hpp"

namespace symgraph::testing::cli {

/// A workspace with `net.json`, which has BatchNorm and dropout, `train.npz` and `val.npz`.
struct TrainingWorkspace : Workspace {
  TrainingWorkspace() {
    put_graph("net.json", stateful_classifier());
    put("train.npz", largest_of_three(203));
    put("val.npz", largest_of_three(41, 2));
  }

  /// Shell text that waits until a checkpoint in `run` replaces the one that was there when `remember` ran.
  static constexpr const char* remember = "before=$(cksum run/checkpoint.npz 2>&1); ";
  static constexpr const char* await_checkpoint =
      "for i in $(seq 6000); do [ \"$(cksum run/checkpoint.npz 2>&1)\" = \"$before\" ] || break; sleep 0.01; done; ";

  /// The checkpoint's number of steps.
  int64_t steps_saved() const {
    return get("run/checkpoint.npz").at("__checkpoint__/parts/net/steps").values<int64_t>()[0];
  }
};

/// One member of each epoch in the command's JSON.
inline std::vector<double> by_epoch(const std::string& json, const std::string& member) {
  const nlohmann::json document = nlohmann::json::parse(json);
  std::vector<double> values;
  for (const nlohmann::json& epoch : document.at("epochs")) values.push_back(epoch.at(member));
  return values;
}

}  // namespace symgraph::testing::cli

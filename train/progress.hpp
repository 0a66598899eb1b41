#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "symgraph/engine/api.hpp"

namespace SYMGRAPH_API symgraph {

/// A bar on standard error that is erased when it goes out of scope. It is silent unless that is a terminal.
class ProgressBar {
 public:
  /// For `total` steps; `label` precedes the bar.
  ProgressBar(std::string label, int64_t total);
  ProgressBar(const ProgressBar&) = delete;
  ProgressBar& operator=(const ProgressBar&) = delete;
  ~ProgressBar();

  /// Counts one more step; `note`, such as the loss, follows the bar. It redraws at most ten times a second.
  void advance(std::string_view note = {});

 private:
  std::string label_;
  int64_t total_;
  int64_t done_ = 0;
  bool visible_;
  double started_;
  double next_drawing_ = 0;
};

}  // namespace SYMGRAPH_API symgraph

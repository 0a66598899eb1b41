#pragma once

#include "symgraph/ops/core/core.hpp"

namespace symgraph::core {

/// 1 where a label is not padding, which may be NaN.
Symbol is_present(const Symbol& label, double ignored);

/// Scores as (samples, classes, positions), and their labels: class numbers, or distributions.
struct Classes {
  /// `grid` is that shape. Left empty, the classes are the last axis.
  Classes(const Symbol& data, const Symbol& given, std::optional<double> ignored_label = {}, Shape grid = {});

  int64_t count() const { return scores.shape()[1]; }
  /// The shape of the class numbers.
  Shape places() const { return {scores.shape()[0], 1, scores.shape()[2]}; }
  /// The share of labels that get the highest score.
  Fraction accuracy() const;

  Symbol scores;
  Symbol label;
  bool is_distribution = false;
  /// 1 where the label is not the ignored one.
  Symbol present;
};

/// `Traits::accuracy` for classes along the last axis.
inline auto accuracy_of_last_axis(std::optional<double> ignored_label = {}) {
  return [=](const Symbol& scores, const Symbol& label) { return Classes(scores, label, ignored_label).accuracy(); };
}

inline Symbol as_count(int64_t count) { return full({}, static_cast<double>(count), DType::float64); }

}  // namespace symgraph::core

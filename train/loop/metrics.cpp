#include "symgraph/train/metrics.hpp"

#include <algorithm>
#include <cmath>

#include "symgraph/engine/system/fail.hpp"

namespace symgraph {
namespace {

/// Adds `score(row, label)` for each sample. A bad label leaves the metric as it was.
template <class Metric, class Score>
void add_samples(Metric& metric, const Tensor& predictions, const Tensor& labels, const Score& score) {
  const Shape& shape = predictions.shape();
  require(!shape.empty() && shape.sub(0, shape.rank() - 1).elements() == labels.elements(),
          "predictions of shape {} need a label for each row of classes, but the labels have the shape {}", shape,
          labels.shape());
  const auto classes = static_cast<size_t>(shape.back());
  const Tensor scores = predictions.to(cpu()).to(DType::float64);
  Metric updated = metric;
  for (size_t sample = 0; const double label : labels.to_vector<double>()) {
    const std::span<const double> row = scores.values<double>().subspan(classes * sample++, classes);
    if (metric.ignore_label && label == static_cast<double>(*metric.ignore_label)) continue;
    require(0 <= label && label < static_cast<double>(classes),
            "the label {} is not one of {} classes; if it is padding, set ignore_label", label, classes);
    updated.sum += score(row, static_cast<size_t>(label));
    ++updated.count;
  }
  metric = updated;
}

/// Adds `score(prediction - label)` for each element.
template <class Metric, class Score>
void add_elements(Metric& metric, const Tensor& predictions, const Tensor& labels, const Score& score) {
  require(predictions.elements() == labels.elements(), "predictions of shape {} cannot have labels of shape {}",
          predictions.shape(), labels.shape());
  std::optional<double> ignored = metric.ignore_label;
  if (ignored && is_floating(labels.dtype())) ignored = Tensor::full({}, *ignored, labels.dtype()).item();
  const std::vector<double> predicted = predictions.to_vector<double>();
  for (size_t i = 0; const double label : labels.to_vector<double>()) {
    const double error = predicted[i++] - label;
    if (ignored && (label == *ignored || (std::isnan(label) && std::isnan(*ignored)))) continue;
    metric.sum += score(error);
    ++metric.count;
  }
}

}  // namespace

void Accuracy::update(const Tensor& predictions, const Tensor& labels) {
  require(top_k > 0, "top_k must be at least 1, not {}", top_k);
  add_samples(*this, predictions, labels, [&](std::span<const double> row, size_t label) {
    int64_t ahead = 0;
    for (size_t i = 0; i < row.size(); ++i) {
      if (std::isnan(row[i])) return 0.0;
      if (row[i] > row[label] || (row[i] == row[label] && i < label)) ++ahead;
    }
    return ahead < top_k ? 1.0 : 0.0;
  });
}

void CrossEntropy::update(const Tensor& predictions, const Tensor& labels) {
  add_samples(*this, predictions, labels, [&](std::span<const double> row, size_t label) {
    if (!logits) return -std::log(std::max(row[label], 1e-12));
    const double highest = std::ranges::max(row);
    double total = 0;
    for (const double logit : row) total += std::exp(logit - highest);
    return std::log(total) + (highest - row[label]);
  });
}

double CrossEntropy::perplexity() const { return std::exp(value()); }

void MeanSquaredError::update(const Tensor& predictions, const Tensor& labels) {
  add_elements(*this, predictions, labels, [](double error) { return error * error; });
}

void MeanAbsoluteError::update(const Tensor& predictions, const Tensor& labels) {
  add_elements(*this, predictions, labels, [](double error) { return std::abs(error); });
}

}  // namespace symgraph

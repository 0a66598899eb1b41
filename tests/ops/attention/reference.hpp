#pragma once

#include <algorithm>
#include <optional>

#include "tests/ops/samples.hpp"

namespace testing {

/// Attention as plain loops. `edit` gives a score its mask, from its sample, head, query and key.
inline Array plain_attention(const Array& q, const Array& k, const Array& v, std::optional<double> scale,
                             const std::function<double(const Index&, double)>& edit) {
  const int64_t keys = k.shape[2];
  const int64_t width = q.shape[3];
  Array result{{q.shape[0], q.shape[1], q.shape[2], v.shape[3]}};
  for_each_index(q.shape.sub(0, 3), [&](const Index& at) {
    const int64_t first_key = (at[0] * k.shape[1] + at[1] / (q.shape[1] / k.shape[1])) * keys;
    const int64_t query = (at[0] * q.shape[1] + at[1]) * q.shape[2] + at[2];
    std::vector<double> weights;
    double greatest = -std::numeric_limits<double>::max();
    for (int64_t key = 0; key < keys; ++key) {
      double sum = 0;
      for (int64_t i = 0; i < width; ++i) sum += q.values[query * width + i] * k.values[(first_key + key) * width + i];
      weights.push_back(edit({at[0], at[1], at[2], key}, sum * scale.value_or(1 / std::sqrt(width))));
      greatest = std::max(greatest, weights.back());
    }
    double total = 0;
    for (double& weight : weights) total += weight = std::exp(weight - greatest);
    for (int64_t i = 0; i < v.shape[3]; ++i) {
      double sum = 0;
      for (int64_t key = 0; key < keys; ++key) sum += weights[key] * v.values[(first_key + key) * v.shape[3] + i];
      result.values.push_back(sum / std::max(total, 1.0));
    }
  });
  return result;
}

}  // namespace testing

#pragma once

// Plain arrays of doubles, for reference loops that share no code with the library's kernels.

#include <cmath>
#include <functional>
#include <symgraph/engine/tensor.hpp>
#include <vector>

namespace sg = symgraph;

namespace testing {

using Index = std::vector<int64_t>;

struct Array {
  sg::Shape shape;
  std::vector<double> values;

  static Array of(const sg::Tensor& tensor) { return {tensor.shape(), tensor.to_vector<double>()}; }

  /// Axes of extent 1 and missing leading axes broadcast.
  double at(const Index& index) const;
};

/// Visits every index in row-major order.
void for_each_index(const sg::Shape& shape, const std::function<void(const Index&)>& visit);
Array generate(const sg::Shape& shape, const std::function<double(const Index&)>& element);
Array map(const Array& x, const std::function<double(double)>& function);
/// With broadcasting.
Array map(const Array& a, const Array& b, const std::function<double(double, double)>& function);

/// A float64 tensor, or one of another dtype.
sg::Tensor tensor(const sg::Shape& shape, const std::vector<double>& values, sg::DType dtype = sg::DType::float64);
/// Evenly distributed, and different for each call but the same in each run of a test.
sg::Tensor random(const sg::Shape& shape, double low = -1, double high = 1, sg::DType dtype = sg::DType::float64);
void restart_random();

/// The largest of |got - want| / max(1, |want|). Infinite if the shapes differ, or one is NaN and the other is not.
double difference(const Array& got, const Array& want);
inline double difference(const sg::Tensor& got, const sg::Tensor& want) {
  return difference(Array::of(got), Array::of(want));
}

/// The norm of the difference over that of `want`.
double relative_error(const sg::Tensor& got, const sg::Tensor& want);

}  // namespace testing

#include "tests/support/array.hpp"

#include <algorithm>
#include <limits>
#include <random>

namespace testing {
namespace {

uint64_t draws = 0;

}  // namespace

double Array::at(const Index& index) const {
  int64_t offset = 0;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    offset = offset * shape[axis] + (shape[axis] == 1 ? 0 : index.at(index.size() - shape.size() + axis));
  }
  return values.at(offset);
}

void for_each_index(const sg::Shape& shape, const std::function<void(const Index&)>& visit) {
  Index index(shape.size());
  for (int64_t count = shape.elements(); count > 0; --count) {
    visit(index);
    for (size_t axis = shape.size(); axis-- > 0;) {
      if (++index[axis] < shape[axis]) break;
      index[axis] = 0;
    }
  }
}

Array generate(const sg::Shape& shape, const std::function<double(const Index&)>& element) {
  Array array{shape};
  for_each_index(shape, [&](const Index& index) { array.values.push_back(element(index)); });
  return array;
}

Array map(const Array& x, const std::function<double(double)>& function) {
  return generate(x.shape, [&](const Index& index) { return function(x.at(index)); });
}

Array map(const Array& a, const Array& b, const std::function<double(double, double)>& function) {
  sg::Shape shape = a.shape.size() > b.shape.size() ? a.shape : b.shape;
  for (const Array* operand : {&a, &b}) {
    for (int back = 1; back <= operand->shape.rank(); ++back) {
      if (operand->shape.end()[-back] != 1) shape.end()[-back] = operand->shape.end()[-back];
    }
  }
  return generate(shape, [&](const Index& index) { return function(a.at(index), b.at(index)); });
}

sg::Tensor tensor(const sg::Shape& shape, const std::vector<double>& values, sg::DType dtype) {
  return sg::Tensor::from(shape, values).to(dtype);
}

sg::Tensor random(const sg::Shape& shape, double low, double high, sg::DType dtype) {
  std::mt19937_64 generator(++draws);
  std::vector<double> values(shape.elements());
  std::ranges::generate(values, [&] { return low + (high - low) * static_cast<double>(generator() >> 11) * 0x1p-53; });
  return tensor(shape, values, dtype);
}

void restart_random() { draws = 0; }

double difference(const Array& got, const Array& want) {
  constexpr double infinity = std::numeric_limits<double>::infinity();
  if (got.shape != want.shape || got.values.size() != want.values.size()) return infinity;
  double worst = 0;
  for (size_t i = 0; i < want.values.size(); ++i) {
    const double a = got.values[i];
    const double b = want.values[i];
    if (a == b || (std::isnan(a) && std::isnan(b))) continue;
    const double error = std::abs(a - b) / std::max(1.0, std::abs(b));
    worst = std::isnan(error) ? infinity : std::max(worst, error);
  }
  return worst;
}

double relative_error(const sg::Tensor& got, const sg::Tensor& want) {
  if (got.shape() != want.shape()) return INFINITY;
  const std::vector<double> found = got.to_vector<double>();
  double error = 0;
  double size = 0;
  for (size_t i = 0; const double expected : want.to_vector<double>()) {
    error += std::pow(found[i++] - expected, 2);
    size += expected * expected;
  }
  return error == 0 ? 0 : std::sqrt(error / size);
}

}  // namespace testing

#include <cmath>

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using In = const Symbols&;
using A = const Arrays&;

/// The mean of `loss(prediction, label)` over the labels that are not -1.
Reference mean_of(double (*loss)(double, double)) {
  return [loss](A x) {
    double total = 0;
    double count = 0;
    for (size_t i = 0; i < x[0].values.size(); ++i) {
      if (x[1].values[i] == -1) continue;
      total += loss(x[0].values[i], x[1].values[i]);
      ++count;
    }
    return Array{{1}, {total / count}};
  };
}

SAMPLE_FAMILY("element losses", [](Samples& s) {
  const sg::Tensor data = tensor({2, 2}, {0.25, -1.5, 2, 0.75});
  const sg::Tensor dense = tensor({2, 2}, {0.5, 0.25, 0.75, 0.125});
  const sg::Tensor padded = tensor({2, 2}, {0, 1, -1, 0}, sg::DType::int32);
  const Reference squared = mean_of([](double x, double y) { return (x - y) * (x - y); });
  const Reference absolute = mean_of([](double x, double y) { return std::abs(x - y); });
  const Reference binary = mean_of([](double x, double y) {
    const double p = 1 / (1 + std::exp(-x));
    return -y * std::log(p) - (1 - y) * std::log(1 - p);
  });
  const Reference huber = mean_of([](double x, double y) {
    return std::abs(x - y) < 0.5 ? (x - y) * (x - y) / 2 : 0.5 * (std::abs(x - y) - 0.25);
  });
  s.check([](In x) { return sg::mean_squared_error(x[0], x[1]); }, {data, dense}, squared);
  s.check([](In x) { return sg::mean_squared_error(x[0], x[1], {.ignore_label = -1}); }, {data, padded}, squared);
  s.check([](In x) { return sg::mean_absolute_error(x[0], x[1], {.ignore_label = -1}); }, {data, padded}, absolute);
  s.check([](In x) { return sg::binary_cross_entropy(x[0], x[1]); }, {data, dense}, binary);
  s.check([](In x) { return sg::huber_loss(x[0], x[1], {.delta = 0.5, .ignore_label = -1}); }, {data, padded}, huber);
  s.exact(op("binary_cross_entropy"), {tensor({2}, {1000, -1000}), tensor({2}, {0, 0})}, {{{1}, {500}}}).values_only();
  s.exact([](In x) { return sg::mean_squared_error(x[0], x[1], {.ignore_label = NAN}); },
          {tensor({2}, {3, INFINITY}), tensor({2}, {1, NAN})}, {{{1}, {4}}})
      .gradients([](A) { return Arrays{{{2}, {4, 0}}, {{2}, {-4, 0}}}; });
});

SAMPLE_FAMILY("class losses", [](Samples& s) {
  const Build smoothed = [](In x) { return sg::cross_entropy(x[0], x[1], {.ignore_label = -1, .smoothing = 0.25}); };
  s.check(smoothed, {random({1, 3, 4}), tensor({1, 3}, {2, -1, 0}, sg::DType::int32)}, [](A x) {
     double total = 0;
     for (const int64_t row : {0, 2}) {
       double powers = 0;
       for (int64_t i = 0; i < 4; ++i) powers += std::exp(x[0].at({0, row, i}));
       for (int64_t i = 0; i < 4; ++i) {
         const double target = 0.25 / 4 + (i == std::lround(x[1].at({0, row})) ? 0.75 : 0);
         total -= target * (x[0].at({0, row, i}) - std::log(powers));
       }
     }
     return Array{{1}, {total / 2}};
   }).one_way();
  s.exact(smoothed, {random({1, 2}), tensor({1}, {-1}, sg::DType::int32)}, {{{1}, {0}}}).one_way();
  s.rejects(smoothed, {random({1, 2}), tensor({1}, {-2})}, "a label is out of range");
});

}  // namespace
}  // namespace testing

#include <algorithm>
#include <numeric>

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using sg::DType;
using In = const Symbols&;
using A = const Arrays&;

/// Whole numbers, so that there are ties.
sg::Tensor whole_numbers(const sg::Shape& shape, double bound, DType dtype) {
  return random(shape, -bound, bound).to(DType::int64).to(dtype);
}

Reference largest(int64_t k, bool sorted) {
  return [=](A x) {
    Array values{{x[0].shape[0], k}};
    Array indices = values;
    for (int64_t row = 0; row < x[0].shape[0]; ++row) {
      std::vector<int64_t> order(x[0].shape[1]);
      std::iota(order.begin(), order.end(), 0);
      std::ranges::sort(order, {}, [&](int64_t j) { return std::pair(-x[0].values[row * x[0].shape[1] + j], j); });
      order.resize(k);
      if (!sorted) std::ranges::sort(order);
      for (const int64_t j : order) values.values.push_back(x[0].at({row, j}));
      indices.values.insert(indices.values.end(), order.begin(), order.end());
    }
    return Arrays{values, indices};
  };
}

SAMPLE_FAMILY("ranking", [](Samples& s) {
  for (const sg::TopK& how : std::initializer_list<sg::TopK>{{3}, {4, false}, {0}, {6}}) {
    const Build build = [=](In x) { return sg::top_k(x[0], how); };
    s.check(build, {random({2, 6})}, largest(how.k.value, how.sorted)).one_way();
    s.check(build, {whole_numbers({3, 3001}, 900, DType::float32)}, largest(how.k.value, how.sorted)).one_way();
  }
  std::vector<double> late_nan(1000, 1);
  late_nan[900] = NAN;
  s.exact([](In x) { return sg::top_k(x[0], {.k = x[1]}); }, {tensor({1000}, late_nan), tensor({}, {2}, DType::int32)},
          {{{2}, {NAN, 1}}, {{2}, {900, 0}}})
      .one_way()
      .values_only();
  s.rejects(op("top_k", {{"k", "3"}}), {random({2})}, "k is 3, but the last axis has only 2");

  const sg::Tensor matrix = tensor({2, 3}, {4, 9, 9, 7, 1, 9}, DType::int32);
  s.exact(op("arg_max"), {matrix}, {{{}, {1}}}).one_way();
  s.exact(op("arg_max", {{"axis", "0"}}), {matrix}, {{{3}, {1, 0, 0}}}).one_way();
  s.exact(op("arg_max", {{"axis", "?"}}), {matrix, tensor({1}, {-1}, DType::int8)}, {{{2}, {1, 2}}}).one_way();
  s.rejects(op("arg_max", {{"axis", "1"}}), {random({0, 0})}, "an empty axis has no maximum");

  const sg::Tensor rows = tensor({2, 4}, {3, 1, 4, 2, -1, -2, -3, -4});
  s.exact([](In x) { return sg::nth_element(x[0], {.n = 1}); }, {rows}, {{{2}, {2, -3}}}).one_way();
  s.exact([](In x) { return sg::nth_element(x[0], {.n = 3}); }, {rows}, {{{2}, {4, -1}}}).one_way();
  s.exact([](In x) { return sg::nth_element(x[0], {.n = 2, .reverse = true}); }, {rows}, {{{2}, {2, -3}}}).one_way();
  s.exact(op("nth_element", {{"n", "0"}, {"reverse", "True"}}), {tensor({3}, {5, 1, 5})}, {{{}, {5}}})
      .one_way()
      .gradients([](A) { return Array{{3}, {0.5, 0, 0.5}}; });
  s.rejects(op("nth_element", {{"n", "4"}}), {rows}, "n is 4, but the last axis has only 4");
});

Expected distinct(A x) {
  std::vector<double> values;
  const Array index = map(x[0], [&](double value) {
    const auto place = std::ranges::find(values, value) - values.begin();
    if (place == std::ssize(values)) values.push_back(value);
    return static_cast<double>(place);
  });
  return Arrays{{{std::ssize(values)}, values}, index};
}

SAMPLE_FAMILY("selecting", [](Samples& s) {
  const Build unique = [](In x) { return sg::unique(x[0]); };
  s.check(unique, {whole_numbers({700}, 200, DType::int32)}, distinct).one_way();
  s.check(unique, {tensor({7}, {0, NAN, 2, -0.0, NAN, -1, 2})}, distinct).one_way().gradients([](A) {
    return Array{{7}, std::vector<double>(7)};
  });
  s.check(unique, {tensor({0}, {}, DType::int64)}, distinct).one_way();

  s.exact([](In x) { return sg::nonzero(x[0], 2); }, {tensor({2, 3}, {0, 5, 0, 1, 0, 1}, DType::uint8)},
          {{{3}, {0, 1, 1}}, {{3}, {1, 0, 2}}})
      .one_way();
  s.rejects([](In x) { return sg::nonzero(x[0], 1); }, {random({2, 2})}, "num_outputs must be the data's rank");

  const Build histogram = [](In x) { return sg::histogram_fixed_width(x[0], {.value_range = {-1, 3}, .nbins = 4}); };
  s.exact(histogram, {tensor({2, 3}, {-INFINITY, -0.5, 0, 2.5, 3, 1e4})}, {{{4}, {2, 1, 0, 3}}})
      .one_way()
      .values_only();
  s.exact(histogram, {tensor({0}, {}, DType::int8)}, {{{4}, {0, 0, 0, 0}}}).one_way();
  s.check(histogram, {whole_numbers({5000}, 5, DType::int32)}, [](A x) {
     Array counts{{4}, {0, 0, 0, 0}};
     for (const double value : x[0].values) ++counts.values[std::clamp(std::lround(value) + 1, 0L, 3L)];
     return counts;
   }).one_way();
  s.rejects(histogram, {tensor({1}, {NAN})}, "NaN belongs in no bin");
  s.rejects(op("histogram_fixed_width", {{"value_range", "?"}}), {random({3}), tensor({2}, {1, 1})},
            "must be finite and rise");
});

}  // namespace
}  // namespace testing

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using In = const Symbols&;
using A = const Arrays&;

/// Rows of `width` features times the transposed weight.
Array dense(A x, const sg::Shape& shape) {
  const int64_t width = x[1].shape[1];
  int64_t position = 0;
  return generate(shape, [&](const Index& i) {
    double total = x.size() > 2 ? x[2].values[i.back()] : 0;
    const int64_t row = position++ / shape.back();
    for (int64_t k = 0; k < width; ++k) total += x[0].values[row * width + k] * x[1].at({i.back(), k});
    return total;
  });
}

Array products(A x, sg::Dot flags) {
  sg::Shape shape = x[0].shape;
  shape.end()[-2] = x[0].shape.end()[flags.transpose_a ? -1 : -2];
  shape.end()[-1] = x[1].shape.end()[flags.transpose_b ? -2 : -1];
  return generate(shape, [&](const Index& i) {
    double total = 0;
    for (int64_t k = 0; k < x[0].shape.end()[flags.transpose_a ? -2 : -1]; ++k) {
      Index left = i;
      Index right = i;
      left.end()[-1] = right.end()[-2] = k;
      if (flags.transpose_a) std::swap(left.end()[-1], left.end()[-2]);
      if (flags.transpose_b) std::swap(right.end()[-1], right.end()[-2]);
      total += x[0].at(left) * x[1].at(right);
    }
    return total;
  });
}

SAMPLE_FAMILY("linear", [](Samples& s) {
  const auto layer = [](sg::FullyConnected attributes) {
    return [=](In x) { return sg::fully_connected(x, attributes); };
  };
  s.exact(layer({.num_hidden = 1}), {tensor({1, 2}, {1, 2}), tensor({1, 2}, {3, 4}), tensor({1}, {5})},
          {{{1, 1}, {16}}});
  s.check(layer({.num_hidden = 5}), {random({3, 2, 4}), random({5, 8}), random({5})},
          [](A x) { return dense(x, {3, 5}); });
  s.check(layer({.num_hidden = 5, .flatten = false}), {random({3, 2, 4}), random({5, 4}), random({5, 1})},
          [](A x) { return dense(x, {3, 2, 5}); });
  s.check(layer({.num_hidden = 4, .no_bias = true}), {random({0, 3}), random({4, 3})},
          [](A x) { return dense(x, {0, 4}); });
  s.check(layer({.num_hidden = 2}), {random({3, 0}), random({2, 0}), random({2})},
          [](A x) { return dense(x, {3, 2}); });
  s.rejects(layer({.num_hidden = 4, .no_bias = true}), {random({2, 3}), random({4, 7})}, "cannot be both 3 and 7");
  s.rejects(layer({}), {random({2, 3})}, "num_hidden must be at least 1");

  for (const sg::Dot flags : {sg::Dot{false, false}, sg::Dot{false, true}, sg::Dot{true, false}, sg::Dot{true, true}}) {
    const sg::Tensor lhs = random(flags.transpose_a ? sg::Shape{2, 3, 4, 5} : sg::Shape{2, 3, 5, 4});
    const sg::Tensor rhs = random(flags.transpose_b ? sg::Shape{2, 3, 6, 4} : sg::Shape{2, 3, 4, 6});
    const Reference expected = [=](A x) { return products(x, flags); };
    s.check([=](In x) { return sg::batch_dot(x[0], x[1], flags); }, {lhs, rhs}, expected);
    const sg::Attributes gemm{{"transpose_a", flags.transpose_a ? "1" : "0"},
                              {"transpose_b", flags.transpose_b ? "1" : "0"}};
    s.check(op("_linalg_gemm2", gemm), {lhs, rhs}, expected);
    s.check([=](In x) { return sg::dot(x[0], x[1], flags); },
            {random(lhs.shape().sub(2, 4)), random(rhs.shape().sub(2, 4))}, expected);
  }
  const Build dot = [](In x) { return sg::dot(x[0], x[1]); };
  s.exact(dot, {tensor({2}, {1, 2}), tensor({2}, {3, 4})}, {{{1}, {11}}});
  s.exact(dot, {tensor({2, 1, 2}, {1, 2, 3, 4}), tensor({2, 1, 2}, {1, 0, 1, 1})}, {{{2, 1, 1, 2}, {3, 2, 7, 4}}});
  s.exact(dot, {random({2, 0}), random({0, 1})}, {{{2, 1}, {0, 0}}});
  s.rejects(op("batch_dot"), {random({2, 3, 4}), random({3, 4, 5})}, "cannot be both");

  // Two pairs of matrices, (1, 2) by (2, 1), whose rows lie along axis 0.
  const std::vector pairs{tensor({1, 2, 2}, {1, 2, 3, 4}), tensor({2, 2, 1}, {1, 0, 1, 2}), tensor({1, 2, 1}, {1, 2})};
  s.exact([](In x) { return sg::gemm(x[0], x[1], x[2], {.alpha = 2, .beta = -1, .axis = -3}); }, pairs,
          {{{1, 2, 1}, {5, 14}}});
  s.exact([](In x) { return sg::gemm2(x[0], x[1], {.axis = 0}); }, {pairs[0], pairs[1]}, {{{1, 2, 1}, {3, 8}}});
  s.rejects(op("linalg_gemm2", {{"axis", "1"}}), {random({2, 2}), random({2, 2})}, "too small");
});

}  // namespace
}  // namespace testing

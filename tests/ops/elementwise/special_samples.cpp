#include <numbers>

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using sg::DType;
using In = const Symbols&;
using A = const Arrays&;

SAMPLE_FAMILY("logic", [](Samples& s) {
  struct Connective {
    sg::Symbol (*function)(const sg::Operand&, const sg::Operand&, sg::Name);
    const char* broadcast;
    /// For (false, false), (false, true), (true, false) and (true, true).
    std::vector<double> table;
  };
  for (const Connective& c :
       std::initializer_list<Connective>{{sg::logical_and, "broadcast_logical_and", {0, 0, 0, 1}},
                                         {sg::logical_or, "broadcast_logical_or", {0, 1, 1, 1}},
                                         {sg::logical_xor, "broadcast_logical_xor", {0, 1, 1, 0}}}) {
    s.exact([f = c.function](In x) { return f(x[0], x[1], {}); },
            {tensor({4}, {0, 0, NAN, -2}), tensor({4}, {0, 0.5, 0, NAN})}, {{{4}, c.table}})
        .values_only();
    s.exact([f = c.function](In x) { return f(x[0], 0.5, {}); }, {tensor({2}, {0, -3}, DType::int32)},
            {{{2}, {c.table[1], c.table[3]}}})
        .unlike_mxnet("it truncates the scalar to the array's integer dtype");
    s.exact(op(c.broadcast), {tensor({2, 1}, {0, 1}, DType::boolean), tensor({2}, {0, 1}, DType::boolean)},
            {{{2, 2}, c.table}})
        .one_way();
  }
  s.exact([](In x) { return sg::logical_not(x[0]); }, {tensor({3}, {0, NAN, -1})}, {{{3}, {1, 0, 0}}}).values_only();
  s.exact([](In x) { return sg::is_equal(x[0], x[1]); }, {tensor({2, 1}, {1, NAN}), tensor({2}, {NAN, 1})},
          {{{2, 2}, {0, 1, 0, 0}}})
      .one_way()
      .values_only();
});

/// For a whole `a`, Q(a, x) is the chance of fewer than `a` events where `x` are expected.
double poisson_below(double a, double x) {
  double total = 0;
  for (int k = 0; k < a; ++k) total += std::exp(k * std::log(x) - x - std::lgamma(k + 1));
  return total;
}

SAMPLE_FAMILY("special functions", [](Samples& s) {
  s.check([](In x) { return sg::atan2(x[0], x[1]); }, {random({3, 1}, -2, 2), random({4}, -2, 2)},
          [](A x) { return map(x[0], x[1], [](double a, double b) { return std::atan2(a, b); }); })
      .one_way();

  const Build lower = [](In x) { return sg::igamma(x[0], x[1]); };
  const Build upper = [](In x) { return sg::igammac(x[0], x[1]); };
  const auto gradients = [](double sign) {
    return [=](A x) {
      const auto density = [=](double a, double at) {
        return sign * std::pow(at, a - 1) * std::exp(-at) / std::tgamma(a);
      };
      return Arrays{map(x[0], [](double) { return 0; }), map(x[0], x[1], density)};
    };
  };
  s.check(upper, {tensor({5}, {1, 2, 2, 30, 30}), tensor({5}, {0.25, 0.5, 7, 25, 40})},
          [](A x) { return map(x[0], x[1], poisson_below); })
      .one_way()
      .gradients(gradients(-1));
  s.check(lower, {tensor({3}, {0.5, 0.5, 0.5}), tensor({3}, {0.125, 1, 9})},
          [](A x) { return map(x[1], [](double at) { return std::erf(std::sqrt(at)); }); })
      .one_way()
      .gradients(gradients(1));
  s.exact(lower, {tensor({6}, {0, -1, 2, 2, 2, NAN}), tensor({6}, {1, 1, -1, 0, INFINITY, 1})},
          {{{6}, {NAN, NAN, NAN, 0, 1, NAN}}})
      .one_way()
      .values_only();
  // Q(a, a) = 1/2 - (1/3 + 1/(540 a)) / sqrt(2 pi a), to this precision.
  s.exact(upper, {tensor({}, {1e6}), tensor({}, {1e6})},
          {{{}, {0.5 - (1.0 / 3 + 1 / 540e6) / std::sqrt(2e6 * std::numbers::pi)}}})
      .no_halves()
      .values_only();

  s.check([](In x) { return sg::quadratic(x[0], {.a = 2, .b = -3, .c = 0.5}); }, {random({2, 5})},
          [](A x) { return map(x[0], [](double v) { return 2 * v * v - 3 * v + 0.5; }); });
  s.check([](In x) { return sg::scale_gradient(x[0], -0.5); }, {random({2})}, [](A x) { return x[0]; })
      .gradients([](A) { return Array{{2}, {-0.5, -0.5}}; });
  s.check([](In x) { return sg::identity_like(x[0], x[1]); }, {random({2, 3}), random({2, 3})},
          [](A x) { return x[0]; });
});

}  // namespace
}  // namespace testing

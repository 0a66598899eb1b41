#include <algorithm>
#include <limits>
#include <numbers>

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using sg::DType;
using In = const Symbols&;
using A = const Arrays&;

/// A function, and where to try it.
struct Unary {
  sg::Symbol (*function)(const sg::Symbol&, sg::Name);
  double (*reference)(double);
  double low = -1.25;
  double high = 1.25;
};

double inverse_erf_by_newton(double y) {
  double x = 0;
  for (int step = 0; step < 20; ++step) x -= (std::erf(x) - y) * std::exp(x * x) / (2 * std::numbers::inv_sqrtpi);
  return x;
}

SAMPLE_FAMILY("maths functions", [](Samples& s) {
  for (const Unary& f : std::initializer_list<Unary>{
           {sg::ceil, std::ceil},
           {sg::trunc, std::trunc},
           {sg::round, std::round},
           {sg::reciprocal, [](double x) { return 1 / x; }, -2, -0.5},
           {sg::cbrt, std::cbrt, -2, -0.5},
           {sg::rcbrt, [](double x) { return 1 / std::cbrt(x); }, -2, -0.5},
           {sg::log2, std::log2, 0.5},
           {sg::log10, std::log10, 0.5},
           {sg::sin, std::sin},
           {sg::cos, std::cos},
           {sg::tan, std::tan},
           {sg::arcsin, std::asin, -0.8, 0.8},
           {sg::arccos, std::acos, -0.8, 0.8},
           {sg::arctan, std::atan},
           {sg::sinh, std::sinh},
           {sg::cosh, std::cosh},
           {sg::arcsinh, std::asinh},
           {sg::arccosh, std::acosh, 1.25, 4},
           {sg::arctanh, std::atanh, -0.8, 0.8},
           {sg::degrees, [](double x) { return x * 180 / std::numbers::pi; }},
           {sg::radians, [](double x) { return x * std::numbers::pi / 180; }, -180, 180},
           {sg::erfinv, inverse_erf_by_newton, -0.8, 0.8},
           {sg::gamma, std::tgamma, 0.5, 4},
           {sg::gammaln, [](double x) { return std::log(std::abs(std::tgamma(x))); }, -1.75, -1.25},
           {sg::log_sigmoid, [](double x) { return std::log(1 / (1 + std::exp(-x))); }, -4, 4},
           {sg::mish, [](double x) { return x * std::tanh(std::log(1 + std::exp(x))); }, -4, 4}}) {
    s.check([f](In x) { return f.function(x[0], {}); }, {random({2, 5}, f.low, f.high)},
            [f](A x) { return map(x[0], f.reference); });
  }

  const sg::Tensor halves = tensor({6}, {-2.5, -1.5, -0.25, 0.5, 1.5, 1.75});
  s.exact(op("rint"), {halves}, {{{6}, {-3, -2, 0, 0, 1, 2}}}).values_only();
  s.exact(op("round"), {halves}, {{{6}, {-3, -2, 0, 1, 2, 2}}}).values_only();
  for (const char* name : {"floor", "ceil", "trunc", "round", "rint"})
    s.exact(op(name), {tensor({2}, {-7, 0x1p24 + 2}, DType::int32)}, {{{2}, {-7, 0x1p24 + 2}}});
  const Reference ones = [](A x) { return map(x[0], [](double) { return 1; }); };
  s.exact(op("_contrib_round_ste"), {halves}, {{{6}, {-3, -2, 0, 1, 2, 2}}}).gradients(ones);
  s.exact(op("_contrib_sign_ste"), {halves}, {{{6}, {-1, -1, -1, 1, 1, 1}}}).gradients(ones);
  s.exact(op("log_sigmoid"), {tensor({2}, {-1024, 1024})}, {{{2}, {-1024, 0}}}).values_only();
  s.check([](In x) { return sg::hard_sigmoid(x[0], {.alpha = 0.5}); }, {random({3, 4}, -2, 2)},
          [](A x) { return map(x[0], [](double v) { return std::clamp(v / 2 + 0.5, 0.0, 1.0); }); });
});

SAMPLE_FAMILY("mod and hypot", [](Samples& s) {
  const sg::Tensor a = tensor({4}, {5.5, -5.5, 5.5, -5.5});
  const sg::Tensor b = tensor({4}, {2, 2, -2, -2});
  s.exact([](In x) { return sg::mod(x[0], x[1]); }, {a, b}, {{{4}, {1.5, 0.5, -0.5, -1.5}}});
  s.exact([](In x) { return sg::mod(x[0], -2); }, {a}, {{{4}, {-0.5, -1.5, -0.5, -1.5}}});
  s.exact([](In x) { return sg::mod(5.5, x[0]); }, {b}, {{{4}, {1.5, 1.5, -0.5, -0.5}}});
  s.exact(op("broadcast_mod"), {tensor({2, 1}, {-7, 6}, DType::int32), tensor({3}, {3, -3, 0}, DType::int32)},
          {{{2, 3}, {2, -1, 0, 0, 0, 0}}})
      .one_way();
  s.exact(op("_mod_scalar", {{"scalar", "0"}}), {a}, {{{4}, {0, 0, 0, 0}}}).values_only();

  const Reference length = [](A x) { return map(x[0], x[1], [](double p, double q) { return std::hypot(p, q); }); };
  const Build hypot = [](In x) { return sg::hypot(x[0], x[1]); };
  s.check(hypot, {a, b}, length);
  s.check(op("broadcast_hypot"), {random({2, 1}), b}, length).one_way();
  s.exact([](In x) { return sg::hypot(3, x[0]); }, {tensor({2}, {-4, 0})}, {{{2}, {5, 3}}});
  s.exact(hypot, {tensor({1}, {0}), tensor({1}, {0})}, {{{1}, {0}}})
      .gradients([](A x) { return x; })
      .unlike_mxnet("its gradient at the origin is NaN");
});

SAMPLE_FAMILY("mixed precision", [](Samples& s) {
  const Reference same = [](A x) { return x; };
  s.check(op("amp_cast", {{"dtype", "float64"}}), {random({3})}, same);
  s.check(op("amp_cast", {{"dtype", "float16"}}), {tensor({1}, {2049}, DType::int32)}, same);
  // 2049 is the first integer that float16 cannot hold.
  const std::vector mixed{tensor({1}, {2049}, DType::float32), tensor({2}, {1, 2}, DType::float16)};
  s.check(op("amp_multicast", {{"num_outputs", "2"}}, 2), {random({3}), random({2, 2})}, same);
  s.check(op("amp_multicast", {{"num_outputs", "2"}}, 2), mixed, same);
  s.check(op("amp_multicast", {{"num_outputs", "2"}}, 2), {mixed[1], tensor({1}, {2049}, DType::int32)}, same);
  s.exact(
       [](In x) {
         const sg::Symbol narrow = op("amp_multicast", {{"num_outputs", "2"}, {"cast_narrow", "True"}})(x);
         return sg::cast(narrow, DType::int32);
       },
       mixed, {{{1}, {2048}}})
      .one_way();
});

SAMPLE_FAMILY("products, norms and running sums", [](Samples& s) {
  const sg::Tensor data = tensor({2, 3}, {1, -2, 2, 0, 3, -4});
  s.exact([](In x) { return sg::prod(x[0], {.axis = {1}}); }, {data}, {{{2}, {-4, 0}}})
      .one_way()
      .gradients([](A) { return Array{{2, 3}, {-4, 2, -2, -12, 0, 0}}; })
      .unlike_mxnet("its gradient at a zero is NaN");
  s.exact(op("prod"), {tensor({3}, {0.5, -2, 3})}, {{{1}, {-3}}}).one_way();
  const sg::Tensor gaps = tensor({2, 2}, {2, not_a_number, 3, 4});
  s.exact(op("nansum", {{"axis", "0"}}), {gaps}, {{{2}, {5, 4}}}).one_way().gradients([](A) {
    return Array{{2, 2}, {1, 0, 1, 1}};
  });
  s.exact(op("nanprod", {{"axis", "0"}}), {gaps}, {{{2}, {6, 4}}}).one_way().gradients([](A) {
    return Array{{2, 2}, {3, 0, 2, 1}};
  });

  const Build norm = [](In x) { return sg::norm(x[0]); };
  s.exact([](In x) { return sg::norm(x[0], {.axis = {-1}, .keepdims = true}); }, {data}, {{{2, 1}, {3, 5}}}).one_way();
  s.exact([](In x) { return sg::norm(x[0], {.ord = 1}); }, {tensor({2}, {1, -2})}, {{{1}, {3}}}).one_way();
  s.exact(norm, {tensor({2}, {0, 0})}, {{{1}, {0}}})
      .one_way()
      .gradients([](A x) { return x; })
      .unlike_mxnet("its gradient at the origin is NaN");
  s.exact(norm, {tensor({2}, {0x3p100, 0x4p100}, DType::float32)}, {{{1}, {0x5p100}}}).one_way();
  s.rejects(op("norm", {{"ord", "3"}}), {data}, "ord must be at most 2");
  s.exact([](In x) { return sg::moments(x[0], {.axes = {0}}); }, {data},
          {{{3}, {0.5, 0.5, -1}}, {{3}, {0.25, 6.25, 9}}})
      .one_way();

  s.exact([](In x) { return sg::cumsum(x[0]); }, {data}, {{{6}, {1, -1, 1, 1, 4, 0}}});
  s.exact([](In x) { return sg::cumsum(x[0], {.axis = -2}); }, {tensor({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8})},
          {{{2, 2, 2}, {1, 2, 4, 6, 5, 6, 12, 14}}});
  s.exact(op("_np_cumsum", {{"dtype", "int32"}}), {tensor({2}, {200, 100}, DType::uint8)}, {{{2}, {200, 300}}});
  s.rejects(op("cumsum", {{"axis", "2"}}), {data}, "axis 2");
});

}  // namespace
}  // namespace testing

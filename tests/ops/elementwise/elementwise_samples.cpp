#include <algorithm>
#include <limits>

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using sg::DType;
using In = const Symbols&;
using A = const Arrays&;

void add_unary(Samples& s, sg::Symbol (*function)(const sg::Symbol&, sg::Name), double (*reference)(double),
               double low = -2) {
  const Build build = [=](In x) { return function(x[0], {}); };
  const Reference expected = [=](A x) { return map(x[0], reference); };
  s.check(build, {random({3, 7}, low, 2)}, expected);
  s.check(build, {random({0, 3})}, expected);
}

SAMPLE_FAMILY("unary", [](Samples& s) {
  add_unary(s, sg::negative, [](double x) { return -x; });
  add_unary(s, sg::abs, std::fabs);
  add_unary(s, sg::sign, [](double x) { return x > 0 ? 1.0 : -1.0; });
  add_unary(s, sg::floor, std::floor);
  add_unary(s, sg::square, [](double x) { return x * x; });
  add_unary(s, sg::sqrt, std::sqrt, 0.5);
  add_unary(s, sg::rsqrt, [](double x) { return 1 / std::sqrt(x); }, 0.5);
  add_unary(s, sg::exp, std::exp);
  add_unary(s, sg::expm1, std::expm1);
  add_unary(s, sg::log, std::log, 0.5);
  add_unary(s, sg::log1p, std::log1p, -0.5);
  add_unary(s, sg::erf, std::erf);
  add_unary(s, sg::relu, [](double x) { return std::max(x, 0.0); });
  add_unary(s, sg::sigmoid, [](double x) { return 1 / (1 + std::exp(-x)); });
  add_unary(s, sg::tanh, std::tanh);
  add_unary(s, sg::softsign, [](double x) { return x / (1 + std::abs(x)); });
  add_unary(s, sg::identity, [](double x) { return x; });

  const Build relu = [](In x) { return sg::relu(x[0]); };
  s.exact(relu, {tensor({3}, {-infinity, not_a_number, infinity})}, {{{3}, {0, not_a_number, infinity}}})
      .values_only()
      .unlike_mxnet("its gradient at NaN is NaN");
  s.exact(relu, {tensor({3}, {-1, 0, 1})}, {{{3}, {0, 0, 1}}}).gradients([](A) { return Array{{3}, {0, 0, 1}}; });
  s.exact(relu, {tensor({}, {-4}, DType::int8)}, {{{}, {0}}});
  s.rejects(op("exp"), {tensor({1}, {1}, DType::int32)}, "dtype conflict at \"tested\" (exp)");
});

struct Binary {
  sg::Symbol (*function)(const sg::Operand&, const sg::Operand&, sg::Name);
  const char* broadcast;
  double (*reference)(double, double);
};

SAMPLE_FAMILY("binary", [](Samples& s) {
  for (const Binary& f : std::initializer_list<Binary>{
           {sg::add, "broadcast_add", [](double a, double b) { return a + b; }},
           {sg::subtract, "broadcast_sub", [](double a, double b) { return a - b; }},
           {sg::multiply, "broadcast_mul", [](double a, double b) { return a * b; }},
           {sg::divide, "broadcast_div", [](double a, double b) { return a / b; }},
           {sg::power, "broadcast_power", std::pow},
           {sg::maximum, "broadcast_maximum", std::fmax},
           {sg::minimum, "broadcast_minimum", std::fmin},
           {sg::equal, "broadcast_equal", [](double a, double b) { return a == b ? 1.0 : 0.0; }},
           {sg::not_equal, "broadcast_not_equal", [](double a, double b) { return a != b ? 1.0 : 0.0; }},
           {sg::greater, "broadcast_greater", [](double a, double b) { return a > b ? 1.0 : 0.0; }},
           {sg::greater_equal, "broadcast_greater_equal", [](double a, double b) { return a >= b ? 1.0 : 0.0; }},
           {sg::less, "broadcast_lesser", [](double a, double b) { return a < b ? 1.0 : 0.0; }},
           {sg::less_equal, "broadcast_lesser_equal", [](double a, double b) { return a <= b ? 1.0 : 0.0; }}}) {
    const Build both = [f](In x) { return f.function(x[0], x[1], {}); };
    const Reference pairwise = [f](A x) { return map(x[0], x[1], f.reference); };
    const sg::Tensor data = random({2, 5}, 0.5, 2);
    s.check(both, {data, random({2, 5}, 0.5, 2)}, pairwise);
    s.check(both, {tensor({3}, {1, 2, 3}), tensor({3}, {3, 2, 1})}, pairwise).values_only();
    s.check(both, {tensor({3}, {4, 2, 3}, DType::int32), tensor({3}, {2, 2, 1}, DType::int32)}, pairwise);
    s.check(op(f.broadcast), {random({2, 1, 4}, 0.5, 2), random({3, 1}, 0.5, 2)}, pairwise).one_way();
    s.check([f](In x) { return f.function(x[0], 1.25, {}); }, {data},
            [f](A x) { return map(x[0], {{}, {1.25}}, f.reference); });
    s.check([f](In x) { return f.function(1.25, x[0], {}); }, {data},
            [f](A x) { return map({{}, {1.25}}, x[0], f.reference); });
  }

  const Build sum = [](In x) { return x[0] + x[1]; };
  s.exact(sum, {tensor({1}, {200}, DType::uint8), tensor({1}, {100}, DType::uint8)}, {{{1}, {44}}});
  s.exact([](In x) { return x[0] / x[1]; }, {tensor({2}, {-7, 5}, DType::int64), tensor({2}, {2, 0}, DType::int64)},
          {{{2}, {-3, 0}}});
  s.exact([](In x) { return sg::broadcast_mul(x[0], x[1]); }, {random({0, 3}), random({1, 3})}, {{{0, 3}}}).one_way();
  s.exact([](In x) { return sg::maximum(x[0], x[1]); }, {tensor({1}, {2}), tensor({1}, {2})}, {{{1}, {2}}})
      .gradients([](A) { return Arrays{{{1}, {1}}, {{1}, {0}}}; });
  s.rejects(sum, {random({2, 3}), random({1, 3})}, "use broadcast_add");
  s.rejects(sum, {random({2}), random({2}, 0, 1, DType::float32)}, "cannot be both float64 and float32");
  s.rejects(op("broadcast_add"), {random({2, 3}), random({4})}, "cannot be both 3 and 4");
});

SAMPLE_FAMILY("values", [](Samples& s) {
  const auto constant = [](double value) { return [=](A x) { return map(x[0], [=](double) { return value; }); }; };
  s.check([](In x) { return sg::zeros_like(x[0]); }, {random({2, 3})}, constant(0));
  s.check([](In x) { return sg::ones_like(x[0]); }, {random({2, 3})}, constant(1));
  s.check([](In x) { return sg::stop_gradient(x[0]); }, {random({4})}, [](A x) { return x; }).gradients(constant(0));

  const Build clip = [](In x) { return sg::clip(x[0], -0.5, 0.25); };
  s.check(clip, {random({3, 4})}, [](A x) { return map(x[0], [](double v) { return std::clamp(v, -0.5, 0.25); }); });
  s.exact(clip, {tensor({3}, {-0.5, 0.25, 1})}, {{{3}, {-0.5, 0.25, 0.25}}}).gradients([](A) {
    return Array{{3}, {1, 1, 0}};
  });

  const auto cast = [](DType dtype) { return [=](In x) { return sg::cast(x[0], dtype); }; };
  s.check(cast(DType::float64), {random({5})}, [](A x) { return x; });
  s.exact(cast(DType::int32), {tensor({3}, {-1.75, 2.5, not_a_number})}, {{{3}, {-1, 2, 0}}})
      .values_only()
      .unlike_mxnet("it casts NaN to the least integer");
  s.exact(cast(DType::boolean), {tensor({3}, {0, 0.25, -3})}, {{{3}, {0, 1, 1}}})
      .values_only()
      .unlike_mxnet("it passes a gradient through bool");
  s.exact(cast(DType::int8), {tensor({2}, {130, -1}, DType::int64)}, {{{2}, {-126, -1}}});

  const Build where = [](In x) { return sg::where(x[0], x[1], x[2]); };
  const sg::Tensor first = tensor({2, 2}, {1, 2, 3, 4});
  const sg::Tensor second = tensor({2, 2}, {5, 6, 7, 8});
  s.exact(where, {tensor({2, 2}, {1, 0, 0, 1}, DType::boolean), first, second}, {{{2, 2}, {1, 6, 7, 4}}});
  s.exact(where, {tensor({2}, {0, -2}, DType::int32), first, second}, {{{2, 2}, {5, 6, 3, 4}}});
  s.exact([](In x) { return sg::add_n(x); }, {first, second, first}, {{{2, 2}, {7, 10, 13, 16}}});
  s.exact([](In x) { return sg::assign(x[0], x[1]); }, {first, second}, {{{0}}}).training();
  s.exact(op("write_state", {{"axis", "1"}}), {first, tensor({2, 1}, {8, 9}), tensor({2}, {1, 0}, DType::int32)},
          {{{2, 2}, {1, 8, 9, 4}}})
      .one_way()
      .values_only();
  s.exact([](In x) { return sg::grad(sg::square(x[0]) * x[0], {x[0]}); }, {first}, {{{2, 2}, {3, 12, 27, 48}}});
  const auto with_own_gradient = [](In x) {
    return sg::custom_gradient(sg::stop_gradient(x[0] * x[0]), {x[0]},
                               [&](const sg::Symbol& dy) { return Symbols{dy * x[0] * 2}; });
  };
  s.exact(with_own_gradient, {first}, {{{2, 2}, {1, 4, 9, 16}}});
});

}  // namespace
}  // namespace testing

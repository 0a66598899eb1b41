#include <algorithm>

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using sg::DType;
using In = const Symbols&;
using A = const Arrays&;

SAMPLE_FAMILY("reshaping", [](Samples& s) {
  const auto add = [&](const sg::Shape& from, const Build& build, const sg::Shape& to,
                       Samples::Where where = Samples::Where::current()) -> Sample& {
    return s.check(build, {random(from)}, [=](A x) { return Array{to, x[0].values}; }, where);
  };
  const auto reshape = [](const sg::Reshape& attributes) {
    return [=](In x) { return sg::reshape(x[0], attributes); };
  };
  add({2, 3, 4}, reshape({{4, 0, 2}}), {4, 3, 2});
  add({2, 3, 4}, reshape({{0, -1}}), {2, 12});
  add({2, 3, 4}, reshape({{-1, 0}}), {8, 3});
  add({2, 3, 4}, reshape({{2, -2, 1}}), {2, 3, 4, 1});
  add({2, 3, 4}, reshape({{-3, -4, -1, 2}}), {6, 2, 2});
  add({10, 5, 4}, reshape({{-1, 0}, true}), {50, 4});
  add({2, 3, 4}, op("Reshape", {{"target_shape", "(7, 0, 2)"}, {"keep_highest", "True"}}), {2, 6, 2});
  add({2, 3, 4}, [](In x) { return sg::flatten(x[0]); }, {2, 12});
  add({0, 3, 4}, [](In x) { return sg::flatten(x[0]); }, {0, 12});
  s.rejects(reshape({{5, -1}}), {random({2, 3})}, "6 is not divisible by 5");
  s.rejects(reshape({{2, 2}}), {random({2, 3})}, "cannot be both 6 and 4");
  s.rejects(reshape({{-1, -1}}), {random({2, 3})}, "only one entry");

  s.check([](In x) { return sg::transpose(x[0], {1, -1, 0}); }, {random({5, 19, 37})},
          [](A x) { return generate({19, 37, 5}, [&](const Index& i) { return x[0].at({i[2], i[0], i[1]}); }); });
  s.exact([](In x) { return sg::transpose(x[0]); }, {tensor({2, 3}, {1, 2, 3, 4, 5, 6}, DType::uint8)},
          {{{3, 2}, {1, 4, 2, 5, 3, 6}}});
  s.rejects([](In x) { return sg::transpose(x[0], {0, 0}); }, {random({2, 3})}, "each axis once");
});

SAMPLE_FAMILY("joining", [](Samples& s) {
  const sg::Tensor square = tensor({2, 2}, {1, 2, 3, 4});
  s.exact([](In x) { return sg::concat(x); }, {square, tensor({2, 1}, {5, 6})}, {{{2, 3}, {1, 2, 5, 3, 4, 6}}});
  s.exact([](In x) { return sg::concat(x, -2); }, {random({0, 2}), square, tensor({1, 2}, {5, 6})},
          {{{3, 2}, {1, 2, 3, 4, 5, 6}}});
  s.rejects([](In x) { return sg::concat(x); }, {square, random({3, 1})}, "cannot be both 2 and 3");

  s.exact([](In x) { return sg::split(x[0], {.num_outputs = 2}); }, {square}, {{{2, 1}, {1, 3}}, {{2, 1}, {2, 4}}});
  s.exact([](In x) { return sg::split(x[0], {.num_outputs = 2, .axis = 0, .squeeze_axis = true})[1]; }, {square},
          {{{2}, {3, 4}}});
  s.exact([](In x) { return sg::split(x[0], {.num_outputs = 2, .axis = x[1]})[0]; },
          {square, tensor({}, {-2}, DType::int32)}, {{{1, 2}, {1, 2}}})
      .one_way();
  s.rejects([](In x) { return sg::split(x[0], {.num_outputs = 3}); }, {square}, "2 is not divisible by 3");
  s.rejects([](In x) { return sg::split(x[0], {.num_outputs = 2, .axis = x[1]}); }, {square, tensor({}, {0.5})},
            "axis needs an integer");
});

SAMPLE_FAMILY("reductions", [](Samples& s) {
  struct Function {
    sg::Symbol (*build)(const sg::Symbol&, const sg::Reduce&, sg::Name);
    double (*combine)(double total, double x, double count);
    double start;
  };
  for (const Function& f :
       std::initializer_list<Function>{{sg::sum, [](double t, double x, double) { return t + x; }, 0},
                                       {sg::mean, [](double t, double x, double n) { return t + x / n; }, 0},
                                       {sg::max, [](double t, double x, double) { return std::max(t, x); }, -9},
                                       {sg::min, [](double t, double x, double) { return std::min(t, x); }, 9}}) {
    const auto add = [&](const sg::Reduce& attributes, const sg::Shape& kept, const sg::Shape& output) {
      const Reference expected = [=](A x) {
        const auto count = static_cast<double>(x[0].shape.elements()) / static_cast<double>(kept.elements());
        Array result{output, std::vector<double>(kept.elements(), f.start)};
        int position = 0;
        const Array places = generate(kept, [&](const Index&) { return position++; });
        for_each_index(x[0].shape, [&](const Index& i) {
          double& total = result.values[static_cast<size_t>(places.at(i))];
          total = f.combine(total, x[0].at(i), count);
        });
        return result;
      };
      s.check([=](In x) { return f.build(x[0], attributes, {}); }, {random({3, 4, 5})}, expected).one_way();
    };
    add({}, {1, 1, 1}, {1});
    add({.axis = {-1}}, {3, 4, 1}, {3, 4});
    add({.axis = {0, 2}, .keepdims = true}, {1, 4, 1}, {1, 4, 1});
    add({.axis = {2}, .exclude = true}, {1, 1, 5}, {5});
  }
  s.exact(op("sum", {{"axis", "0"}}), {random({0, 2})}, {{{2}, {0, 0}}}).one_way();
  s.exact(op("sum"), {tensor({2}, {1LL << 40, 1}, DType::int64)}, {{{1}, {(1LL << 40) + 1}}}).one_way();
  s.exact(op("max"), {tensor({3}, {2, 1, 2})}, {{{1}, {2}}}).one_way().gradients([](A) {
    return Array{{3}, {1, 0, 1}};
  });
  s.exact(op("max"), {tensor({3}, {2, NAN, 1})}, {{{1}, {NAN}}}).one_way().values_only();
  s.rejects(op("max"), {random({0})}, "axis 0 is empty");
  s.rejects(op("sum", {{"axis", "(1, -1)"}}), {random({2, 2})}, "listed twice");
});

SAMPLE_FAMILY("argwhere", [](Samples& s) {
  const Build argwhere = [](In x) { return sg::argwhere(x[0]); };
  s.exact(argwhere, {tensor({2, 3}, {0, 0.5, 0, NAN, 0, -1})}, {{{3, 2}, {0, 1, 1, 0, 1, 2}}}).one_way().values_only();
  s.exact(argwhere, {tensor({2}, {0, 0}, DType::boolean)}, {{{0, 1}}}).one_way();
  s.rejects(argwhere, {tensor({}, {1})}, "a rank of 0 is too small");
});

}  // namespace
}  // namespace testing

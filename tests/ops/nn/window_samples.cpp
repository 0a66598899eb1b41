#include <algorithm>
#include <limits>

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using In = const Symbols&;
using A = const Arrays&;

int64_t entry(const std::vector<int64_t>& list, size_t axis, int64_t otherwise) {
  return list.empty() ? otherwise : list[axis];
}

Array convolve(A x, const sg::Convolution& c) {
  sg::Shape shape{x[0].shape[0], c.num_filter};
  for (size_t axis = 0; axis < c.kernel.size(); ++axis) {
    const int64_t span = entry(c.dilate, axis, 1) * (c.kernel[axis] - 1) + 1;
    shape.push_back((x[0].shape[axis + 2] + 2 * entry(c.pad, axis, 0) - span) / entry(c.stride, axis, 1) + 1);
  }
  return generate(shape, [&](const Index& out) {
    double total = c.no_bias ? 0 : x[2].values[out[1]];
    for_each_index(x[1].shape.sub(1, x[1].shape.rank()), [&](const Index& tap) {
      Index in{out[0], out[1] / (c.num_filter / c.num_group) * x[1].shape[1] + tap[0]};
      for (size_t axis = 0; axis < c.kernel.size(); ++axis) {
        in.push_back(out[axis + 2] * entry(c.stride, axis, 1) + tap[axis + 1] * entry(c.dilate, axis, 1) -
                     entry(c.pad, axis, 0));
        if (in.back() < 0 || in.back() >= x[0].shape[axis + 2]) return;
      }
      Index weight = tap;
      weight.insert(weight.begin(), out[1]);
      total += x[0].at(in) * x[1].at(weight);
    });
    return total;
  });
}

SAMPLE_FAMILY("convolution", [](Samples& s) {
  const auto add = [&](const sg::Shape& data, const sg::Convolution& c,
                       Samples::Where where = Samples::Where::current()) -> Sample& {
    sg::Shape weight{c.num_filter, data[1] / c.num_group};
    weight.insert(weight.end(), c.kernel.begin(), c.kernel.end());
    std::vector inputs{random(data), random(weight)};
    if (!c.no_bias) inputs.push_back(random({c.num_filter}));
    return s.check([=](In x) { return sg::convolution(x, c); }, inputs, [=](A x) { return convolve(x, c); }, where);
  };
  add({2, 3, 7}, {.kernel = {3}, .num_filter = 4, .dilate = {2}, .pad = {1}});
  add({2, 3, 6, 5}, {.kernel = {3, 2}, .num_filter = 5, .pad = {1, 0}});
  add({1, 4, 7, 8},
      {.kernel = {3, 3}, .num_filter = 6, .stride = {2, 3}, .dilate = {1, 2}, .pad = {2, 1}, .num_group = 2})
      .one_way();
  add({2, 9, 5, 5}, {.kernel = {3, 3}, .num_filter = 9, .pad = {1, 1}, .num_group = 9, .no_bias = true});
  add({2, 17, 4, 4}, {.kernel = {1, 1}, .num_filter = 3, .stride = {2, 2}, .no_bias = true}).one_way();
  add({1, 2, 2, 2}, {.kernel = {1, 1}, .num_filter = 2, .pad = {2, 1}});
  add({1, 2, 4, 3, 4}, {.kernel = {2, 3, 2}, .num_filter = 3, .pad = {0, 1, 1}});
  add({0, 2, 4, 4}, {.kernel = {3, 3}, .num_filter = 2});

  s.exact(op("Convolution", {{"kernel", "(2,)"}, {"num_filter", "1"}, {"no_bias", "1"}, {"layout", "NWC"}}),
          {tensor({1, 3, 2}, {1, 2, 3, 4, 5, 6}), tensor({1, 2, 2}, {1, 0, 0, 1})}, {{{1, 2, 1}, {5, 9}}});
  const Build three = [](In x) { return sg::convolution(x, {.kernel = {3, 3}, .num_filter = 2}); };
  s.rejects(three, {random({1, 1, 2, 8})}, "a window of 3 does not fit in an extent of 2");
  s.rejects(three, {random({1, 8, 8})}, "the rank cannot be both");
  s.rejects([](In x) { return sg::convolution(x, {.kernel = {1}, .num_filter = 2, .num_group = 2}); },
            {random({1, 3, 4})}, "3 is not divisible by 2");
});

/// Each input element adds its weights to the output.
Array deconvolve(A x, const sg::Deconvolution& d, const sg::Shape& shape) {
  const int64_t group_channels = x[0].shape[1] / d.num_group;
  return generate(shape, [&](const Index& out) {
    double total = d.no_bias ? 0 : x[2].values[out[1]];
    for_each_index(x[0].shape, [&](const Index& in) {
      if (in[0] != out[0] || in[1] / group_channels != out[1] / x[1].shape[1]) return;
      Index weight{in[1], out[1] % x[1].shape[1]};
      for (size_t axis = 0; axis < d.kernel.size(); ++axis) {
        const int64_t gap = out[axis + 2] + entry(d.pad, axis, 0) - in[axis + 2] * entry(d.stride, axis, 1);
        weight.push_back(gap / entry(d.dilate, axis, 1));
        if (gap < 0 || gap % entry(d.dilate, axis, 1) != 0 || weight.back() >= d.kernel[axis]) return;
      }
      total += x[0].at(in) * x[1].at(weight);
    });
    return total;
  });
}

SAMPLE_FAMILY("deconvolution", [](Samples& s) {
  const auto add = [&](const sg::Shape& data, const sg::Deconvolution& d, const sg::Shape& output,
                       Samples::Where where = Samples::Where::current()) -> Sample& {
    sg::Shape weight{data[1], d.num_filter / d.num_group};
    weight.insert(weight.end(), d.kernel.begin(), d.kernel.end());
    std::vector inputs{random(data), random(weight)};
    if (!d.no_bias) inputs.push_back(random({d.num_filter}));
    return s.check([=](In x) { return sg::deconvolution(x, d); }, inputs, [=](A x) { return deconvolve(x, d, output); },
                   where);
  };
  add({2, 3, 4}, {.kernel = {3}, .num_filter = 2, .dilate = {2}, .pad = {1}, .no_bias = false}, {2, 2, 6});
  add({1, 4, 3, 2}, {.kernel = {4, 2}, .num_filter = 6, .stride = {2, 3}, .pad = {1, 0}, .adj = {1, 2}, .num_group = 2},
      {1, 6, 7, 7});
  add({1, 2, 2, 1, 2}, {.kernel = {2, 2, 1}, .num_filter = 3, .stride = {2, 1, 2}}, {1, 3, 4, 2, 3});
  add({0, 2, 2, 2}, {.kernel = {2, 2}, .num_filter = 3, .target_shape = {0, 0}}, {0, 3, 3, 3});
  add({1, 2, 3, 3}, {.kernel = {3, 3}, .num_filter = 2, .stride = {2, 2}, .pad = {1, 2}, .target_shape = {6, 3}},
      {1, 2, 6, 3})
      .one_way();
  s.exact(op("Deconvolution", {{"kernel", "(2,)"}, {"num_filter", "2"}, {"layout", "NWC"}}),
          {tensor({1, 2, 1}, {1, 2}), tensor({1, 2, 2}, {1, 2, 3, 4})}, {{{1, 3, 2}, {1, 2, 5, 8, 6, 8}}});
  const auto rejects = [&](const sg::Deconvolution& d, const char* message) {
    s.rejects([=](In x) { return sg::deconvolution(x, d); }, {random({1, 1, 2})}, message);
  };
  rejects({.kernel = {2}, .num_filter = 1, .adj = {1}}, "must be less than stride");
  rejects({.kernel = {2}, .num_filter = 1, .pad = {2}}, "too small");
  rejects({.kernel = {2}, .num_filter = 1, .target_shape = {5}}, "turn an extent of 3 into the target_shape's 5");

  const auto nearest = [](sg::MultiInputMode mode) {
    return [=](In x) { return sg::upsampling(x, {.scale = 2, .multi_input_mode = mode}); };
  };
  s.check(nearest({}), {random({2, 3, 2, 3})}, [](A x) {
    return generate({2, 3, 4, 6}, [&](const Index& i) { return x[0].at({i[0], i[1], i[2] / 2, i[3] / 2}); });
  });
  const std::vector two{tensor({1, 1, 1, 2}, {1, 2}), tensor({1, 1, 2, 1}, {10, 20})};
  s.exact(nearest({}), two, {{{1, 2, 2, 4}, {1, 1, 2, 2, 1, 1, 2, 2, 10, 10, 10, 10, 20, 20, 20, 20}}}).one_way();
  s.exact(nearest(sg::MultiInputMode::sum), two, {{{1, 1, 2, 4}, {11, 11, 12, 12, 21, 21, 22, 22}}}).one_way();
  s.rejects(nearest({}), {random({1, 1, 2, 2}), random({1, 1, 3, 2})}, "4 is not divisible by 3");
  s.check(op("UpSampling", {{"scale", "3"}, {"sample_type", "bilinear"}, {"num_args", "1"}, {"num_filter", "2"}}),
          {random({1, 2, 2, 3}), random({2, 1, 5, 5})}, [](A x) {
            return deconvolve(x, {.kernel = {5, 5}, .stride = {3, 3}, .pad = {1, 1}, .num_group = 2}, {1, 2, 6, 9});
          });
});

double pool_window(const Array& x, const sg::Pooling& p, const Index& out) {
  double best = -std::numeric_limits<double>::infinity();
  double total = 0;
  int count = 0;
  for_each_index(p.kernel, [&](const Index& tap) {
    Index in{out[0], out[1]};
    bool inside = true;
    for (size_t axis = 0; axis < tap.size(); ++axis) {
      in.push_back(out[axis + 2] * entry(p.stride, axis, p.kernel[axis]) + tap[axis] - entry(p.pad, axis, 0));
      if (in.back() >= x.shape[axis + 2] + entry(p.pad, axis, 0)) return;
      inside = inside && in.back() >= 0 && in.back() < x.shape[axis + 2];
    }
    count += inside || p.count_include_pad ? 1 : 0;
    if (!inside) return;
    best = std::max(best, x.at(in));
    total += p.pool_type == sg::PoolType::lp ? x.at(in) * x.at(in) : x.at(in);
  });
  if (p.pool_type == sg::PoolType::max) return best;
  if (p.pool_type == sg::PoolType::lp) return std::sqrt(total);
  return p.pool_type == sg::PoolType::avg ? total / count : total;
}

SAMPLE_FAMILY("pooling", [](Samples& s) {
  using enum sg::PoolType;
  constexpr auto full = sg::PoolingConvention::full;
  const auto add = [&](const sg::Shape& data, const sg::Pooling& p, const sg::Shape& output,
                       Samples::Where where = Samples::Where::current()) -> Sample& {
    sg::Pooling plain = p;
    if (p.global_pool) plain.kernel = data.sub(2, data.rank());
    const Reference expected = [=](A x) {
      return generate(output, [&](const Index& i) { return pool_window(x[0], plain, i); });
    };
    return s.check([=](In x) { return sg::pooling(x[0], p); }, {random(data)}, expected, where);
  };
  for (const sg::PoolType type : {max, avg, sum, lp}) {
    add({2, 3, 5, 6}, {.kernel = {2, 2}, .pool_type = type, .p_value = 2}, {2, 3, 2, 3}).one_way();
    add({1, 9, 4, 5}, {.kernel = {3, 2}, .pool_type = type, .stride = {1, 1}, .pad = {1, 1}, .p_value = 2},
        {1, 9, 4, 6});
    add({1, 2, 6, 6},
        {.kernel = {3, 3},
         .pool_type = type,
         .stride = {2, 2},
         .pad = {1, 0},
         .pooling_convention = full,
         .p_value = 2},
        {1, 2, 4, 3})
        .one_way();
    add({2, 3, 3, 4}, {.pool_type = type, .global_pool = true, .p_value = 2}, {2, 3, 1, 1}).one_way();
  }
  add({2, 2, 7}, {.kernel = {3}, .pool_type = avg, .stride = {2}, .pad = {1}, .count_include_pad = false}, {2, 2, 4})
      .one_way();
  add({1, 2, 6}, {.kernel = {3}, .pool_type = avg, .stride = {2}, .pooling_convention = full}, {1, 2, 3}).one_way();
  add({1, 2, 7}, {.kernel = {3}, .stride = {2}, .pooling_convention = sg::PoolingConvention::same}, {1, 2, 4})
      .one_way();
  add({1, 2, 4, 4, 3}, {.kernel = {2, 2, 3}}, {1, 2, 2, 2, 1}).one_way();
  add({0, 2, 4, 4}, {.kernel = {2, 2}}, {0, 2, 2, 2}).one_way();

  s.exact(op("Pooling", {{"kernel", "(3,)"}, {"stride", "(2,)"}, {"pad", "(0, 0, 0)"}, {"pooling_convention", "same"}}),
          {tensor({1, 1, 5}, {1, 2, 3, 5, 4})}, {{{1, 1, 3}, {3, 5, 4}}})
      .one_way();

  // JSON's default stride is 1, and the first of equal maxima gets the gradient.
  s.exact(op("Pooling", {{"kernel", "(2,)"}}), {tensor({1, 1, 4}, {3, 3, 1, 1})}, {{{1, 1, 3}, {3, 3, 1}}})
      .gradients([](A) { return Array{{1, 1, 4}, {1, 1, 1, 0}}; });
  s.exact(op("Pooling", {{"kernel", "(1,)"}, {"stride", "(3,)"}, {"pooling_convention", "full"}}),
          {tensor({1, 1, 2}, {-5, 7}, sg::DType::int8)}, {{{1, 1, 2}, {-5, -128}}})
      .one_way();
  s.rejects(op("Pooling", {{"kernel", "(2, 2)"}, {"stride", "(1,)"}}), {random({1, 1, 4, 4})},
            "must be as long as kernel");
});

}  // namespace
}  // namespace testing

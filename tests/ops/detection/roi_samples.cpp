#include "tests/ops/detection/box_reference.hpp"

namespace testing {
namespace {

using sg::DType;
using In = const Symbols&;
using A = const Arrays&;

/// The elements of the data that one output element is a weighted sum of.
using Terms = std::vector<std::pair<Index, double>>;
using FindTerms = std::function<Terms(A inputs, const Index& output)>;

/// The pixels of one axis, with their weights in the mean of a bin.
std::vector<std::pair<int64_t, double>> bin_weights(double start, double extent, int64_t ratio, int64_t pixels) {
  const auto last = static_cast<double>(pixels - 1);
  const double count = ratio > 0 ? static_cast<double>(ratio) : std::ceil(extent);
  std::vector<std::pair<int64_t, double>> weights;
  for (int sample = 0; sample < count; ++sample) {
    const double at = start + (sample + 0.5) * extent / count;
    for (int64_t pixel = 0; pixel < pixels && at >= -1 && at <= last + 1; ++pixel) {
      const double distance = std::abs(std::clamp(at, 0.0, last) - static_cast<double>(pixel));
      if (distance < 1) weights.emplace_back(pixel, (1 - distance) / count);
    }
  }
  return weights;
}

FindTerms aligned_terms(const sg::RoiAlign& how) {
  return [=](A x, const Index& i) {
    const auto weights = [&](int axis) {
      const double start = x[1].at({i[0], 2 - axis}) * how.spatial_scale;
      const double length = x[1].at({i[0], 4 - axis}) * how.spatial_scale - start;
      const double bin = (how.aligned ? length : std::max(length, 1.0)) / static_cast<double>(how.pooled_size[axis]);
      return bin_weights(start - (how.aligned ? 0.5 : 0) + static_cast<double>(i[2 + axis]) * bin, bin,
                         how.sample_ratio, x[0].shape[2 + axis]);
    };
    const auto image = static_cast<int64_t>(x[1].at({i[0], 0}));
    const int64_t channel =
        how.position_sensitive ? (i[1] * how.pooled_size[0] + i[2]) * how.pooled_size[1] + i[3] : i[1];
    Terms terms;
    if (image < 0) return terms;
    for (const auto& [row, row_weight] : weights(0)) {
      for (const auto& [column, weight] : weights(1))
        terms.push_back({{image, channel, row, column}, row_weight * weight});
    }
    return terms;
  };
}

/// For 2 by 4 bins at half scale.
Terms pooled_terms(A x, const Index& i) {
  const auto covers = [&](int axis, int64_t pixel) {
    const int64_t bins = axis == 0 ? 2 : 4;
    const int64_t start = std::lround(x[1].at({i[0], 2 - axis}) / 2);
    const int64_t length = std::max<int64_t>(std::lround(x[1].at({i[0], 4 - axis}) / 2) - start + 1, 1);
    return (pixel - start + 1) * bins > i[2 + axis] * length && (pixel - start) * bins < (i[2 + axis] + 1) * length;
  };
  Terms best;
  for_each_index(x[0].shape, [&](const Index& at) {
    if (static_cast<double>(at[0]) != x[1].at({i[0], 0}) || at[1] != i[1] || !covers(0, at[2]) || !covers(1, at[3]))
      return;
    if (best.empty() || x[0].at(at) > x[0].at(best[0].first)) best = {{at, 1}};
  });
  return best;
}

/// Checks the values and the gradient that the terms give, and then two derivatives with the regions held still.
void add_regions(Samples& s, const Build& build, const std::vector<sg::Tensor>& inputs, const sg::Shape& shape,
                 const FindTerms& terms, const char* in_mxnet = "", Samples::Where where = Samples::Where::current()) {
  const Reference values = [=](A x) {
    return generate(shape, [&](const Index& i) {
      double sum = 0;
      for (const auto& [at, weight] : terms(x, i)) sum += weight * x[0].at(at);
      return sum;
    });
  };
  s.check(build, inputs, values, where).one_way().unlike_mxnet(in_mxnet).gradients([=](A x) {
    Expected gradients = zero_gradients(x);
    const sg::Shape& data = x[0].shape;
    for_each_index(shape, [&](const Index& i) {
      for (const auto& [at, weight] : terms(x, i))
        gradients[0].values[((at[0] * data[1] + at[1]) * data[2] + at[2]) * data[3] + at[3]] += weight;
    });
    return gradients;
  });
  s.check([=](In x) { return build({sg::cast(x[0], DType::float64), sg::cast(x[1], DType::float64)}); },
          {inputs[0], inputs[1].to(DType::float32)}, values, where)
      .one_way()
      .no_halves()
      .unlike_mxnet(in_mxnet);
}

/// Inside, across the edges, tiny, much larger than the image, and outside it.
sg::Tensor regions() {
  return tensor({5, 5}, {1,    1.25, 2.5, 9.75, 7.25, 0,   -5.5, -3.25, 15.5, 4.75, 1,  4.25, 4.5,
                         4.75, 5.25, 1,   -61,  -45,  110, 93,   0,     40,   40,   50, 50});
}

/// Inverted, and of no image.
sg::Tensor odd_regions() { return tensor({2, 5}, {0, 8.5, 7.25, 3.5, 1.75, -1, 0, 0, 8, 8}); }

SAMPLE_FAMILY("roi_align", [](Samples& s) {
  const auto build = [](const sg::RoiAlign& how) -> Build {
    return [=](In x) { return sg::roi_align(x[0], x[1], how); };
  };
  for (const sg::RoiAlign& how :
       {sg::RoiAlign{{2, 3}, 0.5}, {{2, 3}, 0.5, 2, false, true}, {{2, 3}, 0.5, 0, true, true}}) {
    const int64_t channels = how.position_sensitive ? 2 : 12;
    add_regions(s, build(how), {random({2, 12, 5, 6}), regions()}, {5, channels, 2, 3}, aligned_terms(how));
    add_regions(s, build(how), {random({2, 12, 5, 6}), odd_regions()}, {2, channels, 2, 3}, aligned_terms(how),
                "it leaves a region of no image unwritten, and zeroes an element of another");
  }
  const sg::RoiAlign one_bin{{1, 1}, 0.5, 2};
  add_regions(s, build(one_bin), {random({2, 75, 3, 4}), regions()}, {5, 75, 1, 1}, aligned_terms(one_bin));
  add_regions(s, build(one_bin), {random({2, 3, 3, 4}), random({0, 5})}, {0, 3, 1, 1}, aligned_terms(one_bin));

  const sg::Tensor data = random({1, 1, 3, 3});
  s.exact(build({{1, 1}}), {data, tensor({2, 5}, {0, NAN, 0, 1, 1, 0, 0, 0, INFINITY, 1})}, {{{2, 1, 1, 1}, {0, 0}}})
      .one_way()
      .gradients(zero_gradients);
  s.rejects(build(one_bin), {data, tensor({1, 5}, {1, 0, 0, 1, 1})}, "the image of a region is out of range");
  s.rejects(build({{2, 2}, 1, 2, true}), {random({1, 6, 3, 3}), regions()}, "not divisible");
  s.rejects(build({{2}}), {data, regions()}, "pooled_size must have 2 entries");
});

SAMPLE_FAMILY("roi_pooling", [](Samples& s) {
  const Build build = [](In x) { return sg::roi_pooling(x[0], x[1], {{2, 4}, 0.5}); };
  add_regions(s, build, {random({2, 9, 5, 6}), regions()}, {5, 9, 2, 4}, pooled_terms);
  add_regions(s, build, {random({2, 9, 5, 6}), odd_regions()}, {2, 9, 2, 4}, pooled_terms);
  // Among equal pixels the first gets the gradient, and the second image is not there.
  s.exact([](In x) { return sg::roi_pooling(x[0], x[1], {{1, 1}}); },
          {tensor({1, 1, 2, 2}, {-3, -2, -2, -2}), tensor({3, 5}, {0, 0, 0, 1, 1, 1, 0, 0, 1, 1, 0, NAN, 0, 1, 1})},
          {{{3, 1, 1, 1}, {-2, 0, 0}}})
      .one_way()
      .gradients([](A) { return Array{{1, 1, 2, 2}, {0, 1, 0, 0}}; });
});

SAMPLE_FAMILY("mrcnn_mask_target", [](Samples& s) {
  const Build build = [](In x) { return sg::mrcnn_mask_target(x, {1, 2, {1, 2}, 1}); };
  const auto inputs = [](double match) {
    return std::vector{tensor({2, 1, 4}, {0, 0, 1, 1, 0, 0, 2, 0}),
                       tensor({2, 2, 2, 2}, {9, 9, 9, 9, 0, 4, 8, 12, 2, 6, 4, 8, 9, 9, 9, 9}),
                       tensor({2, 1}, {match, 0}), tensor({2, 1}, {0, 1})};
  };
  s.exact(build, inputs(1), {{{2, 1, 2, 1, 2}, {5, 7, 5, 7, 5, 7, 5, 7}}, {{2, 1, 2, 1, 2}, {1, 1, 0, 0, 0, 0, 1, 1}}})
      .one_way()
      .gradients(zero_gradients);
  s.rejects(build, inputs(2), "a match is out of range");
});

}  // namespace
}  // namespace testing

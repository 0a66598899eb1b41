#include <algorithm>
#include <numbers>

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using In = const Symbols&;
using A = const Arrays&;
using I = const Index&;

double real(int64_t number) { return static_cast<double>(number); }

/// Every pixel of a plane, weighted by a tent around the point.
double interpolate(const Array& x, int64_t sample, int64_t channel, double row, double column) {
  double total = 0;
  for_each_index(x.shape.sub(2, 4), [&](I pixel) {
    total += x.at({sample, channel, pixel[0], pixel[1]}) * std::max(0.0, 1 - std::abs(row - real(pixel[0]))) *
             std::max(0.0, 1 - std::abs(column - real(pixel[1])));
  });
  return total;
}

Array resized(const Array& x, const sg::Shape& plane, bool align_corners) {
  return generate({x.shape[0], x.shape[1], plane[0], plane[1]}, [&](I i) {
    const auto source = [&](size_t axis) {
      const double from = real(x.shape[axis]);
      const double to = real(plane[axis - 2]);
      if (to == 1) return 0.0;
      return align_corners ? real(i[axis]) * (from - 1) / (to - 1)
                           : std::clamp((real(i[axis]) + 0.5) * from / to - 0.5, 0.0, from - 1);
    };
    return interpolate(x, i[0], i[1], source(2), source(3));
  });
}

Array adaptively_pooled(const Array& x, const sg::Shape& plane) {
  return generate({x.shape[0], x.shape[1], plane[0], plane[1]}, [&](I i) {
    double total = 0;
    int count = 0;
    for_each_index(x.shape.sub(2, 4), [&](I pixel) {
      for (const size_t side : {0, 1}) {
        const int64_t from = x.shape[side + 2];
        if ((pixel[side] + 1) * plane[side] <= i[side + 2] * from) return;
        if (pixel[side] * plane[side] >= (i[side + 2] + 1) * from) return;
      }
      total += x.at({i[0], i[1], pixel[0], pixel[1]});
      ++count;
    });
    return total / count;
  });
}

SAMPLE_FAMILY("planes", [](Samples& s) {
  using enum sg::ResizeMode;
  const auto resize = [&](const sg::BilinearResize2D& a, const sg::Shape& plane) {
    std::vector inputs{random({2, 2, 3, 10})};
    if (a.mode == like) inputs.push_back(random({1, 1, plane[0], plane[1]}));
    s.check([=](In x) { return sg::bilinear_resize_2d(x, a); }, inputs,
            [=](A x) { return resized(x[0], plane, a.align_corners); })
        .one_way();
  };
  resize({5, 4}, {5, 4});
  resize({.height = 1, .width = 13, .align_corners = false}, {1, 13});
  resize({.scale_height = 1.5, .scale_width = 0.7}, {4, 7});
  resize({.scale_height = 2, .scale_width = 0.5, .mode = odd_scale}, {5, 5});
  resize({.mode = like}, {2, 3});
  resize({.mode = to_even_down}, {2, 10});
  resize({.mode = to_even_up}, {4, 10});
  resize({.mode = to_odd_down}, {3, 9});
  resize({.mode = to_odd_up}, {3, 11});
  s.rejects(op("_contrib_BilinearResize2D", {{"scale_height", "2"}}), {random({1, 1, 2, 2})}, "needs both");

  const auto pool = [&](const sg::Shape& size, const sg::Shape& plane) {
    s.check([=](In x) { return sg::adaptive_avg_pooling_2d(x[0], size); }, {random({2, 9, 4, 6})},
            [=](A x) { return adaptively_pooled(x[0], plane); })
        .one_way();
  };
  pool({}, {1, 1});
  pool({2}, {2, 2});
  pool({3, 4}, {3, 4});
  pool({7, 5}, {7, 5});

  const sg::Tensor square = tensor({1, 1, 3, 3}, {1, 2, 3, 4, 5, 6, 7, 8, 9});
  s.exact(op("Crop", {{"h_w", "(1, 2)"}, {"offset", "(2, 1)"}}), {square}, {{{1, 1, 1, 2}, {8, 9}}}).one_way();
  s.exact(op("Crop", {{"center_crop", "True"}}), {square, random({1, 2, 1, 2})}, {{{1, 1, 1, 2}, {4, 5}}}).one_way();
  s.rejects(op("Crop", {{"h_w", "(2, 2)"}, {"offset", "(0, 2)"}}), {square}, "a size of 2 at offset 2 does not fit");
  s.rejects(op("Crop"), {square}, "h_w must be a height and a width");

  const auto pad = [&](sg::PadMode mode, const std::vector<double>& values) {
    s.exact([=](In x) { return sg::pad(x[0], {{0, 0, 1, 0, 0, 2}, mode, 0.5}); },
            {tensor({1, 2, 3}, {1, 2, 3, 4, 5, 6})}, {{{1, 3, 5}, values}});
  };
  pad(sg::PadMode::constant, {0.5, 0.5, 0.5, 0.5, 0.5, 1, 2, 3, 0.5, 0.5, 4, 5, 6, 0.5, 0.5});
  pad(sg::PadMode::edge, {1, 2, 3, 3, 3, 1, 2, 3, 3, 3, 4, 5, 6, 6, 6});
  pad(sg::PadMode::reflect, {4, 5, 6, 5, 4, 1, 2, 3, 2, 1, 4, 5, 6, 5, 4});
  s.rejects(op("pad", {{"mode", "reflect"}, {"pad_width", "(2, 0)"}}), {random({2})}, "too small to mirror");
  s.rejects(op("Pad", {{"mode", "edge"}, {"pad_width", "(1, 0)"}}), {random({0})}, "has no edge to repeat");
});

Array sampled(const Array& x, const Array& grid) {
  return generate({x.shape[0], x.shape[1], grid.shape[2], grid.shape[3]}, [&](I i) {
    return interpolate(x, i[0], i[1], (grid.at({i[0], 1, i[2], i[3]}) + 1) * real(x.shape[2] - 1) / 2,
                       (grid.at({i[0], 0, i[2], i[3]}) + 1) * real(x.shape[3] - 1) / 2);
  });
}

/// 3 rows and 5 columns.
Array affine_grid(const Array& maps) {
  return generate({maps.shape[0], 2, 3, 5}, [&](I i) {
    const auto entry = [&](int64_t column) { return maps.at({i[0], 3 * i[1] + column}); };
    return entry(0) * (real(i[3]) / 2 - 1) + entry(1) * (real(i[2]) - 1) + entry(2);
  });
}

Array deformed(A x, const sg::DeformableConvolution& c, bool modulated) {
  const Array& weight = x[modulated ? 3 : 2];
  return generate({x[1].shape[0], c.num_filter, x[1].shape[2], x[1].shape[3]}, [&](I out) {
    double total = c.no_bias ? 0 : x.back().values[out[1]];
    for_each_index(weight.shape.sub(1, 4), [&](I tap) {
      const int64_t channel = out[1] / (c.num_filter / c.num_group) * weight.shape[1] + tap[0];
      const int64_t element =
          (channel / (x[0].shape[1] / c.num_deformable_group) * c.kernel[0] + tap[1]) * c.kernel[1] + tap[2];
      const auto point = [&](int side) {
        const double at = real(out[2 + side] * c.stride[side] + tap[1 + side] * c.dilate[side] - c.pad[side]) +
                          x[1].at({out[0], 2 * element + side, out[2], out[3]});
        const double extent = real(x[0].shape[2 + side]);
        if (modulated) return at;
        return at >= 0 && at < extent ? std::min(at, extent - 1) : -1;
      };
      total += interpolate(x[0], out[0], channel, point(0), point(1)) * weight.at({out[1], tap[0], tap[1], tap[2]}) *
               (modulated ? x[2].at({out[0], element, out[2], out[3]}) : 1);
    });
    return total;
  });
}

SAMPLE_FAMILY("warps", [](Samples& s) {
  const Build sampler = [](In x) { return sg::bilinear_sampler(x[0], x[1]); };
  for (const int64_t batch : {2, 0}) {
    s.check(sampler, {random({batch, 9, 3, 4}), random({batch, 2, 2, 5}, -1.8, 1.8)}, [](A x) {
       return sampled(x[0], x[1]);
     }).one_way();
  }
  s.exact(sampler, {tensor({1, 1, 1, 2}, {3, 5}), tensor({1, 2, 1, 4}, {NAN, -INFINITY, 1e30, 0, 0, 0, 0, 0})},
          {{{1, 1, 1, 4}, {0, 0, 0, 4}}})
      .one_way()
      .values_only()
      .unlike_mxnet("it gives NaN at a place that is not finite");

  s.check([](In x) { return sg::grid_generator(x[0], {.target_shape = {3, 5}}); }, {random({2, 6})},
          [](A x) { return affine_grid(x[0]); });
  s.exact([](In x) { return sg::grid_generator(x[0], {.target_shape = {1, 1}}); }, {tensor({1, 6}, {1, 2, 3, 4, 5, 6})},
          {{{1, 2, 1, 1}, {3, 6}}})
      .unlike_mxnet("it gives NaN for an extent of 1");
  s.check([](In x) { return sg::grid_generator(x[0], {sg::TransformType::warp}); }, {random({2, 2, 3, 5})},
          [](A x) {
            return generate(x[0].shape, [&](I i) {
              return i[1] == 0 ? (x[0].at(i) + real(i[3])) / 2 - 1 : x[0].at(i) + real(i[2]) - 1;
            });
          });
  s.rejects(op("GridGenerator", {{"transform_type", "affine"}}), {random({1, 6})}, "must be a height and a width");
  s.check([](In x) { return sg::spatial_transformer(x[0], x[1], {3, 5}); }, {random({2, 2, 4, 3}), random({2, 6})},
          [](A x) { return sampled(x[0], affine_grid(x[1])); })
      .one_way();

  const sg::DeformableConvolution plain{{2, 3}, 3, {1, 1}, {1, 1}, {0, 1}};
  const sg::DeformableConvolution grouped{{2, 2}, 4, {2, 1}, {1, 2}, {1, 0}, 2, 3, true};
  s.check([=](In x) { return sg::deformable_convolution(x, plain); },
          {random({2, 2, 3, 3}), random({2, 12, 2, 3}), random({3, 2, 2, 3}), random({3})},
          [=](A x) { return deformed(x, plain, false); });
  s.check([=](In x) { return sg::deformable_convolution(x, grouped); },
          {random({2, 6, 3, 4}), random({2, 24, 2, 2}), random({4, 3, 2, 2})},
          [=](A x) { return deformed(x, grouped, false); })
      .one_way();
  s.check([=](In x) { return sg::modulated_deformable_convolution(x, grouped); },
          {random({2, 6, 3, 4}), random({2, 24, 2, 2}), random({2, 12, 2, 2}), random({4, 3, 2, 2})},
          [=](A x) { return deformed(x, grouped, true); })
      .one_way();
  // Training starts from offsets of 0, where the slope is that toward the next pixel, and the last pixel has none.
  s.exact([](In x) { return sg::deformable_convolution(x, {.kernel = {1, 1}, .num_filter = 1, .no_bias = true}); },
          {tensor({1, 1, 1, 2}, {1, 10}), tensor({1, 2, 1, 2}, {0, 0, 0, 0}), tensor({1, 1, 1, 1}, {2})},
          {{{1, 1, 1, 2}, {2, 20}}})
      .gradients([](A) { return Arrays{{{1, 1, 1, 2}, {2, 2}}, {{1, 2, 1, 2}, {0, 0, 18, 0}}}; });
});

/// A row of 3 pixels made 5 by the Lanczos window of 4 lobes.
Array lanczos_resized(const Array& row) {
  return generate({1, 5, 1}, [&](I i) {
    const double centre = (real(i[1]) + 0.5) * 3 / 5 - 0.5;
    double total = 0;
    double weights = 0;
    for (int64_t pixel = -5; pixel < 8; ++pixel) {
      const double angle = (real(pixel) - centre) * std::numbers::pi;
      if (std::abs(real(pixel) - centre) >= 4) continue;
      const double weight = angle == 0 ? 1 : 4 * std::sin(angle) * std::sin(angle / 4) / angle / angle;
      total += weight * row.values[std::clamp<int64_t>(pixel, 0, 2)];
      weights += weight;
    }
    return total / weights;
  });
}

SAMPLE_FAMILY("preprocessing", [](Samples& s) {
  constexpr sg::DType bytes = sg::DType::uint8;
  s.exact(op("_image_to_tensor"), {tensor({1, 2, 2}, {0, 51, 102, 255}, bytes)}, {{{2, 1, 2}, {0, 0.4, 0.2, 1}}});
  s.exact(op("_npx__image_to_tensor"), {tensor({2, 1, 1, 1}, {51, 255}, bytes)}, {{{2, 1, 1, 1}, {0.2, 1}}});
  s.rejects(op("_image_to_tensor"), {random({1, 1, 1, 1, 1})}, "must have 3 or 4 axes, not 5");

  const Build normalize = op("_image_normalize", {{"mean", "(1, 2)"}, {"std", "(0.5)"}});
  s.exact(normalize, {tensor({1, 2, 1, 2}, {1, 2, 3, 4})}, {{{1, 2, 1, 2}, {0, 2, 2, 4}}});
  s.exact(op("_image_normalize", {{"std", "(2, 4)"}}), {tensor({2, 1, 1}, {1, 2})}, {{{2, 1, 1}, {0.5, 0.5}}});
  s.rejects(normalize, {random({3, 1, 1})}, "cannot be both");

  const auto resize = [](const char* size, const char* interp) {
    return op("_image_resize", {{"size", size}, {"interp", interp}});
  };
  const sg::Tensor pair = tensor({1, 2, 1}, {0, 256});
  s.exact(resize("(3, 1)", "0"), {pair}, {{{1, 3, 1}, {0, 0, 256}}}).one_way();
  s.exact(resize("(4, 1)", "1"), {pair}, {{{1, 4, 1}, {0, 64, 192, 256}}}).one_way();
  s.exact(resize("(4, 1)", "2"), {pair}, {{{1, 4, 1}, {-27, 58, 198, 283}}}).one_way();
  s.exact(resize("(1, 2)", "3"), {tensor({1, 3, 1, 1}, {3, 6, 12})}, {{{1, 2, 1, 1}, {4, 10}}}).one_way();
  s.check(resize("(5, 1)", "4"), {random({1, 3, 1})}, [](A x) { return lanczos_resized(x[0]); }).one_way();
  // Bytes round to the nearest, and saturate.
  s.exact(resize("(1, 4)", "1"), {tensor({2, 1, 1}, {0, 255}, bytes)}, {{{4, 1, 1}, {0, 64, 191, 255}}}).one_way();
  s.exact(resize("(4, 1)", "2"), {tensor({1, 2, 1}, {0, 255}, bytes)}, {{{1, 4, 1}, {0, 58, 197, 255}}}).one_way();
  s.exact(op("_image_resize", {{"size", "2"}, {"keep_ratio", "True"}, {"interp", "0"}}), {pair},
          {{{2, 4, 1}, {0, 0, 256, 256, 0, 0, 256, 256}}})
      .one_way();

  const sg::Tensor image = tensor({2, 3, 1}, {1, 2, 3, 4, 5, 6});
  const Build crop = op("_image_crop", {{"x", "1"}, {"y", "1"}, {"width", "2"}, {"height", "1"}});
  s.exact(crop, {image}, {{{1, 2, 1}, {5, 6}}}).one_way();
  s.rejects(crop, {random({2, 2, 1})}, "(1, 2) pixels at (1, 1) do not fit in an image of (2, 2)");
  s.exact(op("_image_flip_left_right"), {image}, {{{2, 3, 1}, {3, 2, 1, 6, 5, 4}}})
      .unlike_mxnet("it leaves the middle column unwritten");
  s.exact(op("_image_flip_top_bottom"), {tensor({1, 2, 1, 2}, {1, 2, 3, 4})}, {{{1, 2, 1, 2}, {3, 4, 1, 2}}});
});

}  // namespace
}  // namespace testing

#include <algorithm>

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using sg::DType;
using In = const Symbols&;
using A = const Arrays&;

/// Each pixel counts by how near it is on both axes.
double interpolate(const Array& images, int64_t image, double y, double x, int64_t channel) {
  const auto nearness = [](double at, int64_t pixel) { return std::max(0.0, 1 - std::abs(at - double(pixel))); };
  double total = 0;
  for_each_index({images.shape[1], images.shape[2]}, [&](const Index& i) {
    total += nearness(y, i[0]) * nearness(x, i[1]) * images.at({image, i[0], i[1], channel});
  });
  return total;
}

double source(const sg::Resize& how, int64_t position, int64_t from, int64_t to) {
  if (how.align_corners) return to == 1 ? 0 : double(position * (from - 1)) / double(to - 1);
  const double shift = how.half_pixel_centers ? 0.5 : 0;
  return (double(position) + shift) * double(from) / double(to) - shift;
}

Reference resized(const sg::Resize& how, bool nearest) {
  return [=](A x) {
    const sg::Shape& from = x[0].shape;
    const sg::Shape to{from[0], how.size.values()[0], how.size.values()[1], from[3]};
    return generate(to, [&](const Index& i) {
      const auto at = [&](int axis) {
        const double p = source(how, i[axis], from[axis], to[axis]);
        const double rounded = std::floor(how.align_corners || how.half_pixel_centers ? p + 0.5 : p);
        return std::clamp(nearest ? rounded : p, 0.0, double(from[axis] - 1));
      };
      return interpolate(x[0], i[0], at(1), at(2), i[3]);
    });
  };
}

SAMPLE_FAMILY("resizing", [](Samples& s) {
  for (const sg::Resize& how : std::initializer_list<sg::Resize>{{.size = {7, 3}},
                                                                 {.size = {1, 9}, .align_corners = true},
                                                                 {.size = {5, 3}, .align_corners = true},
                                                                 {.size = {2, 8}, .half_pixel_centers = true}}) {
    s.check([=](In x) { return sg::resize_bilinear(x[0], how); }, {random({2, 3, 4, 5})}, resized(how, false))
        .one_way();
    s.check([=](In x) { return sg::resize_nearest_neighbor(x[0], how); }, {random({2, 3, 4, 2})}, resized(how, true))
        .one_way();
  }
  for (const int64_t channels : {3, 8}) {
    s.check(op("resize_bilinear", {{"size", "(3, 5)"}}), {random({1, 2, 3, channels})}, resized({{3, 5}}, false))
        .one_way();
  }
  s.exact([](In x) { return sg::resize_bilinear(x[0], {.size = x[1]}); },
          {tensor({1, 2, 1}, {10, 15}, DType::uint8), tensor({2}, {1, 4}, DType::int32)},
          {{{1, 4, 1}, {10, 12.5, 15, 15}}})
      .one_way();
  const Build widen = op("resize_bilinear", {{"size", "(1, 4)"}});
  s.exact(widen, {tensor({1, 2, 1}, {1, INFINITY})}, {{{1, 4, 1}, {1, INFINITY, INFINITY, INFINITY}}})
      .one_way()
      .values_only();
  s.rejects(widen, {random({1, 0, 2, 1})}, "cannot be resized");
  s.rejects(widen, {random({1, 1, 1, 2, 1})}, "3 or 4 axes");
  s.rejects(op("resize_nearest_neighbor", {{"size", "(1, 4)"}, {"align_corners", "1"}, {"half_pixel_centers", "1"}}),
            {random({1, 2, 1})}, "cannot both be set");
});

Reference cropped(const sg::CropAndResize& how) {
  return [=](A x) {
    const sg::Shape to{x[1].shape[0], how.crop_size.values()[0], how.crop_size.values()[1], x[0].shape[3]};
    return generate(to, [&](const Index& i) {
      std::vector<double> point;
      for (const int axis : {1, 2}) {
        const double along = to[axis] == 1 ? 0.5 : double(i[axis]) / double(to[axis] - 1);
        const auto last = double(x[0].shape[axis] - 1);
        const double p = std::lerp(x[1].at({i[0], axis - 1}), x[1].at({i[0], axis + 1}), along) * last;
        if (p < 0 || p > last) return how.extrapolation_value;
        point.push_back(how.method == sg::Interpolation::nearest ? std::floor(p + 0.5) : p);
      }
      return interpolate(x[0], std::lround(x[2].values[i[0]]), point[0], point[1], i[3]);
    });
  };
}

SAMPLE_FAMILY("crop_and_resize", [](Samples& s) {
  const auto crop = [](const sg::CropAndResize& how) {
    return [=](In x) { return sg::crop_and_resize(x[0], x[1], x[2], how); };
  };
  // One that ends on the edge, one that is flipped, and one that sticks out.
  const sg::Tensor boxes = tensor({3, 4}, {0.1, 0.3, 1, 1, 0.9, 0.8, 0.2, 0, -0.1, 0.4, 0.7, 1.3}, DType::float32);
  for (const sg::CropAndResize& how : std::initializer_list<sg::CropAndResize>{
           {.crop_size = {4, 3}, .extrapolation_value = 2},
           {.crop_size = {1, 5}},
           {.crop_size = {3, 2}, .method = sg::Interpolation::nearest, .extrapolation_value = -1}}) {
    s.check(crop(how), {random({3, 4, 5, 6}), boxes, tensor({3}, {2, 0, 2}, DType::int32)}, cropped(how)).one_way();
  }
  const Build pixel = crop({.crop_size = {1, 1}, .extrapolation_value = 7});
  const sg::Tensor image = tensor({1, 1, 2, 1}, {1, 2}, DType::int8);
  s.exact(pixel, {image, tensor({2, 4}, {0, 0, 1, 1, 0, NAN, 1, 1}, DType::float32), tensor({2}, {0, 0}, DType::int64)},
          {{{2, 1, 1, 1}, {1.5, 7}}})
      .one_way();
  s.rejects(pixel, {image, random({1, 4}), tensor({1}, {1}, DType::int32)}, "a box index is out of range");
});

SAMPLE_FAMILY("draw_bounding_boxes", [](Samples& s) {
  const Build draw = [](In x) { return sg::draw_bounding_boxes(x[0], x[1], x[2]); };
  const sg::Tensor blank = tensor({1, 5, 5, 1}, std::vector<double>(25, 9));
  // Inside, inverted, NaN, and sticking out far to the right and below.
  const sg::Tensor boxes =
      tensor({1, 4, 4}, {-0.125, 0, 0.75, 0.625, 1, 0, 0, 1, 0, NAN, 1, 1, 0.5, 0.25, 2, INFINITY});
  s.exact(draw, {blank, boxes, tensor({2, 2}, {1, 5, 2, 5})}, {{{1, 5, 5, 1}, {1, 1, 1, 9, 9,  //
                                                                               1, 9, 1, 9, 9,  //
                                                                               1, 2, 2, 2, 2,  //
                                                                               1, 2, 1, 9, 9,  //
                                                                               9, 2, 9, 9, 9}}})
      .one_way()
      .values_only();
  s.exact(draw, {random({1, 1, 1, 2}), tensor({1, 1, 4}, {0, 0, 1, 1}), tensor({1, 2}, {3, 4})},
          {{{1, 1, 1, 2}, {3, 4}}})
      .one_way()
      .gradients([](A) { return Array{{1, 1, 1, 2}, {0, 0}}; });
  s.rejects(draw, {random({1, 2, 2, 3}), random({1, 1, 4}), random({4, 2})}, "cannot paint 3 channels");
});

}  // namespace
}  // namespace testing

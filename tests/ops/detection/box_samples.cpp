#include "tests/ops/detection/box_reference.hpp"

namespace testing {
namespace {

using sg::BoxFormat;
using sg::DType;
using In = const Symbols&;
using A = const Arrays&;

SAMPLE_FAMILY("box geometry", [](Samples& s) {
  const Build corner_iou = [](In x) { return sg::box_iou(x[0], x[1]); };
  s.check(corner_iou, {random_boxes({2, 3, 4}), random_boxes({19, 4})}, [](A x) {
     return generate({2, 3, 19},
                     [&](const Index& i) { return iou(box_at(x[0], 12 * i[0] + 4 * i[1]), box_at(x[1], 4 * i[2])); });
   }).gradients(zero_gradients);
  s.exact(corner_iou, {tensor({3, 4}, {2, 2, 0, 0, 1, 1, 1, 1, NAN, 0, 2, 2}), tensor({1, 4}, {0, 0, 2, 2})},
          {{{3, 1}, {0, 0, 0}}})
      .values_only()
      .unlike_mxnet("it gives NaN for a box with a NaN");
  s.exact([](In x) { return sg::box_iou(x[0], x[1], BoxFormat::center); },
          {tensor({1, 4}, {1, 1, 2, 2}), tensor({1, 4}, {2, 1, 4, 2})}, {{{1, 1}, {0.5}}})
      .values_only();
  s.rejects(corner_iou, {random({4}), random({1, 4})}, "rank");

  const auto encode_inputs = [](double match) {
    return std::vector{tensor({1, 2}, {1, 0.5}),
                       tensor({1, 2}, {match, NAN}),
                       tensor({1, 2, 4}, {0, 0, 2, 4, 0, 0, 0, 0}),
                       tensor({1, 2, 4}, {9, 9, 9, 9, 1, 1, 5, 5}),
                       tensor({4}, {0.5, 0, 0, 1}),
                       tensor({4}, {2, 0.5, 1, 4})};
  };
  const Build encode = [](In x) { return sg::box_encode(x); };
  s.exact(encode, encode_inputs(1),
          {{{1, 2, 4}, {0.25, 0.5, std::log(2), -0.25, 0, 0, 0, 0}}, {{1, 2, 4}, {1, 1, 1, 1, 0, 0, 0, 0}}})
      .one_way()
      .gradients(zero_gradients);
  s.rejects(encode, encode_inputs(2), "a match is out of range");

  s.check([](In x) { return sg::box_decode(x[0], x[1], {0.5, 2, 1, 3, 0.25, BoxFormat::corner}); },
          {random({2, 5, 4}), random_boxes({1, 5, 4})},
          [](A x) {
            return generate(x[0].shape, [&](const Index& i) {
              const Box d = box_at(x[0], 20 * i[0] + 4 * i[1]);
              return moved(box_at(x[1], 4 * i[1]),
                           {d[0] / 2, 2 * d[1], std::min(d[2], 0.25), std::min(3 * d[3], 0.25)})[i[2]];
            });
          })
      .gradients(zero_gradients);
  s.exact([](In x) { return sg::box_decode(x[0], x[1]); },
          {tensor({1, 1, 4}, {1, -1, 0, 0}), tensor({1, 1, 4}, {0, 0, 2, 4})}, {{{1, 1, 4}, {1, -6, 3, -2}}})
      .values_only();
});

Arrays plain_matching(const Array& scores, const sg::BipartiteMatching& how) {
  const int64_t batch = scores.shape[0], rows = scores.shape[1], columns = scores.shape[2];
  Array of_row{{batch, rows}, std::vector<double>(batch * rows, -1)};
  Array of_column{{batch, columns}, std::vector<double>(batch * columns, -1)};
  const double sign = how.is_ascend ? -1 : 1;
  for (int64_t b = 0; b < batch; ++b) {
    const auto score = [&](int64_t cell) { return sign * scores.values[b * rows * columns + cell]; };
    int64_t made = 0;
    for (const int64_t cell : by_score(rows * columns, score)) {
      const int64_t row = cell / columns, column = cell % columns;
      if (score(cell) <= sign * how.threshold || (how.topk > 0 && made > how.topk)) break;
      if (of_row.values[b * rows + row] >= 0 || of_column.values[b * columns + column] >= 0) continue;
      of_row.values[b * rows + row] = static_cast<double>(column);
      of_column.values[b * columns + column] = static_cast<double>(row);
      ++made;
    }
  }
  return {of_row, of_column};
}

SAMPLE_FAMILY("bipartite matching", [](Samples& s) {
  for (const sg::Shape& shape : {sg::Shape{3, 6, 11}, {3, 11, 6}, {1, 9, 9}, {2, 0, 3}}) {
    // Few distinct scores, so that most choices are ties.
    const Array scores = map(Array::of(random(shape, 0, 4)), [](double x) { return std::floor(x); });
    for (const sg::BipartiteMatching how : {sg::BipartiteMatching{0}, {1, true}, {-1, false, 2}}) {
      s.check([=](In x) { return sg::bipartite_matching(x[0], how); }, {tensor(shape, scores.values)},
              [=](A x) { return plain_matching(x[0], how); })
          .gradients(zero_gradients);
    }
  }
  s.exact([](In x) { return sg::bipartite_matching(x[0], {0}); }, {tensor({2, 2}, {NAN, 1, NAN, 2})},
          {{{2}, {-1, 1}}, {{2}, {-1, 1}}})
      .values_only()
      .unlike_mxnet("NaN upsets its sort");
  s.rejects(op("_contrib_bipartite_matching"), {random({2, 2})}, "threshold is missing");
});

/// For (batch, rows, 6) in corner format, with the default columns.
Array plain_box_nms(const Array& data, const sg::BoxNms& how) {
  const int64_t rows = data.shape[1];
  Array result = map(data, [](double) { return -1; });
  for (int64_t first = 0; first < data.shape.elements(); first += 6 * rows) {
    const auto id = [&](int64_t row) { return data.values[first + 6 * row]; };
    const auto score = [&](int64_t row) { return data.values[first + 6 * row + 1]; };
    Index candidates = by_score(rows, score);
    std::erase_if(candidates, [&](int64_t row) {
      return score(row) <= how.valid_thresh || (how.id_index == 0 && id(row) == static_cast<double>(how.background_id));
    });
    if (how.topk > 0) candidates.resize(std::min(how.topk, std::ssize(candidates)));
    double* next = &result.values[first];
    for (const int64_t row : survivors_of(candidates, [&](int64_t a, int64_t b) {
           return (how.id_index < 0 || how.force_suppress || id(a) == id(b)) &&
                  iou(box_at(data, first + 6 * a + 2), box_at(data, first + 6 * b + 2)) > how.overlap_thresh;
         })) {
      next = std::copy_n(&data.values[first + 6 * row], 6, next);
    }
  }
  return result;
}

SAMPLE_FAMILY("box_nms", [](Samples& s) {
  const auto build = [](const sg::BoxNms& how) -> Build { return [=](In x) { return sg::box_nms(x[0], how); }; };
  const auto add = [&](const sg::Tensor& data, const sg::BoxNms& how,
                       Samples::Where where = Samples::Where::current()) -> Sample& {
    return s.check(build(how), {data}, [=](A x) { return plain_box_nms(x[0], how); }, where);
  };
  add(random_boxes({2, 12, 6}), {.overlap_thresh = 0.1}).no_halves();
  add(random_boxes({2, 40, 6}), {.overlap_thresh = 0.2, .valid_thresh = 0.25, .id_index = 0}).values_only();
  add(random_boxes({2, 40, 6}), {.topk = 20, .id_index = 0, .background_id = 1, .force_suppress = true}).values_only();
  add(random_boxes({2, 0, 6}), {}).values_only();
  // Enough boxes, of sizes far enough apart, for the search to use its grid and to stretch it.
  for (const double threshold : {-0.5, 0.0, 0.05, 0.3, 0.5, 0.7, 1.0}) {
    add(random_boxes({2, 1500, 6}, 0.01, 0.4), {.overlap_thresh = threshold}).values_only().no_halves();
  }

  s.exact(build({}), {tensor({5, 6}, {0, NAN,      0, 0, 2, 2, 0, 4, NAN, 0, 2, 2, 0, 3, -INFINITY,
                                      0, INFINITY, 2, 0, 2, 0, 0, 2, 2,   0, 2, 0, 0, 2, 3})},
          {{{5, 6}, {0, 4, NAN, 0,  2,  2,  0,  3,  -INFINITY, 0,  INFINITY, 2,  0,  2,  0,
                     0, 2, 2,   -1, -1, -1, -1, -1, -1,        -1, -1,       -1, -1, -1, -1}}})
      .values_only();
  // The second row is suppressed; the third starts below 0, and so stays in its format.
  const sg::Tensor centers = tensor({3, 5}, {2, 2, 2, 4, 3, 2, 2, 2, 3, 2, -5, 1, 2, 2, 4});
  s.exact(build({.coord_start = 0, .score_index = 4, .in_format = BoxFormat::center}), {centers},
          {{{3, 5}, {-5, 1, 2, 2, 4, 1, 0, 3, 4, 3, -1, -1, -1, -1, -1}}})
      .gradients([](A) { return Array{{3, 5}, {1, 1, 1, 1, 1, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1}}; });
  s.check(build({.topk = 0, .out_format = BoxFormat::center}), {random({2, 3, 6})}, [](A x) { return x[0]; });
  s.rejects(build({.score_index = 3}), {random({2, 6})}, "must all differ");
  s.rejects(build({.id_index = 6}), {random({2, 6})}, "column 6 is out of range");
});

SAMPLE_FAMILY("non_max_suppression", [](Samples& s) {
  const auto build = [](const sg::NonMaxSuppression& how) -> Build {
    return [=](In x) { return sg::non_max_suppression(x[0], x[1], how); };
  };
  // The second box is the first from its other corners, and the third overlaps it by exactly a half.
  const sg::Tensor boxes = tensor({4, 4}, {0, 0, 2, 2, 2, 2, 0, 0, 0, 0, 2, 1, 5, 5, 6, 6});
  const sg::Tensor scores = tensor({4}, {3, 4, 1, 1});
  s.exact(build({}), {boxes, scores}, {{{3}, {1, 2, 3}}}).gradients(zero_gradients);
  s.exact(build({2, 0.25}), {boxes, scores}, {{{2}, {1, 3}}}).values_only();
  s.exact(build({.score_threshold = 4}), {boxes, scores}, {{{0}}}).values_only();
  s.exact(build({0}), {boxes, scores}, {{{0}}}).values_only();
  s.exact(build({}), {random({0, 4}), random({0})}, {{{0}}}).values_only();
  const Build fed = [](In x) { return sg::non_max_suppression(x[0], x[1], {x[2], x[3]}); };
  s.exact(fed, {boxes, scores, tensor({}, {3}, DType::int32), tensor({}, {1})}, {{{3}, {1, 0, 2}}}).values_only();
  s.rejects(fed, {boxes, scores, tensor({}, {-1}), tensor({}, {1})}, "max_output_size must be at least 0");
  s.rejects(build({.threshold = 1.5}), {boxes, scores}, "iou_threshold must be at most 1");

  s.exact([](In x) { return sg::non_max_suppression_overlaps(x[0], x[1]); },
          {tensor({3, 3}, {1, 0, 1, 1, 1, 0.5, 0, 1, 1}), tensor({3}, {1, 2, 3})}, {{{2}, {2, 1}}})
      .gradients(zero_gradients);
});

SAMPLE_FAMILY("detection losses", [](Samples& s) {
  s.check([](In x) { return sg::smooth_l1(x[0], 2); }, {random({3, 7})},
          [](A x) { return map(x[0], [](double v) { return std::abs(v) < 0.25 ? 2 * v * v : std::abs(v) - 0.125; }); });
  const auto add = [&](const Build& build, double gradient, Samples::Where where = Samples::Where::current()) {
    s.check(
         build, {tensor({2, 2, 2}, {1, -1, 0, 2, 3, 0.5, 4, 5})}, [](A x) { return x[0]; }, where)
        .gradients([=](A x) { return map(x[0], [=](double) { return gradient; }); });
  };
  // Scaling the loss changes the head gradient, which must not matter.
  add([](In x) { return sg::make_loss(x[0] / 4, {.grad_scale = 2}) * 4; }, 0.5);
  add([](In x) { return sg::make_loss(x[0], {2, sg::LossNormalization::batch}); }, 0.5);
  add([](In x) { return sg::make_loss(x[0], {2, sg::LossNormalization::valid, 0.5}); }, 0.4);
  add([](In x) { return sg::make_loss(x[0], {2, sg::LossNormalization::valid, 9}); }, 2);
  add(op("make_loss"), 1);
});

}  // namespace
}  // namespace testing

#include "tests/ops/detection/box_reference.hpp"

namespace testing {
namespace {

using In = const Symbols&;
using A = const Arrays&;

/// Each anchor's object among the first `objects` labels of an image, or -1.
Index plain_assignment(int64_t anchors, int64_t objects, const std::function<double(int64_t, int64_t)>& overlap,
                       double threshold) {
  Index object_of(anchors, -1);
  for (const int64_t pair : by_score(anchors * objects, [&](int64_t i) { return overlap(i / objects, i % objects); })) {
    const int64_t anchor = pair / objects, object = pair % objects;
    if (overlap(anchor, object) > 1e-6 && object_of[anchor] < 0 && std::ranges::count(object_of, object) == 0)
      object_of[anchor] = object;
  }
  for (int64_t anchor = 0; anchor < anchors && threshold > 0; ++anchor) {
    const int64_t best = by_score(objects, [&](int64_t object) { return overlap(anchor, object); })[0];
    if (object_of[anchor] < 0 && overlap(anchor, best) > threshold) object_of[anchor] = best;
  }
  return object_of;
}

Arrays plain_targets(A x, const sg::MultiBoxTarget& how) {
  const int64_t batch = x[1].shape[0], slots = x[1].shape[1], anchors = x[0].shape[1];
  Array offsets{{batch, 4 * anchors}, std::vector<double>(batch * 4 * anchors)};
  Array mask = offsets;
  Array classes{{batch, anchors}, std::vector(batch * anchors, how.ignore_label)};
  for (int64_t b = 0; b < batch; ++b) {
    int64_t objects = 0;
    while (objects < slots && x[1].at({b, objects, 0}) != -1) ++objects;
    if (objects == 0) continue;
    const auto label = [&](int64_t object) { return box_at(x[1], 5 * (b * slots + object) + 1); };
    const auto overlap = [&](int64_t anchor, int64_t object) { return iou(box_at(x[0], 4 * anchor), label(object)); };
    const auto surprise = [&](int64_t anchor) {
      double total = 0;
      for (int64_t c = 0; c < x[2].shape[1]; ++c) total += std::exp(x[2].at({b, c, anchor}));
      return total / std::exp(x[2].at({b, 0, anchor}));
    };
    const Index object_of = plain_assignment(anchors, objects, overlap, how.overlap_threshold);
    double quota = static_cast<double>(anchors - std::ranges::count(object_of, -1)) * how.negative_mining_ratio;
    for (const int64_t anchor : by_score(anchors, surprise)) {
      const int64_t place = b * anchors + anchor;
      double most = 0;
      for (int64_t object = 0; object < objects; ++object) most = std::max(most, overlap(anchor, object));
      if (object_of[anchor] >= 0) {
        classes.values[place] = x[1].at({b, object_of[anchor], 0}) + 1;
        const Box target = offsets_of(label(object_of[anchor]), box_at(x[0], 4 * anchor));
        for (int i = 0; i < 4; ++i) offsets.values[4 * place + i] = target[i] / how.variances[i];
        std::fill_n(&mask.values[4 * place], 4, 1);
      } else if (how.negative_mining_ratio <= 0 || (most < how.negative_mining_thresh && --quota >= 0)) {
        classes.values[place] = 0;
      }
    }
  }
  return {offsets, mask, classes};
}

/// A row of class -1 is padding, which MXNet wants to be -1 throughout.
sg::Tensor padded_labels(int64_t batch, int64_t slots) {
  const Array rows = Array::of(random_boxes({batch, slots, 5}));
  const auto padded = [&](const Index& i) { return rows.at({i[0], i[1], 0}) == -1 ? -1 : rows.at(i); };
  return tensor(rows.shape, generate(rows.shape, padded).values);
}

SAMPLE_FAMILY("multibox", [](Samples& s) {
  const auto prior = [](const sg::MultiBoxPrior& how) -> Build {
    return [=](In x) { return sg::multibox_prior(x[0], how); };
  };
  s.exact(prior({.sizes = {0.5, 1}, .ratios = {1, 4}}), {random({2, 3, 1, 2})},
          {{{1, 6, 4}, {0.125, 0.25, 0.375, 0.75, 0,   0, 0.5, 1, 0,   0.375, 0.5, 0.625,
                        0.625, 0.25, 0.875, 0.75, 0.5, 0, 1,   1, 0.5, 0.375, 1,   0.625}}})
      .one_way()
      .gradients(zero_gradients);
  s.exact(prior({.sizes = {0.5}, .clip = true, .steps = {0.5, 0.25}, .offsets = {0, 1}}), {random({1, 1, 2, 1})},
          {{{1, 2, 4}, {0, 0, 0.75, 0.25, 0, 0.25, 0.75, 0.75}}})
      .one_way()
      .values_only();
  s.rejects(prior({.steps = {1}}), {random({1, 1, 2, 2})}, "steps must have 2 entries");

  for (const int64_t slots : {6, 0}) {
    for (const sg::MultiBoxTarget& how :
         {sg::MultiBoxTarget{0.3}, {0, -2, 2.5, 0.1, {1, 2, 3, 4}}, {0.25, -1, 100, 0.125}}) {
      s.check([=](In x) { return sg::multibox_target(x[0], x[1], x[2], how); },
              {random_boxes({1, 40, 4}), padded_labels(9, slots), random({9, 4, 40})},
              [=](A x) { return plain_targets(x, how); })
          .one_way()
          .gradients(zero_gradients);
    }
  }
  s.rejects(op("MultiBoxTarget"), {random({1, 2, 4}), random({1, 1, 4}), random({1, 2, 2})}, "has 4 columns");

  // Anchors 0 and 1 overlap by exactly a half, 2 is anchor 1 in another class, and 3 is unlikely.
  const std::vector inputs{
      tensor({1, 3, 4}, {1, 1, 1, 1, 0.5, 0.75, 0, 0.125, 0, 0, 0.25, 0}),
      tensor({1, 16}, {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, -2, 0, 0}),
      tensor({1, 4, 4}, {0, 0, 1, 0.5, 0, 0, 1, 1, 0, 0, 1, 1, 0.5, 0, 1.5, 0.5}),
  };
  const auto detect = [&](const sg::MultiBoxDetection& how, std::vector<double> rows,
                          Samples::Where where = Samples::Where::current()) {
    rows.resize(24, -1);
    s.exact([=](In x) { return sg::multibox_detection(x[0], x[1], x[2], how); }, inputs, {{{1, 4, 6}, rows}}, where)
        .one_way()
        .gradients(zero_gradients);
  };
  detect({.threshold = 0.25}, {0, 0.75, 0, 0, 1, 1, -1, 0.5, 0, 0, 1, 0.5, 1, 0.25, 0, 0, 1, 1});
  detect({.nms_threshold = 0.75, .force_suppress = true, .nms_topk = 3},
         {0, 0.75, 0, 0, 1, 1, 0, 0.5, 0, 0, 1, 0.5, -1, 0.25, 0, 0, 1, 1});
  detect({.nms_threshold = 0, .variances = {1, 0.25, 1, 1}},
         {0, 0.5, 0, 0, 1, 0.5, 0, 0.75, 0, 0, 1, 1, 1, 0.25, 0, 0, 1, 1, 0, 0.125, 0.5, 0, 1, 0.25});
});

/// For a stride of 4, the scales 1 and 2 and the ratios 0.5 and 2: a box and its score for each cell and anchor.
std::vector<std::pair<Box, double>> plain_candidates(A x, int64_t b, const sg::Proposal& how) {
  constexpr std::array<std::array<double, 2>, 4> sides{{{6, 3}, {12, 6}, {3, 6}, {6, 12}}};
  const double height = x[2].at({b, 0}), width = x[2].at({b, 1});
  const double least = static_cast<double>(how.rpn_min_size) * x[2].at({b, 2});
  std::vector<std::pair<Box, double>> all;
  for_each_index({x[0].shape[2], x[0].shape[3], 4}, [&](const Index& i) {
    const double row = static_cast<double>(i[0]), column = static_cast<double>(i[1]);
    Box offsets{};
    for (int k = 0; k < 4; ++k) offsets[k] = x[1].at({b, 4 * i[2] + k, i[0], i[1]});
    Box box = corners_of({4 * column + 2, 4 * row + 2, sides[i[2]][0], sides[i[2]][1]});
    if (!how.iou_loss) box = moved(box, offsets);
    for (int k = 0; k < 4; ++k) {
      const double pixel = box[k] + (how.iou_loss ? offsets[k] : 0) - (k < 2 ? 0 : 1);
      box[k] = std::clamp(pixel, 0.0, (k % 2 == 0 ? width : height) - 1);
    }
    const bool small = box[2] - box[0] + 1 < least || box[3] - box[1] + 1 < least;
    if (small) box = {box[0] - least / 2, box[1] - least / 2, box[2] + least / 2, box[3] + least / 2};
    const bool padding = row >= std::floor(height / 4) || column >= std::floor(width / 4);
    all.emplace_back(box, small || padding ? -1 : x[0].at({b, 4 + i[2], i[0], i[1]}));
  });
  return all;
}

Arrays plain_proposals(A x, const sg::Proposal& how) {
  const int64_t regions = x[0].shape[0] * how.rpn_post_nms_top_n;
  Array rows{{regions, 5}};
  Array scores{{regions, 1}};
  for (int64_t b = 0; b < x[0].shape[0]; ++b) {
    const auto all = plain_candidates(x, b, how);
    const auto edges = [&](int64_t i) {
      const Box& box = all[i].first;
      return Box{box[0], box[1], box[2] + 1, box[3] + 1};
    };
    Index ranking = by_score(std::ssize(all), [&](int64_t i) { return all[i].second; });
    if (how.rpn_pre_nms_top_n > 0) ranking.resize(how.rpn_pre_nms_top_n);
    const Index kept =
        survivors_of(ranking, [&](int64_t i, int64_t j) { return iou(edges(i), edges(j)) > how.threshold; });
    for (int64_t i = 0; i < how.rpn_post_nms_top_n; ++i) {
      const auto& [box, score] = all[kept[i % kept.size()]];
      rows.values.insert(rows.values.end(), {static_cast<double>(b), box[0], box[1], box[2], box[3]});
      scores.values.push_back(score);
    }
  }
  return {rows, scores};
}

SAMPLE_FAMILY("proposals", [](Samples& s) {
  for (const sg::Proposal& how :
       {sg::Proposal{20, 6, 0.4, 2, {1, 2}, {0.5, 2}, 4, true}, {-1, 60, 0.3, 2, {1, 2}, {0.5, 2}, 4, true, true}}) {
    s.check([=](In x) { return sg::proposal(x[0], x[1], x[2], how); },
            {random({2, 8, 3, 4}, 0, 1), random({2, 16, 3, 4}, -0.5, 0.5), tensor({2, 3}, {12, 16, 1, 9, 14, 1.75})},
            [=](A x) { return plain_proposals(x, how); })
        .gradients(zero_gradients);
  }
  const Build single = op("_contrib_Proposal", {{"scales", "(1,)"}, {"ratios", "(1,)"}, {"rpn_post_nms_top_n", "2"}});
  s.exact(single, {tensor({1, 2, 1, 1}, {0, 1}), tensor({1, 4, 1, 1}, {0.5, 0, 0, 0}), tensor({1, 3}, {16, 20, 0.5})},
          {{{2, 5}, {0, 8, 0, 19, 15, 0, 8, 0, 19, 15}}})
      .values_only();
  s.rejects(single, {random({2, 2, 1, 1}), random({2, 4, 1, 1}), random({2, 3})}, "cannot be both");
});

}  // namespace
}  // namespace testing

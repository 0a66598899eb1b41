// SSD: its anchors, its training targets and its detections.

#include <cmath>

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/detection/greedy.hpp"
#include "symgraph/ops/nn.hpp"

namespace symgraph {
namespace {

using namespace detection;
using core::as;
using core::constants;
using core::positions;
using core::reshape_to;
using core::widen;

struct Best {
  Symbol value;
  Symbol index;
};

/// The first maximum along the middle axis of (batch, choices, anchors).
Best best_choice(const Symbol& x) {
  const int64_t choices = x.shape()[1];
  const Symbol value = core::reduce(Reduction::max, x, {1});
  const Symbol places = keep_or(equal(x, value), positions({choices, 1}), static_cast<double>(choices));
  const Shape shape{x.shape()[0], x.shape()[2]};
  return {reshape_to(value, shape), reshape_to(core::reduce(Reduction::min, places, {1}), shape)};
}

/// 1 at the entries of (batch, extent) that `indices` name, and 0 elsewhere.
Symbol mark(const Symbol& indices, int64_t extent) {
  return core::scatter_add(core::full_like(indices, 1), indices, 1, extent);
}

struct MultiBoxPriorOp : MultiBoxPrior, NoGradient {
  static constexpr std::string_view
      name = "_contrib_MultiBoxPrior",
      doc =
          "Corner anchors for each cell of a feature map, whose values are not read: every size with the first "
          "ratio, then the first size with each other ratio.";

  void fields(Fields& f) {
    f("sizes", sizes, "The heights of square anchors, as fractions of the image.");
    f("ratios", ratios, "Width over height.");
    f("clip", clip, "Keep anchors within [0, 1].");
    f("steps", steps, "The distance (y, x) between cells; unless both are positive, the cells fill the image.");
    f("offsets", offsets, "Where (y, x) in its cell an anchor is centred.");
  }
  void relate(const Rule& r) const {
    require(!sizes.empty() && !ratios.empty(), "sizes and ratios must not be empty");
    require_entries("steps", steps.size(), 2);
    require_entries("offsets", offsets.size(), 2);
    const Type t = r.type(floating);
    const Dim height = r.dim("height");
    const Dim width = r.dim("width");
    r.input("data", t, {r.dim(), r.dim(), height, width});
    r.output(t, {1, r.product({height, width, std::ssize(sizes) + std::ssize(ratios) - 1}), 4});
  }
  Symbol expand(const Expansion& e) const {
    const DType dtype = compute_type(e.input().dtype());
    const Shape cells = e.input().shape().sub(2, 4);
    std::vector<double> widths;
    std::vector<double> heights;
    const auto add = [&](double size, double ratio) {
      widths.push_back(size * std::sqrt(ratio) * static_cast<double>(cells[0]) / static_cast<double>(cells[1]));
      heights.push_back(size / std::sqrt(ratio));
    };
    for (const double size : sizes) add(size, ratios[0]);
    for (size_t i = 1; i < ratios.size(); ++i) add(sizes[0], ratios[i]);

    const auto centers = [&](int axis) {
      const double step = steps[0] > 0 && steps[1] > 0 ? steps[axis] : 1 / static_cast<double>(cells[axis]);
      return core::along_axis((as(dtype, positions({cells[axis]})) + offsets[axis]) * step, axis, 3);
    };
    const Boxes anchors = to_corner({centers(1), centers(0), constants(widths, dtype), constants(heights, dtype)});
    return as_output(e, stack_columns(clip ? clip_to_unit(anchors) : anchors));
  }
};

struct MultiBoxTargetOp : MultiBoxTarget, NoGradient {
  static constexpr std::string_view
      name = "_contrib_MultiBoxTarget",
      doc =
          "Matches anchors with labelled objects, and outputs the offsets to learn, their mask, and each anchor's "
          "class plus 1, or 0 for background. A label is a class and a corner box; class -1 ends the list.";
  int64_t minimum_negative_samples = 0;

  void fields(Fields& f) {
    f("overlap_threshold", overlap_threshold, "If positive, every anchor that overlaps an object by more matches it.");
    f("ignore_label", ignore_label, "The class of anchors that are neither objects nor background.");
    f("negative_mining_ratio", negative_mining_ratio,
      "If positive, only this many anchors for each match are background: those least predicted to be.");
    f("negative_mining_thresh", negative_mining_thresh, "Those anchors overlap every object by less than this.");
    f("minimum_negative_samples", minimum_negative_samples, "Has no effect, as on MXNet's CPU.");
    f("variances", variances, "What the four offsets are divided by.");
  }

  void relate(const Rule& r) const {
    require_entries("variances", variances.size(), 4);
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim anchors = r.dim("anchors");
    const Dim label_width = r.dim();
    r.input("anchor", t, {1, anchors, 4});
    r.input("label", t, {batch, r.dim("objects"), label_width});
    r.input("cls_pred", t, {batch, r.dim("classes"), anchors});
    r.output(t, {batch, anchors * 4}, "loc_target");
    r.output(t, {batch, anchors * 4}, "loc_mask");
    r.output(t, {batch, anchors}, "cls_target");
    r.when_known({label_width}, [](const Rule&, const Shape& width) {
      require(width[0] >= 5, "a label needs a class and four coordinates, but has {} columns", width[0]);
    });
  }

  std::vector<Symbol> expand(const Expansion& e) const {
    constexpr double least_overlap = 1e-6;
    const Boxes anchors = columns(widen(e.input("anchor")));
    const Symbol labels = widen(e.input("label"));
    const int64_t slots = labels.shape()[1];
    const Symbol ends = keep_or(equal(column(labels, 0), -1), positions({slots}), static_cast<double>(slots));
    const Symbol objects = minimum(core::reduce(Reduction::min, ends, {1}), static_cast<double>(slots));
    const Symbol overlaps = keep_or(with_axis(less(positions({slots}), objects), -1),
                                    intersection_over_union(columns(with_axis(labels, 2), 1), anchors), -1);

    const Best best = best_choice(overlaps);
    Symbol object = match_greedily(core::permute(overlaps, {0, 2, 1}), least_overlap, slots).column_of_row;
    if (overlap_threshold > 0) {
      object = core::select(less(object, 0), keep_or(greater(best.value, overlap_threshold), best.index, -1), object);
    }
    const Symbol positive = as(labels.dtype(), greater_equal(object, 0));
    const Symbol negative = negative_mining_ratio > 0 ? hard_negatives(e, positive, best.value) : greater(objects, 0);

    const Symbol matched = take_rows(labels, object);
    Boxes offsets = offsets_from(to_center(anchors), to_center(columns(matched, 1)));
    for (int i = 0; i < 4; ++i) offsets[i] = core::masked(positive, offsets[i] / variances[i]);
    const Symbol unmatched = keep_or(negative, core::full({}, 0, labels.dtype()), ignore_label);
    return {as_output(e, stack_columns(offsets), 0),
            as_output(e, stack_columns(Boxes{positive, positive, positive, positive}), 1),
            as_output(e, core::select(positive, column(matched, 0) + 1, unmatched), 2)};
  }

  Symbol hard_negatives(const Expansion& e, const Symbol& positive, const Symbol& overlap) const {
    const int64_t anchors = positive.shape()[1];
    const Symbol background = column(core::move_axis(log_softmax(widen(e.input("cls_pred")), {.axis = 1}), 1, 2), 0);
    const Symbol ranking =
        rank_candidates(-background, (1 - positive) * less(overlap, negative_mining_thresh), anchors);
    const Symbol quota = as(DType::int64, core::sum_over(as(DType::float64, positive), {1}) * negative_mining_ratio);
    return mark(keep_or(less(positions({anchors}), quota), ranking, -1), anchors);
  }
};

struct MultiBoxDetectionOp : MultiBoxDetection, NoGradient {
  static constexpr std::string_view
      name = "_contrib_MultiBoxDetection",
      doc =
          "Each anchor's likeliest class, its probability and its corner box, best first. A suppressed row stays in "
          "its place with class -1, and rows of -1 follow the last.";
  int64_t background_id = 0;

  void fields(Fields& f) {
    f("clip", clip, "Keep boxes within [0, 1].");
    f("threshold", threshold, "The lowest probability that counts.");
    f("background_id", background_id, "Has no effect, as in MXNet: class 0 is always the background.");
    f("nms_threshold", nms_threshold,
      "The intersection over union from which a box is suppressed. Outside (0, 1], rows stay in the anchors' order.");
    f("force_suppress", force_suppress, "Boxes of different classes compete too.");
    f("variances", variances, "What the four offsets are multiplied by.");
    f("nms_topk", nms_topk, "If positive, only this many of the best take part in suppression, and remain.");
  }

  void relate(const Rule& r) const {
    require_entries("variances", variances.size(), 4);
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim anchors = r.dim("anchors");
    r.input("cls_prob", t, {batch, r.dim() + 1, anchors});
    r.input("loc_pred", t, {batch, anchors * 4});
    r.input("anchor", t, {1, anchors, 4});
    r.output(t, {batch, anchors, 6});
  }

  Symbol expand(const Expansion& e) const {
    const Symbol probabilities = widen(e.input("cls_prob"));
    const int64_t anchors = probabilities.shape()[2];
    const Best best = best_choice(core::slice_along(probabilities, 1, 1, probabilities.shape()[1] - 1));
    const Symbol eligible = greater_equal(best.value, threshold);
    const Boxes boxes = decode(e);

    Symbol classes = as(probabilities.dtype(), best.index);
    Symbol ranking;
    if (nms_threshold > 0 && nms_threshold <= 1) {
      const int64_t count = at_most(nms_topk, anchors);
      ranking = rank_candidates(best.value, eligible, count);
      const Symbol kept = suppress_boxes(boxes, force_suppress ? Symbol() : best.index, ranking,
                                         just_below(nms_threshold, classes.dtype()), count);
      classes = keep_or(mark(kept, anchors), classes, -1);
    } else {
      ranking = rank_candidates(eligible, eligible, anchors);
    }
    return as_output(e, ranked_rows(stack_columns({classes, best.value, boxes[0], boxes[1], boxes[2], boxes[3]}),
                                    pad_ranking(ranking, anchors)));
  }

  Boxes decode(const Expansion& e) const {
    const Shape& detections = e.output_type().shape;
    Boxes offsets = columns(reshape_to(widen(e.input("loc_pred")), {detections[0], detections[1], 4}));
    for (int i = 0; i < 4; ++i) offsets[i] = offsets[i] * variances[i];
    const Boxes boxes = to_corner(apply_offsets(to_center(columns(widen(e.input("anchor")))), offsets));
    return clip ? clip_to_unit(boxes) : boxes;
  }

  /// Exceeding this is reaching `bound`.
  static double just_below(double bound, DType dtype) {
    return dtype == DType::float64 ? std::nextafter(bound, 0.0) : std::nextafter(static_cast<float>(bound), 0.0F);
  }
};

}  // namespace

Symbol multibox_prior(const Symbol& features, const MultiBoxPrior& attributes, Name name) {
  return make(MultiBoxPriorOp{attributes}, {features}, name);
}

Symbol multibox_target(const Symbol& anchors, const Symbol& labels, const Symbol& scores,
                       const MultiBoxTarget& attributes, Name name) {
  return make(MultiBoxTargetOp{attributes}, {anchors, labels, scores}, name);
}

Symbol multibox_detection(const Symbol& probabilities, const Symbol& offsets, const Symbol& anchors,
                          const MultiBoxDetection& attributes, Name name) {
  return make(MultiBoxDetectionOp{attributes}, {probabilities, offsets, anchors}, name);
}

void add_multibox_ops(Registry& ops) {
  ops.add<MultiBoxPriorOp>({"MultiBoxPrior", "_npx_multibox_prior"});
  ops.add<MultiBoxTargetOp>({"MultiBoxTarget", "_npx_multibox_target"});
  ops.add<MultiBoxDetectionOp>({"MultiBoxDetection", "_npx_multibox_detection"});
}

}  // namespace symgraph

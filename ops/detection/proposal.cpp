// Faster R-CNN's region proposals. Its boxes count whole pixels, so one from x1 to x2 is x2 - x1 + 1 wide.

#include <algorithm>
#include <cmath>

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/detection/greedy.hpp"

namespace symgraph {
namespace {

using namespace detection;
using core::as;
using core::constants;
using core::positions;
using core::reshape_to;
using core::widen;

struct ProposalBase : Proposal, NoGradient {
  void fields(Fields& f) {
    f("rpn_pre_nms_top_n", rpn_pre_nms_top_n, "If positive, only this many of the best boxes enter suppression.");
    f("rpn_post_nms_top_n", rpn_post_nms_top_n, "The regions of each image.").between(0, most_entries);
    f("threshold", threshold, "The intersection over union above which a box is dropped.");
    f("rpn_min_size", rpn_min_size, "A box with a shorter side, before scaling, grows by this much and scores -1.");
    f("scales", scales, "The sizes of the anchors, in strides.");
    f("ratios", ratios, "Their heights over their widths.");
    f("feature_stride", feature_stride, "The pixels from one cell to the next.").between(1, most_entries);
    f("output_score", output_score, "Add the scores as a second output.");
    f("iou_loss", iou_loss, "The offsets are added to the anchor's corners.");
  }

  void relate_over(const Rule& r, Dim batch) const {
    require(!scales.empty() && !ratios.empty(), "scales and ratios must not be empty");
    constexpr size_t most_anchors = 4096;  // Each takes some nodes of the expansion.
    require(scales.size() <= most_anchors / ratios.size(), "{} scales times {} ratios are too many: the limit is {}",
            scales.size(), ratios.size(), most_anchors);
    const Type t = r.type(floating);
    const Dim anchors = r.dim("scales * ratios", std::ssize(scales) * std::ssize(ratios));
    const Dims cells = r.join(r.dims(2));
    r.input("cls_prob", t, {batch, anchors * 2, cells});
    r.input("bbox_pred", t, {batch, anchors * 4, cells});
    r.input("im_info", t, {batch, 3});
    const Dim regions = batch * r.dim("rpn_post_nms_top_n", rpn_post_nms_top_n);
    r.output(t, {regions, 5});
    (r.*(output_score ? &Rule::output : &Rule::hidden_output))(t, {regions, 1}, "score");
  }

  std::vector<Symbol> expand(const Expansion& e) const {
    const Symbol rows = candidates(e);
    const Symbol scores = column(rows, 4);
    const auto [x1, y1, x2, y2] = columns(rows);
    const int64_t count = at_most(rpn_pre_nms_top_n, rows.shape()[1]);
    const Symbol ranking = rank_candidates(scores, core::full_like(scores, 1), count);
    const Symbol kept =
        suppress_boxes({x1, y1, x2 + 1, y2 + 1}, {}, ranking, threshold, std::min(rpn_post_nms_top_n, count));

    const Symbol survivors = core::sum_over(greater_equal(kept, 0), {1});
    const Symbol place = positions({rpn_post_nms_top_n});
    const Symbol chosen = take_rows(rows, core::gather(kept, place - place / survivors * survivors, 1));
    const Symbol image = as(rows.dtype(), positions({rows.shape()[0], 1}));
    const Boxes boxes = columns(chosen);
    return {as_output(e, stack_columns({image, boxes[0], boxes[1], boxes[2], boxes[3]})),
            as_output(e, column(chosen, 4), 1)};
  }

  /// (batch, cells * anchors, 5): a box and its score.
  Symbol candidates(const Expansion& e) const {
    const Symbol probabilities = core::move_axis(widen(e.input("cls_prob")), 1, 3);
    const int64_t anchors = probabilities.shape()[3] / 2;
    const Symbol foreground = core::slice_along(probabilities, 3, anchors, anchors);
    const Shape& grid = foreground.shape();
    const Symbol info = reshape_to(widen(e.input("im_info")), {grid[0], 1, 1, 1, 3});
    const std::array image{column(info, 1), column(info, 0)};
    const std::array cell{as(info.dtype(), positions({grid[2], 1})), as(info.dtype(), positions({grid[1], 1, 1}))};

    const Symbol offsets = core::move_axis(widen(e.input("bbox_pred")), 1, 3);
    Boxes boxes = decode(anchors_at(cell), columns(reshape_to(offsets, {grid[0], grid[1], grid[2], anchors, 4})));
    for (int i = 0; i < 4; ++i) boxes[i] = relu(minimum(boxes[i], image[i % 2] - 1));

    const Symbol least = column(info, 2) * static_cast<double>(rpn_min_size);
    const Symbol small = less(minimum(boxes[2] - boxes[0], boxes[3] - boxes[1]) + 1, least);
    const Symbol growth = core::masked(small, least * 0.5);
    // A batch pads its smaller images, and cells on the padding propose nothing.
    const auto inside = [&](int axis) { return less_equal((cell[axis] + 1) * stride(), image[axis]); };
    const Symbol scores = keep_or(inside(0) * inside(1) * (1 - small), foreground, -1);
    const Symbol rows =
        stack_columns({boxes[0] - growth, boxes[1] - growth, boxes[2] + growth, boxes[3] + growth, scores});
    return reshape_to(rows, {grid[0], grid.sub(1, 4).elements(), 5});
  }

  /// In centre format. Sides are rounded to whole pixels before they are scaled.
  Boxes anchors_at(const std::array<Symbol, 2>& cell) const {
    std::vector<double> widths;
    std::vector<double> heights;
    for (const double ratio : ratios) {
      const double width = std::round(std::sqrt(std::floor(stride() * stride() / ratio)));
      for (const double scale : scales) {
        widths.push_back(width * scale);
        heights.push_back(std::round(width * ratio) * scale);
      }
    }
    const DType dtype = cell[0].dtype();
    return {(cell[0] + 0.5) * stride(), (cell[1] + 0.5) * stride(), constants(widths, dtype),
            constants(heights, dtype)};
  }

  /// The first and the last pixel of each box.
  Boxes decode(const Boxes& anchors, const Boxes& offsets) const {
    Boxes edges = to_corner(iou_loss ? anchors : apply_offsets(anchors, offsets));
    for (int i = 0; i < 4 && iou_loss; ++i) edges[i] = edges[i] + offsets[i];
    return {edges[0], edges[1], edges[2] - 1, edges[3] - 1};
  }

  double stride() const { return static_cast<double>(feature_stride); }
};

struct MultiProposal : ProposalBase {
  static constexpr std::string_view
      name = "_contrib_MultiProposal",
      doc =
          "Moves anchors by their offsets, and outputs the best that survive suppression as rows of (image, x1, y1, "
          "x2, y2); they repeat if there are too few. im_info has each image's height, width and scale.";

  void relate(const Rule& r) const { relate_over(r, r.dim("batch")); }
};

struct SingleProposal : ProposalBase {
  static constexpr std::string_view name = "_contrib_Proposal", doc = "_contrib_MultiProposal for a batch of one.";

  void relate(const Rule& r) const { relate_over(r, 1); }
};

}  // namespace

Symbol proposal(const Symbol& probabilities, const Symbol& offsets, const Symbol& image_info,
                const Proposal& attributes, Name name) {
  return make(MultiProposal{{attributes}}, {probabilities, offsets, image_info}, name);
}

void add_proposal_ops(Registry& ops) {
  ops.add<SingleProposal>({"Proposal"});
  ops.add<MultiProposal>({"MultiProposal"});
}

}  // namespace symgraph

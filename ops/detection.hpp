#pragma once

// Object detection. Every tensor here is floating-point, class numbers and indices too, unless its comment says
// otherwise. Only `box_nms`, `roi_align` and `roi_pooling` pass a gradient back.

#include <limits>

#include "symgraph/graph/fed.hpp"
#include "symgraph/graph/symbol.hpp"

namespace SYMGRAPH_API symgraph {

/// (x1, y1, x2, y2) or (centre x, centre y, width, height).
enum class BoxFormat : uint8_t { corner, center };

/// Intersection over union of every pair: (A..., 4) and (B..., 4) give (A..., B...).
Symbol box_iou(const Symbol& lhs, const Symbol& rhs, BoxFormat format = BoxFormat::corner, Name name = {});

/// The offsets of `refs[b, matches[b, n]]` from `anchors[b, n]`, less `means` and over `stds`, where `samples[b, n]`
/// exceeds 0.5. Boxes are corners. Inputs: samples, matches, anchors, refs, means, stds. Outputs: targets, masks.
Symbol box_encode(const Inputs& inputs, Name name = {});

struct BoxDecode {
  /// What each offset is multiplied by.
  double std0 = 1;
  double std1 = 1;
  double std2 = 1;
  double std3 = 1;
  /// If positive, the most that the logarithm of a size may grow by.
  double clip = -1;
  /// Of the anchors.
  BoxFormat format = BoxFormat::center;
};
/// Corner boxes from offsets (batch, N, 4) and anchors (1, N, 4).
Symbol box_decode(const Symbol& offsets, const Symbol& anchors, const BoxDecode& attributes = {}, Name name = {});

struct BipartiteMatching {
  /// Only better scores can match.
  double threshold = 0;
  /// Whether lower scores are better.
  bool is_ascend = false;
  /// If positive, stop after topk + 1 matches, as MXNet does.
  int64_t topk = -1;
};
/// Pairs the rows and columns of (..., N, M), best score first. Outputs each row's column and each column's row, or -1.
Symbol bipartite_matching(const Symbol& scores, const BipartiteMatching& attributes, Name name = {});

struct BoxNms {
  double overlap_thresh = 0.5;
  /// Only rows with a higher score take part.
  double valid_thresh = 0;
  /// If positive, only this many of the best do.
  int64_t topk = -1;
  /// The columns of the first coordinate, the score and the class, if there is one.
  int64_t coord_start = 2;
  int64_t score_index = 1;
  int64_t id_index = -1;
  int64_t background_id = -1;
  /// Whether boxes of different classes suppress each other.
  bool force_suppress = false;
  BoxFormat in_format = BoxFormat::corner;
  BoxFormat out_format = BoxFormat::corner;
};
/// Non-maximum suppression of the rows of (..., N, K): the survivors, best first, and then rows of -1.
Symbol box_nms(const Symbol& data, const BoxNms& attributes = {}, Name name = {});

struct NonMaxSuppression {
  Fed<int64_t> max_output_size = std::numeric_limits<int64_t>::max();
  /// A box is dropped if it overlaps a selected one by more than this.
  Fed<double> threshold = 0.5;
  /// Only boxes with a higher score take part.
  Fed<double> score_threshold = -std::numeric_limits<double>::infinity();
};
/// The int32 indices, best first, of the boxes (n, 4) that survive. A box is any two opposite corners.
Symbol non_max_suppression(const Symbol& boxes, const Symbol& scores, const NonMaxSuppression& attributes = {},
                           Name name = {});
/// The same, with `overlaps[candidate, selected]` in place of intersection over union.
Symbol non_max_suppression_overlaps(const Symbol& overlaps, const Symbol& scores,
                                    const NonMaxSuppression& attributes = {}, Name name = {});

/// Lengths are fractions of the image, and pairs are (y, x).
struct MultiBoxPrior {
  std::vector<double> sizes{1};
  /// Width over height.
  std::vector<double> ratios{1};
  bool clip = false;
  /// The distance between cells; unless both are positive, the cells fill the image.
  std::vector<double> steps{-1, -1};
  /// Where in its cell an anchor is centred.
  std::vector<double> offsets{0.5, 0.5};
};
/// SSD's anchors (1, A, 4) for each cell of (batch, channels, height, width): every size with the first ratio, then
/// the first size with each other ratio.
Symbol multibox_prior(const Symbol& features, const MultiBoxPrior& attributes = {}, Name name = {});

struct MultiBoxTarget {
  /// Besides each object's best anchor, those that overlap it by more than this are positive.
  double overlap_threshold = 0.5;
  /// The class of anchors that are neither positive nor negative.
  double ignore_label = -1;
  /// If positive, only this many negatives for each positive: the ones that the network gets most wrong.
  double negative_mining_ratio = -1;
  /// Those negatives overlap every object by less than this.
  double negative_mining_thresh = 0.5;
  /// What the offsets are divided by.
  std::vector<double> variances{0.1, 0.1, 0.2, 0.2};
};
/// SSD's training targets. Labels are (batch, objects, 5): a class and a corner box, with class -1 after the last.
/// Scores are (batch, classes + 1, A), before softmax. Outputs: loc_target and loc_mask, both (batch, 4A), and
/// cls_target (batch, A), in which 0 is the background.
Symbol multibox_target(const Symbol& anchors, const Symbol& labels, const Symbol& scores,
                       const MultiBoxTarget& attributes = {}, Name name = {});

struct MultiBoxDetection {
  /// Keep boxes within [0, 1].
  bool clip = true;
  /// The lowest probability that counts.
  double threshold = 0.01;
  /// Boxes that overlap a better one by this much are suppressed. Outside (0, 1], none is, and nothing is sorted.
  double nms_threshold = 0.5;
  bool force_suppress = false;
  std::vector<double> variances{0.1, 0.1, 0.2, 0.2};
  /// If positive, only this many of the best take part.
  int64_t nms_topk = -1;
};
/// SSD's detections (batch, A, 6), best first, from probabilities (batch, classes + 1, A) and offsets (batch, 4A).
/// A row is a class, a probability and a corner box; ignore those of class -1, which may lie between others.
Symbol multibox_detection(const Symbol& probabilities, const Symbol& offsets, const Symbol& anchors,
                          const MultiBoxDetection& attributes = {}, Name name = {});

struct Proposal {
  /// How many boxes enter suppression (all, unless positive), and how many come out for each image.
  int64_t rpn_pre_nms_top_n = 6000;
  int64_t rpn_post_nms_top_n = 300;
  double threshold = 0.7;
  /// Boxes with a shorter side, in pixels of the unscaled image, rank last.
  int64_t rpn_min_size = 16;
  /// Each cell has an anchor for each ratio (height over width) and scale (in strides).
  std::vector<double> scales{4, 8, 16, 32};
  std::vector<double> ratios{0.5, 1, 2};
  int64_t feature_stride = 16;
  /// Add the scores as a second output.
  bool output_score = false;
  /// The offsets are added to the anchor's corners.
  bool iou_loss = false;
};
/// Faster R-CNN's regions, rows of (image, x1, y1, x2, y2), from probabilities (batch, 2A, H, W), offsets
/// (batch, 4A, H, W) and each image's (height, width, scale). If too few survive, they repeat.
Symbol proposal(const Symbol& probabilities, const Symbol& offsets, const Symbol& image_info,
                const Proposal& attributes = {}, Name name = {});

struct RoiAlign {
  /// (height, width)
  std::vector<int64_t> pooled_size{};
  /// From the regions' coordinates to those of the data.
  double spatial_scale = 1;
  /// Samples along each side of a bin; unless positive, one for each pixel.
  int64_t sample_ratio = -1;
  /// Each bin reads channels of its own, so the output has fewer.
  bool position_sensitive = false;
  /// Pixel i lies at coordinate i + 0.5, rather than at i.
  bool aligned = false;
};
/// Cuts regions, rows of (image, x1, y1, x2, y2), from (batch, channels, height, width), and averages bilinear samples
/// of each bin. A negative image gives zeros.
Symbol roi_align(const Symbol& data, const Symbol& regions, const RoiAlign& attributes, Name name = {});

struct RoiPooling {
  std::vector<int64_t> pooled_size{};
  double spatial_scale = 1;
};
/// The same with the maximum of each bin's whole pixels. An empty bin, or an image that is not there, gives zeros.
Symbol roi_pooling(const Symbol& data, const Symbol& regions, const RoiPooling& attributes, Name name = {});

struct MrcnnMaskTarget {
  int64_t num_rois = 0;
  int64_t num_classes = 0;
  /// (height, width)
  std::vector<int64_t> mask_size{};
  /// As in `roi_align`.
  int64_t sample_ratio = 2;
  bool aligned = false;
};
/// Mask R-CNN's targets. Inputs: rois (batch, N, 4), gt_masks (batch, M, H, W), matches and cls_targets (batch, N).
/// Outputs, both (batch, N, classes, height, width): each region's part of its matched mask, and 1 at its class.
Symbol mrcnn_mask_target(const Inputs& inputs, const MrcnnMaskTarget& attributes, Name name = {});

}  // namespace SYMGRAPH_API symgraph

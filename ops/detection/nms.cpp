// The operators that are non-maximum suppression and nothing else.

#include <algorithm>

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/detection/greedy.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

using namespace detection;
using core::widen;

struct BoxNmsOp : BoxNms {
  static constexpr std::string_view
      name = "_contrib_box_nms",
      doc =
          "Drops each row whose box overlaps that of a surviving row with a higher score. Outputs the survivors, best "
          "first, and then rows of -1. A row's gradient goes, unconverted, to where it came from.";

  void fields(Fields& f) {
    f("overlap_thresh", overlap_thresh, "The intersection over union above which a box is dropped.");
    f("valid_thresh", valid_thresh, "Only rows with a higher score take part.");
    f("topk", topk, "If positive, only this many of the best take part. 0 returns the input untouched.");
    f("coord_start", coord_start, "The first of the four columns of the box.").between(0, most_entries);
    f("score_index", score_index, "The column of the score.").between(0, most_entries);
    f("id_index", id_index, "The column of the class, or negative for none.").between(-most_entries, most_entries);
    f("background_id", background_id, "Rows of this class take no part.");
    f("force_suppress", force_suppress, "Boxes of different classes compete too.");
    format_field(f, "in_format", in_format, "The format of the input's boxes.");
    format_field(f, "out_format", out_format, "What boxes become, unless their first coordinate is negative.");
  }

  void relate(const Rule& r) const {
    const auto is_coordinate = [&](int64_t index) { return index >= coord_start && index < coord_start + 4; };
    require(!is_coordinate(score_index) && !is_coordinate(id_index) && id_index != score_index,
            "score_index {}, id_index {} and the four columns from coord_start {} must all differ", score_index,
            id_index, coord_start);
    const Type t = r.type(floating);
    const Dims rows = r.join({r.dims(), r.dim("boxes")});
    const Dim width = r.dim("columns");
    r.input("data", t, {rows, width});
    r.output(t, {rows, width}, "output0");
    r.hidden_output(r.type(DType::int64), rows, "output1");  // The row that each row came from.
    r.when_known({width}, [last = std::max({coord_start + 3, score_index, id_index})](const Rule&, const Shape& known) {
      require(last < known[0], "column {} is out of range for rows of {}", last, known[0]);
    });
  }

  std::vector<Symbol> expand(const Expansion& e) const {
    const Symbol data = as_batch(widen(e.input()));
    const int64_t rows = data.shape()[1];
    if (topk == 0) return {e.input(), core::broadcast_to(core::positions({rows}), e.output_type(1).shape)};
    const Symbol sources = pad_ranking(survivors(data), rows);
    return {as_output(e, converted(ranked_rows(data, sources))), as_output(e, sources, 1)};
  }

  static void gradient(Backward& g) {
    const int axis = g.input().rank() - 2;
    g.set(0, core::scatter_add(g.output_grad(), with_axis(g.output(1), -1), axis, g.input().shape()[axis]));
  }

  Symbol survivors(const Symbol& data) const {
    const Symbol scores = column(data, score_index);
    const Symbol classes = id_index >= 0 ? column(data, id_index) : Symbol();
    Symbol eligible = greater(scores, valid_thresh);
    if (classes.defined()) eligible = eligible * not_equal(classes, static_cast<double>(background_id));
    const int64_t count = at_most(topk, data.shape()[1]);
    return suppress_boxes(reformat(columns(data, coord_start), in_format, BoxFormat::corner),
                          force_suppress ? Symbol() : classes, rank_candidates(scores, eligible, count), overlap_thresh,
                          count);
  }

  Symbol converted(const Symbol& rows) const {
    if (in_format == out_format) return rows;
    const auto part = [&](int64_t begin, int64_t end) { return core::slice_along(rows, 2, begin, end - begin); };
    const Symbol boxes = stack_columns(reformat(columns(rows, coord_start), in_format, out_format));
    return core::select(less(part(coord_start, coord_start + 1), 0), rows,
                        concat({part(0, coord_start), boxes, part(coord_start + 4, rows.shape()[2])}, 2));
  }
};

struct FirstIndices {
  static constexpr std::string_view name = "_first_indices", doc = "The start of a vector of indices.";
  Fed<int64_t> count;

  void fields(Fields& f) { f("count", count, "How many."); }
  void relate(const Rule& r) const {
    r.input("indices", r.type(DType::int32), {r.dim()});
    r.output(r.type(DType::int32), {r.dim("count", count)});
  }
  View prepare(const Binder& b) const { return b.input().sliced(0, 0, count.value); }
};

/// What the two forms that return indices share.
struct IndexSuppression : NonMaxSuppression, NoGradient {
  void limit_field(Fields& f) { f("max_output_size", max_output_size, "The most to select.").required().at_least(0); }
  void score_field(Fields& f) { f("score_threshold", score_threshold, "Only higher scores take part."); }

  static void relate_scores(const Rule& r, Type t, Dim boxes) {
    r.input("scores", t, {boxes});
    r.output(r.type(DType::int32), {r.run_time_dim()});
  }

  Symbol ranking(const Expansion& e) const {
    const Symbol scores = with_axis(widen(e.input("scores")), 0);
    require(scores.shape()[1] <= INT32_MAX, "int32 cannot index {} boxes", scores.shape()[1]);
    return rank_candidates(scores, greater(scores, score_threshold.value), scores.shape()[1]);
  }

  int64_t limit(const Expansion& e) const { return std::min(max_output_size.value, e.input("scores").shape()[0]); }

  static Symbol without_padding(const Symbol& kept) {
    const Symbol indices = core::reshape_to(core::as(DType::int32, kept), {kept.shape()[1]});
    return make(FirstIndices{core::sum_over(greater_equal(kept, 0), {1})}, {indices});
  }
};

struct NonMaxSuppressionOp : IndexSuppression {
  static constexpr std::string_view
      name = "non_max_suppression",
      doc =
          "Selects boxes by falling score, unless they overlap a selected one, and outputs their int32 indices. A box "
          "is any two opposite corners.";

  void fields(Fields& f) {
    limit_field(f);
    f("iou_threshold", threshold, "The intersection over union above which a box is dropped.").between(0, 1);
    score_field(f);
  }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dim boxes = r.dim("boxes");
    r.input("boxes", t, {boxes, 4});
    relate_scores(r, t, boxes);
  }
  Symbol expand(const Expansion& e) const {
    const auto [y1, x1, y2, x2] = columns(with_axis(widen(e.input("boxes")), 0));
    const Boxes ordered{minimum(x1, x2), minimum(y1, y2), maximum(x1, x2), maximum(y1, y2)};
    return without_padding(suppress_boxes(ordered, {}, ranking(e), threshold.value, limit(e)));
  }
};

struct NonMaxSuppressionOverlaps : IndexSuppression {
  static constexpr std::string_view
      name = "non_max_suppression_overlaps",
      doc = "non_max_suppression, with overlaps[candidate, selected] in place of intersection over union.";

  void fields(Fields& f) {
    limit_field(f);
    f("overlap_threshold", threshold, "The overlap above which a box is dropped.");
    score_field(f);
  }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dim boxes = r.dim("boxes");
    r.input("overlaps", t, {boxes, boxes});
    relate_scores(r, t, boxes);
  }
  Symbol expand(const Expansion& e) const {
    return without_padding(suppress_by_table(with_axis(e.input("overlaps"), 0), ranking(e), threshold.value, limit(e)));
  }
};

}  // namespace

Symbol box_nms(const Symbol& data, const BoxNms& attributes, Name name) {
  return make(BoxNmsOp{attributes}, {data}, name);
}

Symbol non_max_suppression(const Symbol& boxes, const Symbol& scores, const NonMaxSuppression& attributes, Name name) {
  return make(NonMaxSuppressionOp{{attributes}}, {boxes, scores}, name);
}

Symbol non_max_suppression_overlaps(const Symbol& overlaps, const Symbol& scores, const NonMaxSuppression& attributes,
                                    Name name) {
  return make(NonMaxSuppressionOverlaps{{attributes}}, {overlaps, scores}, name);
}

void add_nms_ops(Registry& ops) {
  ops.add<BoxNmsOp>({"_contrib_box_non_maximum_suppression"});
  ops.add<NonMaxSuppressionOp>();
  ops.add<NonMaxSuppressionOverlaps>();
}

}  // namespace symgraph

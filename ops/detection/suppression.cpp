#include <cmath>

#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/ops/detection/greedy.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/detection/suppression.inl"
}

namespace symgraph::detection {
namespace {

constexpr std::string_view suppression_source =
#include "symgraph/ops/detection/suppression.inl.text"
    ;

struct Suppress {
  double threshold = 0;
  int64_t limit = 0;

  void fields(Fields& f) {
    f("threshold", threshold, "The most that a survivor may overlap a better one.");
    f("limit", limit, "The most survivors.");
  }

  /// States the ranking and the output, and returns the number of images.
  Dim relate_ranking(const Rule& r) const {
    const Dim batch = r.dim("batch");
    r.input("ranking", r.type(DType::int64), {batch, r.dim()});
    r.output(r.type(DType::int64), {batch, limit});
    return batch;
  }

  symgraph_kernel::Suppression parameters(const Binder& b) const {
    constexpr double survivors_per_cell = 4;
    const auto side = static_cast<int64_t>(std::sqrt(static_cast<double>(limit) / survivors_per_cell)) + 1;
    return {b.input(1).shape[1], b.input("ranking").shape[1], limit, side, threshold};
  }
};

struct SuppressBoxes : Suppress {
  static constexpr std::string_view name = "_suppress_boxes", doc = "The ranked boxes that no better one overlaps.";

  void relate(const Rule& r) const {
    const Dim batch = relate_ranking(r);
    const Dim boxes = r.dim("boxes");
    r.input("boxes", r.type(floating), {batch, boxes, 4});
    r.input("classes", r.type(DType::int64), {batch, boxes});
  }
  View prepare(const Binder& b) const {
    constexpr int64_t candidate_cost = 32;
    Program& program = b.program();
    const symgraph_kernel::Suppression p = parameters(b);
    const View boxes = program.plain(b.input("boxes"));
    const int64_t batch = boxes.shape[0];
    View kept = program.allocate(DType::int64, {batch, limit});
    const View lists = program.allocate(DType::int64, {batch, p.boxes + p.side * p.side});
    program.for_each(FunctorCall(SYMGRAPH_REAL_FUNCTOR(suppression_source, suppress_boxes, boxes.dtype), batch, p)
                         .costing(candidate_cost * p.candidates),
                     {program.plain(b.input("ranking")), boxes, program.plain(b.input("classes"))}, {kept, lists});
    return kept;
  }
};

struct SuppressByTable : Suppress {
  static constexpr std::string_view name = "_suppress_by_table", doc = "The ranked items that no better one overlaps.";

  void relate(const Rule& r) const {
    const Dim batch = relate_ranking(r);
    const Dim items = r.dim("items");
    r.input("overlaps", r.type(floating), {batch, items, items});
  }
  View prepare(const Binder& b) const {
    Program& program = b.program();
    const symgraph_kernel::Suppression p = parameters(b);
    const View overlaps = program.plain(b.input("overlaps"));
    View kept = program.allocate(DType::int64, b.output_type().shape);
    program.for_each(
        FunctorCall(SYMGRAPH_REAL_FUNCTOR(suppression_source, suppress_by_table, overlaps.dtype), kept.shape[0], p)
            .costing(p.candidates * limit),
        {program.plain(b.input("ranking")), overlaps}, {kept});
    return kept;
  }
};

}  // namespace

Symbol rank_candidates(const Symbol& scores, const Symbol& eligible, int64_t count) {
  const int last = scores.rank() - 1;
  const Symbol keys = keep_or(eligible, -scores, std::nan(""));  // NaN sorts after everything else.
  const Symbol order = core::sorted_indices(keys, last, false, count);
  const Symbol sorted = core::gather(keys, order, last);
  return keep_or(equal(sorted, sorted), order, -1);
}

Symbol pad_ranking(const Symbol& ranking, int64_t count) { return core::embed_along(ranking + 1, 1, count, 0) - 1; }

Symbol ranked_rows(const Symbol& x, const Symbol& ranking) {
  return keep_or(with_axis(greater_equal(ranking, 0), -1), take_rows(x, ranking), -1);
}

Symbol suppress_boxes(const Boxes& boxes, const Symbol& classes, const Symbol& ranking, double threshold,
                      int64_t limit) {
  const Symbol numbers =
      classes.defined() ? core::as(DType::int64, classes) : core::full(boxes[0].shape(), 0, DType::int64);
  return make(SuppressBoxes{{threshold, limit}}, {ranking, stack_columns(boxes), numbers});
}

Symbol suppress_by_table(const Symbol& overlaps, const Symbol& ranking, double threshold, int64_t limit) {
  return make(SuppressByTable{{threshold, limit}}, {ranking, overlaps});
}

}  // namespace symgraph::detection

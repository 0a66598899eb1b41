#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/detection/greedy.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/detection/matching.inl"
}

namespace symgraph {
namespace {

constexpr std::string_view matching_source =
#include "symgraph/ops/detection/matching.inl.text"
    ;

struct MatchWishes {
  static constexpr std::string_view name = "_match_wishes", doc = "Grants the best wish that is free, repeatedly.";
  int64_t partners = 0;
  int64_t limit = 0;
  bool partners_first = false;

  void fields(Fields& f) {
    f("partners", partners, "How many can be wished for.");
    f("limit", limit, "The most matches.");
    f("partners_first", partners_first, "Ties go to the lower partner, rather than to the lower chooser.");
  }
  void relate(const Rule& r) const {
    const Type index = r.type(DType::int64);
    const Dim batch = r.dim("batch");
    const Dim choosers = r.dim("choosers");
    r.input("wishes", index, {batch, choosers, choosers});
    r.input("scores", r.type(floating), {batch, choosers, choosers});
    r.output(index, {batch, choosers}, "partner");
    r.output(index, {batch, partners}, "chooser");
  }
  std::vector<View> prepare(const Binder& b) const {
    Program& program = b.program();
    const View scores = program.plain(b.input("scores"));
    const symgraph_kernel::Matching p{scores.shape[1], partners, limit, partners_first};
    const View partner_of = program.allocate(DType::int64, b.output_type(0).shape);
    const View chooser_of = program.allocate(DType::int64, b.output_type(1).shape);
    const View cursors = program.allocate(DType::int64, partner_of.shape);
    program.for_each(FunctorCall(SYMGRAPH_REAL_FUNCTOR(matching_source, match_wishes, scores.dtype), scores.shape[0], p)
                         .costing(p.choosers * p.choosers + partners),
                     {program.plain(b.input("wishes")), scores}, {partner_of, chooser_of, cursors});
    return {partner_of, chooser_of};
  }
};

struct BipartiteMatchingOp : BipartiteMatching, detection::NoGradient {
  static constexpr std::string_view
      name = "_contrib_bipartite_matching",
      doc =
          "Pairs the rows and columns of each matrix, best score first. Outputs each row's column and each column's "
          "row, or -1.";

  void fields(Fields& f) {
    f("is_ascend", is_ascend, "Lower scores are better.");
    f("threshold", threshold, "Only better scores can match.").required();
    f("topk", topk, "If positive, stop after topk + 1 matches.");
  }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dims batch = r.dims();
    const Dim rows = r.dim("rows");
    const Dim columns = r.dim("columns");
    r.input("data", t, {batch, rows, columns});
    r.output(t, {batch, rows}, "output0");
    r.output(t, {batch, columns}, "output1");
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    const Symbol scores = detection::as_batch(core::widen(e.input()));
    const int64_t rows = scores.shape()[1];
    const double sign = is_ascend ? -1 : 1;
    const auto [column_of_row, row_of_column] =
        detection::match_greedily(scores * sign, threshold * sign, detection::at_most(topk, rows) + 1);
    return {detection::as_output(e, column_of_row, 0), detection::as_output(e, row_of_column, 1)};
  }
};

}  // namespace

detection::Matches detection::match_greedily(const Symbol& scores, double threshold, int64_t limit) {
  const bool rows_choose = scores.shape()[1] <= scores.shape()[2];
  const Symbol table = rows_choose ? scores : core::permute(scores, {0, 2, 1});
  const Symbol wishes = rank_candidates(table, greater(table, threshold), table.shape()[1]);
  const Symbol matched =
      make(MatchWishes{table.shape()[2], limit, !rows_choose}, {wishes, core::gather(table, wishes, 2)});
  return rows_choose ? Matches{matched[0], matched[1]} : Matches{matched[1], matched[0]};
}

Symbol bipartite_matching(const Symbol& scores, const BipartiteMatching& attributes, Name name) {
  return make(BipartiteMatchingOp{attributes}, {scores}, name);
}

void add_matching_ops(Registry& ops) { ops.add<BipartiteMatchingOp>(); }

}  // namespace symgraph

#include <algorithm>

#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/search.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/search/histogram.inl"
}

namespace symgraph {
namespace {

constexpr std::string_view histogram_source =
#include "symgraph/ops/search/histogram.inl.text"
    ;

struct HistogramOp : Histogram {
  static constexpr std::string_view
      name = "histogram_fixed_width",
      doc =
          "The int64 number of elements in each of equal bins. Those out of range count in the outer bins, and NaN is "
          "an error.";

  void fields(Fields& f) {
    f("value_range", value_range, "Where the first bin begins and the last one ends.").required();
    f("nbins", nbins, "The number of bins.").between(1, INT32_MAX);
  }
  void relate(const Rule& r) const {
    r.input("data", r.type(numeric), r.dims());
    r.output(r.type(DType::int64), {r.dim("nbins", nbins)});
    if (value_range.fed) return;
    const std::vector<Fed<double>>& ends = value_range.entries;
    require(ends.size() == 2, "value_range must have 2 entries, not {}", ends.size());
    require(ends[0].fed || ends[1].fed || (ends[0].value < ends[1].value && isfinite(ends[1].value - ends[0].value)),
            "value_range must be finite and rise, not go from {} to {}", ends[0].value, ends[1].value);
  }
  View prepare(const Binder& b) const {
    Program& program = b.program();
    const View data = program.plain(b.input());
    const std::vector<double> ends = value_range.values();
    // Shares are counted apart, and are long enough that adding up their rows costs little.
    const int64_t share = std::max<int64_t>(1024, 8 * nbins.value);
    const View rows = program.allocate(DType::int64, {data.elements() / share + 1, nbins.value});
    const symgraph_kernel::Bins bins{ends[0], ends[1] - ends[0], nbins.value, data.elements(), share};
    program.for_each(FunctorCall(SYMGRAPH_TYPED_FUNCTOR(histogram_source, count_share, data.dtype), rows.shape[0], bins)
                         .costing(share)
                         .or_fail("NaN belongs in no bin"),
                     {data}, {rows});
    return program.reshape(program.reduce(Reduction::sum, rows, {0}, DType::int64), {nbins.value});
  }
};

struct EdgeHistogram {
  static constexpr std::string_view
      name = "_histogram",
      doc =
          "Outputs the int64 number of elements between each two edges, and the edges. The last bin has both of its "
          "edges, and elements outside the bins are not counted.";
  std::optional<int64_t> bin_cnt;
  std::vector<double> range;

  void fields(Fields& f) {
    f("bin_cnt", bin_cnt, "The number of equal bins. Without it, the rising edges are an input.").between(1, INT32_MAX);
    f("range", range, "Where equal bins begin and end.");
  }
  void relate(const Rule& r) const {
    require(!bin_cnt || (range.size() == 2 && range[0] <= range[1]), "equal bins need a range of two rising numbers");
    const Type t = r.type(numeric);
    const Dim bins = bin_cnt ? r.dim("bin_cnt", *bin_cnt) : r.dim("bins");
    r.input("data", t, r.dims());
    if (!bin_cnt) r.input("bins", t, {bins + 1});
    r.output(r.type(DType::int64), {bins}, "output0");
    r.output(t, {bins + 1}, "output1");
  }
  Symbol equal_edges(int64_t bins) const {
    const double margin = range[0] == range[1] ? 0.5 : 0;
    const Symbol share = core::as(DType::float64, core::positions({bins + 1})) / static_cast<double>(bins);
    return (1 - share) * (range[0] - margin) + share * (range[1] + margin);
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    const int64_t bins = e.output_type().shape[0];
    const Symbol edges = bin_cnt ? equal_edges(bins) : core::as(DType::float64, stop_gradient(e.input("bins")));
    const Symbol data = core::as(DType::float64, core::reshape_to(e.input(), {e.input().shape().elements(), 1}));
    const Symbol reached = greater_equal(data, core::slice_along(edges, 0, 0, bins)) *
                           less_equal(data, core::slice_along(edges, 0, bins, 1));
    const Symbol tails = core::reshape_to(core::sum_over(core::as(DType::int64, reached), {0}), {bins});
    return {tails - core::gather(tails, core::positions({bins}) + 1, 0), core::as(e.input().dtype(), edges)};
  }
};

}  // namespace

Symbol histogram_fixed_width(const Symbol& data, const Histogram& attributes, Name name) {
  return make(HistogramOp{attributes}, {data}, name);
}

void add_histogram_ops(Registry& ops) {
  ops.add<HistogramOp>();
  ops.add<EdgeHistogram>();
}

}  // namespace symgraph

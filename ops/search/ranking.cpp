#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/search.hpp"

namespace symgraph {
namespace {

using core::reshape_to;
using core::sorted_indices;

struct ArgMaxOp {
  static constexpr std::string_view name = "arg_max",
                                    doc = "The int64 index of the first maximum along an axis, which is removed.";
  std::optional<Fed<int64_t>> axis;

  void fields(Fields& f) { f("axis", axis, "The axis; None gives one index into all the elements."); }
  void relate(const Rule& r) const {
    const Dims data = r.dims();
    const Dims output = r.dims();
    r.input("data", r.type(numeric), data);
    r.output(r.type(DType::int64), output);
    if (axis && axis->fed) {
      r.same(r.rank(data), r.rank(output) + 1);
      return;
    }
    const Rule::Around cut = r.around(axis ? data : r.join({r.elements(data)}), axis ? axis->value : 0);
    r.same_shape(output, {cut.before, cut.after});
    r.when_known({cut.axis},
                 [](const Rule&, const Shape& extent) { require(extent[0] > 0, "an empty axis has no maximum"); });
  }
  Symbol expand(const Expansion& e) const {
    const Symbol data = axis ? e.input() : reshape_to(e.input(), {e.input().shape().elements()});
    const int along = axis ? normalize_axis(axis->value, data.rank()) : 0;
    return reshape_to(sorted_indices(data, along, true, 1), e.output_type().shape);
  }
};

struct TopKOp : TopK {
  static constexpr std::string_view
      name = "top_k",
      doc = "The k largest values along the last axis, and their int64 indices. Ties go to the lower index.";

  void fields(Fields& f) {
    f("k", k, "How many.").at_least(0);
    f("sorted", sorted, "Order by falling value, rather than by rising index.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(numeric);
    const Dims rows = r.dims();
    const Dim length = r.dim();
    const Dim count = r.dim("k", k);
    r.input("data", t, {rows, length});
    r.output(t, {rows, count}, "values");
    r.output(r.type(DType::int64), {rows, count}, "indices");
    r.when_known({count, length}, [](const Rule&, const Shape& extents) {
      require(extents[0] <= extents[1], "k is {}, but the last axis has only {} entries", extents[0], extents[1]);
    });
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    const int last = e.input().rank() - 1;
    Symbol indices = sorted_indices(e.input(), last, true, k.value);
    if (!sorted) indices = core::gather(indices, sorted_indices(indices, last, false, k.value), last);
    return {core::gather(e.input(), indices, last), indices};
  }
};

struct NthElementOp : NthElement {
  static constexpr std::string_view
      name = "nth_element",
      doc = "The element that sorting the last axis would put at index n. Elements equal to it share the gradient.";

  void fields(Fields& f) {
    f("n", n, "The index, from 0.").required().at_least(0);
    f("reverse", reverse, "Count from the largest.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(numeric);
    const Dims rows = r.dims();
    const Dim length = r.dim();
    r.input("data", t, {rows, length});
    r.output(t, rows);
    r.when_known({r.dim("n", n), length}, [](const Rule&, const Shape& extents) {
      require(extents[0] < extents[1], "n is {}, but the last axis has only {} entries", extents[0], extents[1]);
    });
  }
  Symbol expand(const Expansion& e) const {
    const Symbol& data = e.input();
    const int last = data.rank() - 1;
    // Counting from the nearer end leaves less to sort.
    const int64_t place = std::min(n.value, data.shape()[last] - 1 - n.value);
    const Symbol indices = sorted_indices(data, last, reverse == (place == n.value), place + 1);
    return reshape_to(core::gather(data, core::slice_along(indices, last, place, 1), last), e.output_type().shape);
  }
  static void gradient(Backward& g) {
    const Symbol& data = g.input();
    Shape column = data.shape();
    column.back() = 1;
    const Symbol tied = core::widen(equal(data, reshape_to(g.output(), column)));
    const Symbol share = core::widen(reshape_to(g.output_grad(), column)) / core::sum_over(tied, {data.rank() - 1});
    g.set(0, core::as(data.dtype(), core::masked(tied, share)));
  }
};

}  // namespace

Symbol top_k(const Symbol& data, const TopK& attributes, Name name) { return make(TopKOp{attributes}, {data}, name); }

Symbol nth_element(const Symbol& data, const NthElement& attributes, Name name) {
  return make(NthElementOp{attributes}, {data}, name);
}

void add_ranking_ops(Registry& ops) {
  ops.add<ArgMaxOp>();
  ops.add<TopKOp>();
  ops.add<NthElementOp>();
}

}  // namespace symgraph

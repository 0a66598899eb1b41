#include <algorithm>

#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/reduce.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/reduce/cumsum.inl"
}

namespace symgraph {
namespace {

constexpr std::string_view cumsum_source =
#include "symgraph/ops/reduce/cumsum.inl.text"
    ;

/// Long lines are cut into pieces that are summed in parallel, each from the total of those before it. That also keeps
/// a float32 sum from stalling once it dwarfs its terms.
View sum_lines(Program& program, const View& data, int64_t length, int64_t stride, bool backwards) {
  // A GPU needs many threads, and a piece of 32 floats is one line of its cache.
  const int64_t piece_length = program.backend().device() == cpu() ? 4096 : 32;
  const symgraph_kernel::Lines lines{length, stride, backwards ? 1 : 0, (length - 1) / piece_length + 1, piece_length};
  const int64_t count = data.elements() / length * lines.pieces;
  const int64_t cost = std::min(length, piece_length);
  View carried = data;
  if (lines.pieces > 1) {
    const View totals = program.allocate(data.dtype, {count});
    program.for_each(
        FunctorCall(SYMGRAPH_TYPED_FUNCTOR(cumsum_source, piece_total, data.dtype), count, lines).costing(cost), {data},
        {totals});
    carried = sum_lines(program, totals, lines.pieces, stride, false);
  }
  View sums = program.allocate(data.dtype, data.shape);
  program.for_each(
      FunctorCall(SYMGRAPH_TYPED_FUNCTOR(cumsum_source, running_sums, data.dtype), count, lines).costing(cost),
      {data, carried}, {sums});
  return sums;
}

struct RunningSums : core::SameType<any_dtype> {
  static constexpr std::string_view name = "_running_sums", doc = "Running sums along an axis, from either end.";
  int64_t axis = 0;
  bool backwards = false;

  void fields(Fields& f) {
    f("axis", axis, "The axis, from 0.");
    f("backwards", backwards, "Begin at the end.");
  }
  View prepare(const Binder& b) const {
    Program& program = b.program();
    const View data = program.plain(b.input());
    const int64_t stride = data.shape.sub(static_cast<int>(axis) + 1, data.rank()).elements();
    return program.convert(sum_lines(program, data, data.shape[axis], stride, backwards), b.output_type().dtype);
  }
  void gradient(Backward& g) const { g.set(0, make(RunningSums{{}, axis, !backwards}, {g.output_grad()})); }
};

struct CumsumOp : Cumsum {
  static constexpr std::string_view name = "cumsum", doc = "Running sums along an axis.";

  void fields(Fields& f) {
    f("axis", axis, "The axis; with None the data is flattened.");
    f("dtype", dtype, "What the data is converted to first.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(dtype ? any_dtype : numeric);
    const Dims data = r.dims();
    r.input("data", t, data);
    r.output(dtype ? r.type(*dtype) : t, axis ? Pattern(data) : Pattern{r.elements(data)});
    if (axis) r.around(data, *axis);
  }
  Symbol expand(const Expansion& e) const {
    const Symbol x = core::reshape_to(core::as(e.output_type().dtype, e.input()), e.output_type().shape);
    return make(RunningSums{{}, normalize_axis(axis.value_or(0), x.rank())}, {x});
  }
};

}  // namespace

Symbol cumsum(const Symbol& data, const Cumsum& attributes, Name name) {
  return make(CumsumOp{attributes}, {data}, name);
}

void add_cumsum_ops(Registry& ops) { ops.add<CumsumOp>({"_np_cumsum", "_npi_cumsum"}); }

}  // namespace symgraph

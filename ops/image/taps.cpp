#include "symgraph/ops/image/taps.hpp"

#include "symgraph/engine/ir/functor.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/image/taps.inl"
}

namespace symgraph::core {
namespace {

constexpr std::string_view taps_source =
#include "symgraph/ops/image/taps.inl.text"
    ;

struct SumTaps {
  static constexpr std::string_view name = "_sum_taps", doc = "Weighted sums of rows, by index.";

  static void relate(const Rule& r) {
    const Type t = r.type({DType::float32, DType::float64});
    const std::vector<Dim> data = r.dims(3);
    const std::vector<Dim> taps = r.dims(3);
    r.input("data", t, data);
    r.input("indices", r.type(DType::int64), taps);
    r.input("weights", t, taps);
    r.output(t, {data[0], taps[2], data[2]});
  }

  static std::optional<View> prepare(const Binder& b) {
    if (b.input("data").elements() == 0) return std::nullopt;
    Program& program = b.program();
    const View data = program.plain(b.input("data"));
    const Shape& taps = b.input("indices").shape;
    // A CPU thread works best along a row, and a GPU's threads on neighbouring elements.
    const int64_t run = b.backend().device() == cpu() ? std::min<int64_t>(data.shape[2], 1024) : 1;
    const symgraph_kernel::TapGeometry geometry{.extent = data.shape[1],
                                                .inner = data.shape[2],
                                                .taps = taps[1],
                                                .points = taps[2],
                                                .tap_stride = taps[0] == 1 ? 0 : taps[1] * taps[2],
                                                .run = run};
    const int64_t runs = data.shape[0] * geometry.points * ((geometry.inner + run - 1) / run);
    View sums = program.allocate(data.dtype, b.output_type().shape);
    program.for_each(
        FunctorCall(SYMGRAPH_REAL_FUNCTOR(taps_source, sum_taps, data.dtype), runs, geometry).costing(run * taps[1]),
        {data, program.plain(b.input("indices")), program.plain(b.input("weights"))}, {sums});
    return sums;
  }

  /// The source of the gradient. The kernel saves storing a copy of the rows for each tap.
  static Symbol expand(const Expansion& e) {
    const Shape& data = e.input("data").shape();
    const Shape& taps = e.input("indices").shape();
    const Symbol rows = gather(e.input("data"), reshape_to(e.input("indices"), {taps[0], taps[1] * taps[2], 1}), 1);
    const Symbol weighted = reshape_to(rows, {data[0], taps[1], taps[2], data[2]}) *
                            reshape_to(e.input("weights"), {taps[0], taps[1], taps[2], 1});
    return reshape_to(sum_over(weighted, {1}), e.output_type().shape);
  }
};

struct ResizingTaps {
  static constexpr std::string_view name = "_resizing_taps", doc = "The indices and weights that resize an axis.";
  Filter filter = Filter::mean;
  int64_t from = 0;
  int64_t to = 0;

  void fields(Fields& f) {
    f("filter", filter, {"mean", "area", "fixed_point_linear", "cubic", "lanczos"}, "How entries are weighted.");
    f("from", from, "The old extent.");
    f("to", to, "The new extent.");
  }

  /// The filter's functor, and how many taps it has.
  std::pair<Functor, int64_t> table() const {
    const int64_t most_overlapped = (from - 1) / to + 2;
    switch (filter) {
      case Filter::mean: return {SYMGRAPH_FUNCTOR(taps_source, mean_taps), most_overlapped};
      case Filter::area: return {SYMGRAPH_FUNCTOR(taps_source, area_taps), most_overlapped};
      case Filter::fixed_point_linear: return {SYMGRAPH_FUNCTOR(taps_source, fixed_point_linear_taps), 2};
      case Filter::cubic: return {SYMGRAPH_FUNCTOR(taps_source, cubic_taps), 4};
      default: return {SYMGRAPH_FUNCTOR(taps_source, lanczos_taps), 8};
    }
  }

  void relate(const Rule& r) const {
    const Shape shape{1, table().second, to};
    r.output(r.type(DType::int64), shape, "indices");
    r.output(r.type(DType::float64), shape, "weights");
  }
  std::vector<View> prepare(const Binder& b) const {
    const auto [functor, taps] = table();
    std::vector<View> outputs{b.program().allocate(DType::int64, {1, taps, to}),
                              b.program().allocate(DType::float64, {1, taps, to})};
    b.program().for_each(FunctorCall(functor, taps * to, symgraph_kernel::Resizing{from, to, taps}), {}, outputs);
    return outputs;
  }
};

}  // namespace

Symbol sum_taps(const Symbol& x, const Taps& taps) {
  return make(SumTaps{}, {x, taps.indices, as(x.dtype(), taps.weights)});
}

Taps resizing_taps(Filter filter, int64_t from, int64_t to) {
  require(from > 0 && to > 0, "an extent of {} cannot be resized to {}", from, to);
  const Symbol taps = make(ResizingTaps{filter, from, to}, {});
  return {taps[0], taps[1]};
}

Symbol resize_axis(const Symbol& x, int axis, int64_t extent, Filter filter) {
  Shape shape = x.shape();
  const Shape rows{shape.sub(0, axis).elements(), shape[axis], shape.sub(axis + 1, shape.rank()).elements()};
  shape[axis] = extent;
  return reshape_to(sum_taps(reshape_to(x, rows), resizing_taps(filter, rows[1], extent)), shape);
}

}  // namespace symgraph::core

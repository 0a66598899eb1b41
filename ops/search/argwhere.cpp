#include <algorithm>

#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/indexing.hpp"
#include "symgraph/ops/search.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/search/argwhere.inl"
}

namespace symgraph {
namespace {

constexpr std::string_view argwhere_source =
#include "symgraph/ops/search/argwhere.inl.text"
    ;

struct NonzeroCoordinates {
  static constexpr std::string_view name = "_coordinates", doc = "The coordinates of the true elements of a mask.";
  Fed<int64_t> count;

  void fields(Fields& f) { f("count", count, "How many are true."); }
  void relate(const Rule& r) const {
    const Dims mask = r.dims();
    r.input("mask", r.type(DType::boolean), mask);
    r.output(r.type(DType::int64), {r.dim("count", count), r.rank(mask)});
  }
  static View prepare(const Binder& b) {
    Program& program = b.program();
    const View& mask = b.input();
    symgraph_kernel::Extents shape{mask.rank(), {}};
    std::ranges::copy(mask.shape, std::begin(shape.extents));
    const View counts = b.backend().scan(program, program.reshape(program.plain(mask), {mask.elements()}));
    View coordinates = program.allocate(DType::int64, b.output_type().shape);
    program.for_each({SYMGRAPH_FUNCTOR(argwhere_source, write_coordinates), mask.elements(), shape}, {counts},
                     {coordinates});
    return coordinates;
  }
};

struct Argwhere {
  static constexpr std::string_view
      name = "argwhere",
      doc = "The coordinates of the elements that are not zero, in row-major order, one int64 row each.";

  static void relate(const Rule& r) {
    const Dims data = r.join({r.dim(), r.dims()});
    r.input("data", r.type(any_dtype), data);
    r.output(r.type(DType::int64), {r.run_time_dim(), r.rank(data)});
  }
  static Symbol expand(const Expansion& e) {
    const Symbol mask = core::as(DType::boolean, e.input());
    return make(NonzeroCoordinates{core::sum_over(core::widen(mask), row_major(mask.rank()))}, {mask});
  }
};

struct Nonzero {
  static constexpr std::string_view name = "nonzero", doc = "The columns of argwhere, one output for each axis.";
  int64_t num_outputs = 1;

  void fields(Fields& f) { f("num_outputs", num_outputs, "The data's rank.").required().between(1, max_rank); }
  void relate(const Rule& r) const {
    const Dims data = r.dims();
    const Dim count = r.run_time_dim();
    r.input("data", r.type(any_dtype), data);
    for (int64_t i = 0; i < num_outputs; ++i)
      r.output(r.type(DType::int64), {count}, num_outputs == 1 ? "output" : fmt::format("output{}", i));
    r.when_ranked(data, [this](const Rule&, const std::vector<Dim>& axes) {
      require(num_outputs == std::ssize(axes), "num_outputs must be the data's rank, {}, not {}", axes.size(),
              num_outputs);
    });
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    return split(argwhere(e.input()), {.num_outputs = num_outputs, .squeeze_axis = true}).outputs();
  }
};

struct BooleanMask {
  static constexpr std::string_view name = "_contrib_boolean_mask",
                                    doc = "The entries of an axis for which `index` is not zero.";
  int64_t axis = 0;

  void fields(Fields& f) { f("axis", axis, "The axis."); }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    r.input("data", t, data);
    const Rule::Around cut = r.around(data, axis);
    r.input("index", r.type(any_dtype), {cut.axis});
    r.output(t, {cut.before, r.run_time_dim(), cut.after});
  }
  Symbol expand(const Expansion& e) const { return take(e.input(), nonzero(e.input("index"), 1), {.axis = axis}); }
};

struct IndexArray {
  static constexpr std::string_view name = "_contrib_index_array",
                                    doc = "The int64 coordinates of every element, along a new last axis.";
  std::vector<int64_t> axes;

  void fields(Fields& f) { f("axes", axes, "The axes whose coordinates are wanted; empty means all."); }
  void relate(const Rule& r) const {
    const Dims data = r.dims();
    r.input("data", r.type(any_dtype), data);
    for (const int64_t axis : axes) r.around(data, axis);
    r.output(r.type(DType::int64), {data, axes.empty() ? r.rank(data) : Dim(std::ssize(axes))});
  }
  Symbol expand(const Expansion& e) const {
    const Shape& shape = e.output_type().shape;
    const int rank = e.input().rank();
    Symbol coordinates = core::full(shape, 0, DType::int64);
    for (int64_t i = 0; i < shape.back(); ++i) {
      const int axis = normalize_axis(axes.empty() ? i : axes[i], rank);
      coordinates = core::select(core::positions({shape.back()}) - static_cast<double>(i), coordinates,
                                 core::along_axis(core::positions({shape[axis]}), axis, rank + 1));
    }
    return coordinates;
  }
};

}  // namespace

Symbol argwhere(const Symbol& data, Name name) { return make(Argwhere{}, {data}, name); }

Symbol nonzero(const Symbol& data, int64_t rank, Name name) { return make(Nonzero{rank}, {data}, name); }

void add_argwhere_ops(Registry& ops) {
  ops.add<Argwhere>();
  ops.add<Nonzero>();
  ops.add<BooleanMask>();
  ops.add<IndexArray>();
}

}  // namespace symgraph

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/search.hpp"

namespace symgraph {
namespace {

using core::gather;

struct RunningTotal : core::SameType<DTypeSet{DType::int64}> {
  static constexpr std::string_view name = "_running_total", doc = "The inclusive prefix sums of a vector.";

  static View prepare(const Binder& b) { return b.backend().scan(b.program(), b.input()); }
};

/// An operator of its own, since it cannot be expanded until the number of coordinates is known.
struct Pick {
  static constexpr std::string_view name = "_pick", doc = "The elements of a vector at a column of coordinates.";

  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Dim count = r.dim();
    r.input("data", t, {r.dim()});
    r.input("coordinates", r.type(DType::int64), {count, 1});
    r.output(t, {count});
  }
  static Symbol expand(const Expansion& e) {
    return gather(e.input(0), core::reshape_to(e.input(1), e.output_type().shape), 0);
  }
};

struct Unique {
  static constexpr std::string_view
      name = "unique",
      doc =
          "The distinct values of a vector in order of first appearance, and each element's int64 index among them. "
          "Every NaN is distinct. The gradient is zero.";

  static void relate(const Rule& r) {
    const Type t = r.type(numeric);
    const Dim length = r.dim();
    r.input("data", t, {length});
    r.output(t, {r.run_time_dim()}, "values");
    r.output(r.type(DType::int64), {length}, "index");
  }

  /// A stable sort makes runs of equal values, each headed by its first appearance.
  static std::vector<Symbol> expand(const Expansion& e) {
    const Symbol data = stop_gradient(e.input());
    const int64_t length = data.shape()[0];
    const auto place = [&](const Symbol& values, const Symbol& at) { return core::scatter_add(values, at, 0, length); };
    const auto number = [](const Symbol& flags) { return make(RunningTotal{}, {flags}) - 1; };

    const Symbol order = core::sorted_indices(data, 0, false, length);
    const Symbol sorted = gather(data, order, 0);
    const Symbol step = core::positions({length});
    const Symbol is_head =
        logical_or(core::as(DType::int64, not_equal(sorted, gather(sorted, step - 1, 0))), equal(step, 0));
    const Symbol run = number(is_head);
    const Symbol is_first = place(is_head, order);
    const Symbol index_of_run = place(is_head * gather(number(is_first), order, 0), run);
    return {make(Pick{}, {data, argwhere(is_first)}), place(gather(index_of_run, run, 0), order)};
  }
};

}  // namespace

Symbol unique(const Symbol& data, Name name) { return make(Unique{}, {data}, name); }

void add_unique_ops(Registry& ops) { ops.add<Unique>(); }

}  // namespace symgraph

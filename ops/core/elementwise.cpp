#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/ops/core/core.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/core/checked_index.inl"
}

namespace symgraph::core {
namespace {

constexpr std::string_view checked_index_source =
#include "symgraph/ops/core/checked_index.inl.text"
    ;

/// Inputs that broadcast together. All have the output's dtype, but for a leading condition.
void relate_broadcast(const Rule& r, bool has_condition, int values) {
  const Type t = r.type(any_dtype);
  Dims all = r.dims();
  r.input("first", has_condition ? r.type(any_dtype) : t, all);
  for (int i = has_condition ? 0 : 1; i < values; ++i) {
    const Dims shape = r.dims();
    r.input("value", t, shape);
    all = r.broadcast(all, shape);
  }
  r.output(t, all);
}

void set_summed(Backward& g, int input, const Symbol& gradient) {
  g.set(input, sum_to(gradient, g.input(input).shape()));
}

struct Select {
  static constexpr std::string_view name = "_select", doc = "One of two values, by a condition.";

  static void relate(const Rule& r) { relate_broadcast(r, true, 2); }
  static Expr prepare(const Binder& b) { return math::select(b.input(0), b.input(1), b.input(2)); }
  static void gradient(Backward& g) {
    set_summed(g, 1, masked(g.input(0), g.output_grad()));
    set_summed(g, 2, masked(equal(g.input(0), 0), g.output_grad()));
  }
};

struct Masked {
  static constexpr std::string_view name = "_masked", doc = "A value or 0, by a condition.";

  static void relate(const Rule& r) { relate_broadcast(r, true, 1); }
  static Expr prepare(const Binder& b) { return math::select(b.input(0), b.input(1), 0); }
  static void gradient(Backward& g) { set_summed(g, 1, masked(g.input(0), g.output_grad())); }
};

struct MultiplyAdd {
  static constexpr std::string_view name = "_multiply_add", doc = "a * b + c.";

  static void relate(const Rule& r) { relate_broadcast(r, false, 3); }
  static Expr prepare(const Binder& b) { return math::multiply_add(b.input(0), b.input(1), b.input(2)); }
  static void gradient(Backward& g) {
    set_summed(g, 0, g.output_grad() * g.input(1));
    set_summed(g, 1, g.output_grad() * g.input(0));
    set_summed(g, 2, g.output_grad());
  }
};

struct CheckedIndex {
  static constexpr std::string_view name = "_checked_index", doc = "Indices as int64, refused if out of range.";
  int64_t limit = 0;
  std::string what;

  void fields(Fields& f) {
    f("limit", limit, "One more than the largest index.");
    f("what", what, "What the error calls an index.");
  }
  static void relate(const Rule& r) {
    const Dims shape = r.dims();
    r.input("index", r.type(any_dtype), shape);
    r.output(r.type(DType::int64), shape);
  }
  View prepare(const Binder& b) const {
    const View index = b.program().plain(b.input());
    View checked = b.program().allocate(DType::int64, index.shape);
    b.program().for_each(FunctorCall(SYMGRAPH_TYPED_FUNCTOR(checked_index_source, check_index, index.dtype),
                                     index.elements(), symgraph_kernel::IndexLimit{limit})
                             .or_fail(fmt::format("{} is out of range: it must be from 0 to {}", what, limit - 1)),
                         {index}, {checked});
    return checked;
  }
};

}  // namespace

Symbol widen(const Symbol& x) { return as(compute_type(x.dtype()), x); }

Symbol as(DType dtype, const Symbol& x) { return x.dtype() == dtype ? x : cast(x, dtype); }

Symbol select(const Symbol& condition, const Symbol& a, const Symbol& b) { return make(Select{}, {condition, a, b}); }

Symbol masked(const Symbol& condition, const Symbol& x) { return make(Masked{}, {condition, x}); }

Symbol multiply_add(const Symbol& a, const Symbol& b, const Symbol& c) { return make(MultiplyAdd{}, {a, b, c}); }

Symbol checked_index(const Symbol& index, int64_t limit, const std::string& what) {
  require(limit > 0 || index.shape().elements() == 0, "{} is out of range: there is nothing to choose from", what);
  return make(CheckedIndex{limit, what}, {index});
}

}  // namespace symgraph::core

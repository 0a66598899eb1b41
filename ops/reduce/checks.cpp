// Operators that say whether something holds for every element.

#include <limits>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"

namespace symgraph {
namespace {

/// 1 or 0, in the shape (1,).
Symbol all_of(const Symbol& truths, DType dtype) {
  const Symbol failures = core::sum_over(1 - core::as(DType::int64, truths), row_major(truths.rank()));
  return core::reshape_to(core::as(dtype, equal(failures, 0)), {1});
}

Symbol is_finite(const Symbol& x) { return less(abs(x), std::numeric_limits<double>::infinity()); }

template <bool several>
struct AllFinite {
  static constexpr std::string_view name = several ? "multi_all_finite" : "all_finite";
  static constexpr std::string_view doc = "A float32 1 if no element is infinite or NaN, and 0 otherwise.";
  int64_t num_arrays = 1;

  void fields(Fields& f) {
    if (several) f("num_arrays", num_arrays, "The number of inputs.").between(1, Fields::most_ports);
  }
  void relate(const Rule& r) const {
    for (int64_t i = 0; i < num_arrays; ++i)
      r.input(several ? fmt::format("array_{}", i) : "data", r.type(floating), r.dims());
    r.output(r.type(DType::float32), {1});
  }
  static Symbol expand(const Expansion& e) {
    Symbol all = core::full({1}, 1, DType::float32);
    for (const Symbol& x : e.inputs()) all = all * all_of(is_finite(x), DType::float32);
    return all;
  }
};

struct AllClose {
  static constexpr std::string_view name = "_contrib_allclose",
                                    doc = "An int32 1 if |a - b| <= atol + rtol |b| throughout, and 0 otherwise.";
  double rtol = 1e-5;
  double atol = 1e-8;
  bool equal_nan = true;

  void fields(Fields& f) {
    f("rtol", rtol, "The relative tolerance.");
    f("atol", atol, "The absolute tolerance.");
    f("equal_nan", equal_nan, "NaN is close to NaN.");
  }
  static void relate(const Rule& r) {
    const Type t = r.type(numeric);
    const Dims shape = r.dims();
    r.input("a", t, shape);
    r.input("b", t, shape);
    r.output(r.type(DType::int32), Shape());
  }
  Symbol expand(const Expansion& e) const {
    const Symbol a = core::as(DType::float64, e.input("a"));
    const Symbol b = core::as(DType::float64, e.input("b"));
    const Symbol close = core::select(is_finite(b), less_equal(abs(a - b), atol + rtol * abs(b)), equal(a, b));
    return core::reshape_to(all_of(equal_nan ? close + not_equal(a, a) * not_equal(b, b) : close, DType::int32), {});
  }
};

}  // namespace

void add_check_ops(Registry& ops) {
  ops.add<AllFinite<false>>();
  ops.add<AllFinite<true>>();
  ops.add<AllClose>();
}

}  // namespace symgraph

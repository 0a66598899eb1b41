// NumPy's element-wise forms, where they differ from the classic ones: they mix dtypes, and truth values are bool.

#include <limits>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/elementwise/promotion.hpp"
#include "symgraph/ops/math.hpp"

namespace symgraph {
namespace {

using S = const Symbol&;
using O = const Operand&;

enum class Result : uint8_t { promoted, real, truth };

struct Function {
  /// The operator for two tensors, for a scalar on the right, and for one on the left; empty if there is none.
  std::string_view tensors;
  std::string_view scalar;
  std::string_view reversed;
  std::string_view doc;
  Symbol (*apply)(O a, O b, Name name);
  Result result = Result::promoted;

  /// The dtype that it works in, and the one that it gives, when its operands meet in `common`.
  DType working_type(DType common) const {
    if (result == Result::real) return real_type(common);
    return common == DType::boolean ? DType::int64 : common;
  }
  DType result_type(DType common) const {
    if (result == Result::truth) return DType::boolean;
    return result == Result::real ? real_type(common) : common;
  }
};

constexpr auto promoting_functions = std::to_array<Function>({
    {"_npi_add", "_npi_add_scalar", "", "a + b.", add},
    {"_npi_subtract", "_npi_subtract_scalar", "_npi_rsubtract_scalar", "a - b.", subtract},
    {"_npi_multiply", "_npi_multiply_scalar", "", "a * b.", multiply},
    {"_npi_true_divide", "_npi_true_divide_scalar", "_npi_rtrue_divide_scalar", "a / b. Integers give float32.", divide,
     Result::real},
    {"_npi_mod", "_npi_mod_scalar", "_npi_rmod_scalar", "The remainder of a / b, with the sign of b.", mod},
    {"_npi_power", "_npi_power_scalar", "_npi_rpower_scalar", "a to the power b.", power},
    {"_npi_arctan2", "", "", "The angle of the point with ordinate a and abscissa b.",
     [](O y, O x, Name name) { return atan2(*y.symbol, *x.symbol, name); }, Result::real},
    {"_npi_equal", "_npi_equal_scalar", "", "Whether a = b.", equal, Result::truth},
    {"_npi_not_equal", "_npi_not_equal_scalar", "", "Whether a differs from b.", not_equal, Result::truth},
    {"_npi_greater", "_npi_greater_scalar", "", "Whether a > b.", greater, Result::truth},
    {"_npi_greater_equal", "_npi_greater_equal_scalar", "", "Whether a >= b.", greater_equal, Result::truth},
    {"_npi_less", "_npi_less_scalar", "", "Whether a < b.", less, Result::truth},
    {"_npi_less_equal", "_npi_less_equal_scalar", "", "Whether a <= b.", less_equal, Result::truth},
    {"_npi_logical_and", "_npi_logical_and_scalar", "", "Whether neither a nor b is zero.", logical_and, Result::truth},
    {"_npi_logical_or", "_npi_logical_or_scalar", "", "Whether a or b is not zero.", logical_or, Result::truth},
    {"_npi_logical_xor", "_npi_logical_xor_scalar", "", "Whether exactly one of a and b is zero.", logical_xor,
     Result::truth},
});

struct OfTensors {
  const Function* function = nullptr;
  std::string_view name;
  std::string_view doc;

  void relate(const Rule& r) const {
    const std::array types{r.type(any_dtype), r.type(any_dtype)};
    const std::array shapes{r.dims(), r.dims()};
    r.input("lhs", types[0], shapes[0]);
    r.input("rhs", types[1], shapes[1]);
    const auto choose = [f = function](DType a, DType b) { return f->result_type(promoted(a, b)); };
    r.output(combined_type(r, types[0], types[1], choose), r.broadcast(shapes[0], shapes[1]));
  }
  Symbol expand(const Expansion& e) const {
    const DType working = function->working_type(promoted(e.input(0).dtype(), e.input(1).dtype()));
    return core::as(e.output_type().dtype,
                    function->apply(core::as(working, e.input(0)), core::as(working, e.input(1)), {}));
  }
};

struct WithScalar {
  const Function* function = nullptr;
  std::string_view name;
  std::string_view doc;
  bool reversed = false;
  double scalar = 1;
  bool is_int = true;

  void fields(Fields& f) {
    f("scalar", scalar, reversed ? "The left operand." : "The right operand.");
    f("is_int", is_int, "Whether the scalar was written as an integer. If not, integer data becomes floating.");
  }

  /// PromotingWhere the data meets the scalar.
  DType common(DType data) const {
    if (is_floating(data) || function->result == Result::real) return data;
    return is_int ? (data == DType::boolean ? DType::int64 : data) : DType::float64;
  }

  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims shape = r.dims();
    r.input("data", t, shape);
    r.output(derived_type(r, t, [this](DType data) { return function->result_type(common(data)); }), shape);
  }
  Symbol expand(const Expansion& e) const {
    const Symbol x = core::as(function->working_type(common(e.input().dtype())), e.input());
    return core::as(e.output_type().dtype, reversed ? function->apply(scalar, x, {}) : function->apply(x, scalar, {}));
  }
};

struct Predicate {
  std::string_view name;
  std::string_view doc;
  Symbol (*holds)(S x) = nullptr;

  static void relate(const Rule& r) {
    const Dims shape = r.dims();
    r.input("data", r.type(any_dtype), shape);
    r.output(r.type(DType::boolean), shape);
  }
  Symbol expand(const Expansion& e) const {
    return core::as(DType::boolean, holds(core::as(real_type(e.input().dtype()), e.input())));
  }
};

constexpr double infinity = std::numeric_limits<double>::infinity();

constexpr auto predicates = std::to_array<Predicate>({
    {"_npi_logical_not", "Whether x is zero.", [](S x) { return equal(x, 0); }},
    {"_npi_isnan", "Whether x is NaN.", [](S x) { return not_equal(x, x); }},
    {"_npi_isinf", "Whether x is infinite.", [](S x) { return equal(abs(x), infinity); }},
    {"_npi_isfinite", "Whether x is neither infinite nor NaN.", [](S x) { return less(abs(x), infinity); }},
});

/// A choice between x and y, of which either may be a number.
template <bool x_is_number, bool y_is_number>
struct PromotingWhere {
  static constexpr std::string_view name = x_is_number ? (y_is_number ? "_npi_where_scalar2" : "_npi_where_lscalar")
                                                       : (y_is_number ? "_npi_where_rscalar" : "_npi_where");
  static constexpr std::string_view doc = "x where the condition is not zero, and y elsewhere, with broadcasting.";
  double x = 0;
  double y = 0;

  void fields(Fields& f) {
    if (x_is_number) f(y_is_number ? "x" : "scalar", x, "The value of x.");
    if (y_is_number) f(x_is_number ? "y" : "scalar", y, "The value of y.");
  }
  void relate(const Rule& r) const {
    const Type t = x_is_number && y_is_number ? r.type(DType::float32) : r.type(any_dtype);
    Dims all = r.dims();
    r.input("condition", r.type(any_dtype), all);
    for (const auto& [port, is_number] : {std::pair("x", x_is_number), std::pair("y", y_is_number)}) {
      if (is_number) continue;
      const Dims shape = r.dims();
      r.input(port, t, shape);
      all = r.broadcast(all, shape);
    }
    r.output(t, all);
  }
  Symbol expand(const Expansion& e) const {
    const DType dtype = e.output_type().dtype;
    return core::select(e.input("condition"), x_is_number ? core::full({}, x, dtype) : e.input("x"),
                        y_is_number ? core::full({}, y, dtype) : e.input("y"));
  }
};

}  // namespace

Symbol broadcast_where(const Symbol& condition, const Symbol& x, const Symbol& y, Name name) {
  return make(PromotingWhere<false, false>{}, {condition, x, y}, name);
}

void add_numpy_arithmetic_ops(Registry& ops) {
  for (const Function& f : promoting_functions) {
    ops.add(OfTensors{&f, f.tensors, f.doc}, {});
    if (!f.scalar.empty()) ops.add(WithScalar{&f, f.scalar, f.doc}, {});
    if (!f.reversed.empty()) ops.add(WithScalar{&f, f.reversed, f.doc, true}, {});
  }
  for (const Predicate& predicate : predicates) ops.add(predicate, {});
  ops.add<PromotingWhere<false, false>>();
  ops.add<PromotingWhere<true, false>>();
  ops.add<PromotingWhere<false, true>>();
  ops.add<PromotingWhere<true, true>>();
}

}  // namespace symgraph

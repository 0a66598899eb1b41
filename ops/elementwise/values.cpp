// Element-wise operators that pass values on, choose among them or convert them.

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

using core::SameType;

struct Identity : SameType<any_dtype> {
  static constexpr std::string_view name = "_copy", doc = "The input itself.";

  static void traits(Traits& t) { t.keeps_terms = true; }
  static Symbol expand(const Expansion& e) { return e.input(); }
};

struct BlockGrad : SameType<any_dtype> {
  static constexpr std::string_view name = "BlockGrad", doc = "The input itself; no gradient flows back through it.";

  static void traits(Traits& t) { t.blocks_gradient = true; }
  static View prepare(const Binder& b) { return b.input(); }
  static void gradient(Backward& /*g*/) {}
};

struct GradientMultiplier : SameType<floating> {
  static constexpr std::string_view name = "_contrib_gradientmultiplier",
                                    doc = "The input itself; the gradient that flows back through it is scaled.";
  double scalar = 1;

  void fields(Fields& f) { f("scalar", scalar, "Multiplies the gradient."); }
  static View prepare(const Binder& b) { return b.input(); }
  void gradient(Backward& g) const { g.set(0, g.output_grad() * scalar); }
};

struct IdentityLike {
  static constexpr std::string_view name = "_identity_with_attr_like_rhs",
                                    doc = "lhs itself, which must have the shape and dtype of rhs.";

  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Dims shape = r.dims();
    r.input("lhs", t, shape);
    r.input("rhs", t, shape);
    r.output(t, shape);
  }
  static Symbol expand(const Expansion& e) { return e.input("lhs"); }
};

struct ZerosLike : SameType<any_dtype> {
  static constexpr std::string_view name = "zeros_like", doc = "Zeros of the input's shape and dtype.";

  static Symbol expand(const Expansion& e) { return core::full_like(e.input(), 0); }
};

struct OnesLike : SameType<any_dtype> {
  static constexpr std::string_view name = "ones_like", doc = "Ones of the input's shape and dtype.";

  static Symbol expand(const Expansion& e) { return core::full_like(e.input(), 1); }
};

struct Clip : SameType<numeric> {
  static constexpr std::string_view name = "clip",
                                    doc = "Limits each element to a range. The gradient passes at both bounds.";
  double a_min = 0;
  double a_max = 0;

  void fields(Fields& f) {
    f("a_min", a_min, "The lower bound.").required();
    f("a_max", a_max, "The upper bound.").required();
  }
  Expr prepare(const Binder& b) const { return math::minimum(math::maximum(b.input(), a_min), a_max); }
  static void gradient(Backward& g) { g.set(0, core::masked(equal(g.input(), g.output()), g.output_grad())); }
};

struct Cast {
  static constexpr std::string_view name = "Cast", doc = "Converts the dtype. Floats truncate to integers, which wrap.";
  DType dtype = DType::float32;

  static void traits(Traits& t) { t.keeps_terms = true; }
  void fields(Fields& f) { f("dtype", dtype, "The output's dtype.").required(); }
  void relate(const Rule& r) const {
    const Dims shape = r.dims();
    r.input("data", r.type(every_dtype), shape);
    r.output(r.type(dtype), shape);
  }
  View prepare(const Binder& b) const {
    const View& x = b.input();
    // Kernels see the upper half of uint64 as negative.
    if (x.dtype == DType::uint64 && is_floating(dtype)) {
      const Expr real = Expr(x).cast(DType::float64);
      return b.program().map(math::select(real < 0, real + 0x1p64, real), dtype);
    }
    if (dtype == DType::uint64 && is_floating(x.dtype))
      return b.program().map(math::select(Expr(x) >= 0x1p63, Expr(x) - 0x1p64, x), dtype);
    return b.program().convert(x, dtype);
  }
  static void gradient(Backward& g) { g.set(0, core::as(g.input().dtype(), g.output_grad())); }
};

struct Where {
  static constexpr std::string_view
      name = "where",
      doc = "x where the condition is not zero, and y elsewhere. A vector condition chooses along the first axis.";

  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Type condition_type = r.type(any_dtype);
    const Dims condition = r.dims();
    const Dims shape = r.dims();
    r.input("condition", condition_type, condition);
    r.input("x", t, shape);
    r.input("y", t, shape);
    r.output(t, shape);
    r.when_ranked(condition, [=](const Rule& r, const std::vector<Dim>& axes) {
      r.same_shape(shape, axes.size() == 1 ? Pattern{axes[0], r.dims()} : Pattern(condition));
    });
    r.prefer(condition, shape);
    r.prefer(condition_type, t);
  }
  static Symbol expand(const Expansion& e) {
    const Symbol& condition = e.input("condition");
    const Symbol& x = e.input("x");
    return core::select(condition.rank() == 1 ? core::along_axis(condition, 0, x.rank()) : condition, x, e.input("y"));
  }
};

struct AddN {
  static constexpr std::string_view name = "add_n", doc = "The sum of any number of tensors of one shape.";
  int64_t num_args = 1;

  void fields(Fields& f) { f.input_count(num_args); }
  void relate(const Rule& r) const {
    const Type t = r.type(numeric);
    const Dims shape = r.dims();
    for (int64_t i = 0; i < num_args; ++i) r.input(fmt::format("arg{}", i), t, shape);
    r.output(t, shape);
  }
  static Symbol expand(const Expansion& e) {
    Symbol total = core::widen(e.input(0));
    for (size_t i = 1; i < e.inputs().size(); ++i) total = total + core::widen(e.input(i));
    return core::as(e.output_type().dtype, total);
  }
};

struct Assign {
  static constexpr std::string_view
      name = "_assign",
      doc = "In training, overwrites the variable `target` with `value`. The output is empty.";

  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Dims shape = r.dims();
    r.state("target", t, shape);
    r.input("value", t, shape);
    r.output(t, {0});
  }
  static std::vector<Symbol> expand(const Expansion& e) {
    return {core::full({0}, 0, e.output_type().dtype), e.input("value")};
  }
};

}  // namespace

Symbol identity(const Symbol& x, Name name) { return make(Identity{}, {x}, name); }
Symbol stop_gradient(const Symbol& x, Name name) { return make(BlockGrad{}, {x}, name); }
Symbol zeros_like(const Symbol& data, Name name) { return make(ZerosLike{}, {data}, name); }
Symbol ones_like(const Symbol& data, Name name) { return make(OnesLike{}, {data}, name); }
Symbol clip(const Symbol& x, double low, double high, Name name) { return make(Clip{{}, low, high}, {x}, name); }
Symbol cast(const Symbol& x, DType dtype, Name name) { return make(Cast{dtype}, {x}, name); }
Symbol add_n(const std::vector<Symbol>& terms, Name name) { return make(AddN{std::ssize(terms)}, terms, name); }

Symbol scale_gradient(const Symbol& x, double factor, Name name) {
  return make(GradientMultiplier{{}, factor}, {x}, name);
}

Symbol identity_like(const Symbol& x, const Symbol& other, Name name) { return make(IdentityLike{}, {x, other}, name); }

Symbol where(const Symbol& condition, const Symbol& x, const Symbol& y, Name name) {
  return make(Where{}, {condition, x, y}, name);
}

Symbol assign(const Symbol& target, const Symbol& value, Name name) {
  require(target.op().empty(), "only a variable can be assigned to, and \"{}\" is not one", target.name());
  return make(Assign{}, {target, value}, name);
}

void add_value_ops(Registry& ops) {
  ops.add<Identity>({"identity", "_copyto", "_CrossDeviceCopy", "_np_copy", "_npi_copy", "_npi_copyto"});
  ops.add<BlockGrad>({"stop_gradient", "_npx_stop_gradient"});
  ops.add<GradientMultiplier>();
  ops.add<IdentityLike>();
  ops.add<ZerosLike>({"_np_zeros_like"});
  ops.add<OnesLike>({"_np_ones_like"});
  ops.add<Clip>({"_npi_clip"});
  ops.add<Cast>({"cast", "_npi_cast", "_npx_cast"});
  ops.add<Where>();
  ops.add<AddN>({"ElementWiseSum", "_npx_add_n"});
  ops.add<Assign>();
}

}  // namespace symgraph

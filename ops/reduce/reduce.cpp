#include "symgraph/ops/reduce.hpp"

#include <limits>

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/reduce/reduced_axes.hpp"

namespace symgraph {
namespace {

struct ReduceFunction {
  std::string_view name;
  std::string_view doc;
  Symbol (*reduce)(const Symbol& x, const std::vector<int>& axes);
  DTypeSet dtypes = numeric;
  /// Whether reducing every axis leaves none, rather than MXNet's one.
  bool makes_scalars = false;
};

Symbol sum_of_numbers(const Symbol& x, const std::vector<int>& axes) {
  return core::sum_over(core::masked(equal(x, x), x), axes);
}

Symbol product_of_numbers(const Symbol& x, const std::vector<int>& axes) {
  return product_over(core::select(equal(x, x), x, core::full({}, 1, x.dtype())), axes);
}

Symbol log_sum_exp(const Symbol& data, const std::vector<int>& axes) {
  const Symbol x = core::widen(data);
  const Symbol largest = core::reduce(Reduction::max, stop_gradient(x), axes);
  // Any shift gives the same result, but an infinite one would give NaN.
  const Symbol shift = core::masked(less(abs(largest), std::numeric_limits<double>::infinity()), largest);
  return core::as(data.dtype(), log(core::sum_over(exp(x - shift), axes)) + shift);
}

constexpr ReduceFunction sums{"sum", "The sum over some axes.", core::sum_over};
constexpr ReduceFunction means{"mean", "The mean over some axes.", core::mean_over};
constexpr ReduceFunction products{"prod", "The product over some axes.", product_over};
constexpr ReduceFunction nan_sums{"nansum", "The sum over some axes, with NaN as 0.", sum_of_numbers};
constexpr ReduceFunction nan_products{"nanprod", "The product over some axes, with NaN as 1.", product_of_numbers};
constexpr ReduceFunction maxima{"max", "The maximum over some axes. Each tied element gets the whole gradient.",
                                extreme<Reduction::max>};
constexpr ReduceFunction minima{"min", "The minimum over some axes. Each tied element gets the whole gradient.",
                                extreme<Reduction::min>};
constexpr ReduceFunction log_sums{"reduce_logsumexp", "log(sum(e^x)) over some axes, without overflow.", log_sum_exp,
                                  floating, true};

template <const ReduceFunction& function>
struct ReduceOp : Reduce {
  static constexpr std::string_view name = function.name, doc = function.doc;

  static void traits(Traits& t) { t.sums_terms = &function == &sums; }
  void fields(Fields& f) {
    f("axis", axis,
      function.makes_scalars ? "The axes to reduce; empty means all, which gives a scalar."
                             : "The axes to reduce; empty means all, which gives the shape (1,).");
    f("keepdims", keepdims, "Keep the reduced axes, with an extent of 1.");
    f("exclude", exclude, "Reduce the axes that are not listed.");
  }

  ReducedAxes axes() const { return {axes_or_all(axis), keepdims, exclude, function.makes_scalars}; }

  void relate(const Rule& r) const {
    const Type t = r.type(function.dtypes);
    const Dims data = r.dims();
    r.input("data", t, data);
    r.output(t, axes().output_shape(r, data));
  }
  Symbol expand(const Expansion& e) const {
    return core::reshape_to(function.reduce(e.input(), axes().of(e.input().rank())), e.output_type().shape);
  }
};

struct NormOp : Norm {
  static constexpr std::string_view name = "norm", doc = "The 1-norm or 2-norm over some axes. Its gradient at 0 is 0.";

  void fields(Fields& f) {
    f("ord", ord, "Which norm.").between(1, 2);
    f("axis", axis, "The axes to reduce; empty means all, which gives the shape (1,).");
    f("out_dtype", out_dtype, "The output's dtype, if not the data's.");
    f("keepdims", keepdims, "Keep the reduced axes, with an extent of 1.");
  }

  ReducedAxes axes() const { return {axes_or_all(axis), keepdims}; }

  void relate(const Rule& r) const {
    const Type t = r.type(out_dtype ? numeric : floating);
    const Dims data = r.dims();
    r.input("data", t, data);
    r.output(out_dtype ? r.type(*out_dtype) : t, axes().output_shape(r, data));
  }
  Symbol expand(const Expansion& e) const {
    const std::vector<int> over = axes().of(e.input().rank());
    const bool is_exact =
        out_dtype && (!is_floating(*out_dtype) || !is_floating(e.input().dtype()) || out_dtype == DType::float64);
    const Symbol length =
        ord == 1 ? core::sum_over(abs(core::widen(e.input())), over)
                 : core::euclidean_norm(is_exact ? core::as(DType::float64, e.input()) : core::widen(e.input()), over);
    return core::reshape_to(core::as(e.output_type().dtype, length), e.output_type().shape);
  }
};

struct MomentsOp : Moments {
  static constexpr std::string_view name = "moments", doc = "The mean and the biased variance over some axes.";

  void fields(Fields& f) {
    f("axes", axes, "The axes to reduce; empty means all, which gives the shape (1,).");
    f("keepdims", keepdims, "Keep the reduced axes, with an extent of 1.");
  }

  ReducedAxes reduced() const { return {axes_or_all(axes), keepdims}; }

  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims data = r.dims();
    r.input("data", t, data);
    const Dims output = reduced().output_shape(r, data);
    r.output(t, output, "mean");
    r.output(t, output, "variance");
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    const std::vector<int> over = reduced().of(e.input().rank());
    const Symbol x = core::widen(e.input());
    const Symbol centre = core::mean_over(x, over);
    const auto& [shape, dtype] = e.output_type();
    return {core::reshape_to(core::as(dtype, centre), shape),
            core::reshape_to(core::as(dtype, core::mean_over(square(x - centre), over)), shape)};
  }
};

}  // namespace

Symbol sum(const Symbol& data, const Reduce& attributes, Name name) {
  return make(ReduceOp<sums>{attributes}, {data}, name);
}
Symbol mean(const Symbol& data, const Reduce& attributes, Name name) {
  return make(ReduceOp<means>{attributes}, {data}, name);
}
Symbol prod(const Symbol& data, const Reduce& attributes, Name name) {
  return make(ReduceOp<products>{attributes}, {data}, name);
}
Symbol max(const Symbol& data, const Reduce& attributes, Name name) {
  return make(ReduceOp<maxima>{attributes}, {data}, name);
}
Symbol min(const Symbol& data, const Reduce& attributes, Name name) {
  return make(ReduceOp<minima>{attributes}, {data}, name);
}
Symbol reduce_logsumexp(const Symbol& data, const Reduce& attributes, Name name) {
  return make(ReduceOp<log_sums>{attributes}, {data}, name);
}
Symbol norm(const Symbol& data, const Norm& attributes, Name name) { return make(NormOp{attributes}, {data}, name); }
Symbol moments(const Symbol& data, const Moments& attributes, Name name) {
  return make(MomentsOp{attributes}, {data}, name);
}

void add_reduce_ops(Registry& ops) {
  ops.add<ReduceOp<sums>>({"sum_axis"});
  ops.add<ReduceOp<means>>();
  ops.add<ReduceOp<maxima>>({"max_axis"});
  ops.add<ReduceOp<minima>>({"min_axis"});
  ops.add<ReduceOp<log_sums>>();
  ops.add<ReduceOp<products>>();
  ops.add<ReduceOp<nan_sums>>();
  ops.add<ReduceOp<nan_products>>();
  ops.add<NormOp>();
  ops.add<MomentsOp>();
}

}  // namespace symgraph

// NumPy's reductions. Reducing every axis gives a scalar, and an empty list of axes reduces none.

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/elementwise/promotion.hpp"
#include "symgraph/ops/elementwise/spellings.hpp"
#include "symgraph/ops/reduce/reduced_axes.hpp"

namespace symgraph {
namespace {

using Axes = const std::vector<int>&;

struct Reducing {
  /// None alone means all.
  std::vector<std::optional<int64_t>> axis{std::nullopt};
  bool keepdims = false;
  std::optional<DType> dtype;

  void fields(Fields& f) {
    f("axis", axis, "The axes to reduce; None means all.");
    f("keepdims", keepdims, "Keep the reduced axes, with an extent of 1.");
    f("dtype", dtype, "The output's dtype, if not the one that follows from the data's.");
  }

  ReducedAxes axes() const {
    ReducedAxes reduced{.keepdims = keepdims, .makes_scalars = true};
    if (axis.size() == 1 && !axis[0]) return reduced;
    std::vector<int64_t>& listed = reduced.listed.emplace();
    for (const std::optional<int64_t> entry : axis) {
      if (!entry) fail("None cannot be one of several axes");
      listed.push_back(*entry);
    }
    return reduced;
  }

  void relate_reduction(const Rule& r, DType (*usual_type)(DType)) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    r.input("data", t, data);
    r.output(dtype ? r.type(*dtype) : derived_type(r, t, usual_type), axes().output_shape(r, data));
  }

  /// The data in the output's dtype, but never narrowed to a half type.
  static Symbol operand(const Expansion& e) {
    const DType result = e.output_type().dtype;
    return core::as(is_floating(result) ? compute_type(result) : result, e.input());
  }
  static Symbol as_output(const Expansion& e, const Symbol& reduced) {
    return core::reshape_to(core::as(e.output_type().dtype, reduced), e.output_type().shape);
  }
};

DType counting_type(DType dtype) { return dtype == DType::boolean ? DType::int64 : dtype; }
DType own_type(DType dtype) { return dtype; }
DType truth_type(DType /*dtype*/) { return DType::boolean; }

struct ReductionRule {
  /// The name, then the aliases.
  std::string_view names;
  std::string_view doc;
  Symbol (*reduce)(const Symbol& x, Axes axes);
  DType (*usual_type)(DType data);
};

constexpr auto reduction_rules = std::to_array<ReductionRule>({
    {"_np_sum _npi_sum", "The sum over some axes. bool gives int64.", core::sum_over, counting_type},
    {"_np_prod _np_product _npi_prod", "The product over some axes. bool gives int64.", product_over, counting_type},
    {"_npi_mean", "The mean over some axes. Integers give float32.", core::mean_over, real_type},
    {"_np_max _np_amax _npi_max _npi_amax", "The maximum over some axes.", extreme<Reduction::max>, own_type},
    {"_np_min _np_amin _npi_min _npi_amin", "The minimum over some axes.", extreme<Reduction::min>, own_type},
    {"_np_any _np_sometrue _npi_any", "Whether any element along some axes is not zero.",
     [](const Symbol& x, Axes axes) { return core::sum_over(core::widen(x), axes); }, truth_type},
    {"_np_all _npi_all", "Whether no element along some axes is zero.",
     [](const Symbol& x, Axes axes) { return product_over(core::widen(x), axes); }, truth_type},
});

struct PromotingReduction : Reducing {
  const ReductionRule* function = nullptr;
  std::string_view name;
  std::string_view doc;
  std::optional<double> initial;

  void traits(Traits& t) const { t.sums_terms = function->reduce == core::sum_over; }
  void fields(Fields& f) {
    Reducing::fields(f);
    f("initial", initial, "Must be None, as in MXNet.");
  }
  void relate(const Rule& r) const {
    relate_reduction(r, function->usual_type);
    require(!initial, "initial must be None");
  }
  Symbol expand(const Expansion& e) const {
    return as_output(e, function->reduce(operand(e), axes().of(e.input().rank())));
  }
};

template <bool takes_root>
struct Spread : Reducing {
  static constexpr std::string_view name = takes_root ? "_npi_std" : "_npi_var";
  static constexpr std::string_view doc =
      takes_root ? "The standard deviation over some axes." : "The variance over some axes.";
  int64_t ddof = 0;

  void fields(Fields& f) {
    Reducing::fields(f);
    f("ddof", ddof, "What is taken from the number of elements, to give the divisor.");
  }
  void relate(const Rule& r) const {
    relate_reduction(r, real_type);
    require(!dtype || is_floating(*dtype), "dtype must be a floating one");
  }
  Symbol expand(const Expansion& e) const {
    const Symbol x = operand(e);
    const std::vector<int> over = axes().of(x.rank());
    const Symbol centred = x - core::mean_over(x, over);
    const double divisor = std::max(core::count_over(x.shape(), over) - static_cast<double>(ddof), 0.0);
    return as_output(e, takes_root ? core::euclidean_norm(centred, over, 1 / divisor)
                                   : core::sum_over(square(centred), over) / divisor);
  }
};

}  // namespace

void add_numpy_reduce_ops(Registry& ops) {
  for (const ReductionRule& f : reduction_rules)
    ops.add(PromotingReduction{{}, &f, first_word(f.names), f.doc}, later_words(f.names));
  ops.add<Spread<false>>();
  ops.add<Spread<true>>();
}

}  // namespace symgraph

#include "symgraph/ops/sources.hpp"

#include <cmath>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/shape/open_shape.hpp"

namespace symgraph {
namespace {

/// Up to here float64 holds every position.
constexpr double longest_sequence = 0x1p53;

struct FillOp : Fill {
  void list_fields(Fields& f, bool needs_shape) {
    f("shape", shape, "The output's shape. An extent of 0 follows from where the output is used, or else is empty.")
        .is_required = needs_shape;
    f("dtype", dtype, "The output's dtype.");
  }
  void relate(const Rule& r) const { r.output(r.type(dtype), open_shape(r, shape)); }
};

template <int value>
struct FixedFill : FillOp {
  static constexpr std::string_view name = value == 0 ? "_zeros" : "_ones";
  static constexpr std::string_view doc = value == 0 ? "Zeros." : "Ones.";

  void fields(Fields& f) { list_fields(f, value != 0); }
  Symbol expand(const Expansion& e) const { return core::full(e.output_type().shape, value, dtype); }
};

struct Full : FillOp {
  static constexpr std::string_view name = "_full", doc = "One number everywhere.";
  double value = 0;

  void fields(Fields& f) {
    list_fields(f, true);
    f("value", value, "The number.").required();
  }
  Symbol expand(const Expansion& e) const { return core::full(e.output_type().shape, value, dtype); }
};

struct UntypedZeros {
  static constexpr std::string_view name = "_zeros_without_dtype",
                                    doc = "Zeros of the dtype that the output's use asks for.";
  std::optional<Shape> shape;
  int64_t dtype = -1;

  void fields(Fields& f) {
    f("shape", shape, "As for _zeros.");
    f("dtype", dtype, "MXNet's code for an unknown dtype.").between(-1, -1);
  }
  void relate(const Rule& r) const { r.output(r.type(any_dtype), open_shape(r, shape)); }
  static Symbol expand(const Expansion& e) { return core::full(e.output_type().shape, 0, e.output_type().dtype); }
};

struct FullLike {
  static constexpr std::string_view name = "_npi_full_like", doc = "One number everywhere, in the input's shape.";
  double fill_value = 0;
  std::optional<DType> dtype;

  void fields(Fields& f) {
    f("fill_value", fill_value, "The number.").required();
    f("dtype", dtype, "The output's dtype, if not the input's.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims shape = r.dims();
    r.input("data", t, shape);
    r.output(dtype ? r.type(*dtype) : t, shape);
  }
  Symbol expand(const Expansion& e) const {
    return core::full(e.output_type().shape, fill_value, e.output_type().dtype);
  }
};

template <bool numpy>
struct EyeOp : Eye {
  static constexpr std::string_view name = numpy ? "_npi_eye" : "_eye",
                                    doc = "A matrix with ones on one diagonal, and zeros elsewhere.";
  std::optional<int64_t> numpy_columns;

  void fields(Fields& f) {
    f("N", rows, "The number of rows.").required().between(0, longest_sequence);
    if (numpy) f("M", numpy_columns, "The number of columns; None means N.").between(0, longest_sequence);
    if (!numpy) f("M", columns, "The number of columns; 0 means N.").between(0, longest_sequence);
    f("k", diagonal, "The diagonal; positive ones are above the main one.");
    f("dtype", dtype, "The output's dtype.");
  }

  int64_t width() const { return numpy_columns.value_or(columns == 0 ? rows : columns); }

  void relate(const Rule& r) const { r.output(r.type(dtype), {r.dim("N", rows), r.dim("M", width())}); }
  Symbol expand(const Expansion& /*e*/) const {
    const Symbol offset = core::positions({width()}) - core::positions({rows, 1});
    return core::as(dtype, equal(offset, static_cast<double>(diagonal)));
  }
};

template <bool numpy>
struct ArangeOp : Arange {
  static constexpr std::string_view name = numpy ? "_npi_arange" : "_arange";
  static constexpr std::string_view doc = numpy
                                              ? "start, start + step, ... short of stop."
                                              : "start, start + step, ... short of stop. The range must not be empty.";
  bool infer_range = false;

  void fields(Fields& f) {
    f("start", start, "The first value.").required();
    f("stop", stop, "The bound; with None the range is from 0 up to start.");
    f("step", step, "The distance between values.");
    f("repeat", repeat, "How many times each value appears.").between(1, INT32_MAX);
    f("infer_range", infer_range, "Without stop, go on from start for as long as the output's use asks.");
    f("dtype", dtype, "The output's dtype.");
  }

  double first() const { return stop || infer_range ? start.value : 0; }

  void relate(const Rule& r) const {
    const Dim values = r.dim();
    r.output(r.type(dtype), {values * repeat});
    require(step.fed || step.value != 0, "step cannot be 0");
    if (start.fed || step.fed || (stop ? stop->fed : infer_range)) return;
    const double bound = stop.value_or(start).value;
    const double count = std::max(std::ceil((bound - first()) / step.value), 0.0);
    require((numpy || count >= 1) && count <= longest_sequence, "the range from {} to {} in steps of {} is {}", first(),
            bound, step.value, count >= 1 ? "too long" : "empty");
    r.same(values, static_cast<int64_t>(count));
  }
  Symbol expand(const Expansion& e) const {
    const Shape& shape = e.output_type().shape;
    const Shape column{shape[0] / repeat, 1};
    // As in NumPy, integers go up by a whole step.
    const auto held = [this](double number) { return is_floating(dtype) ? number : std::trunc(number); };
    const Symbol index = core::as(DType::float64, core::positions(column));
    const Symbol exact = index * held(step.value) + held(first());
    const Symbol values = core::as(dtype, is_floating(dtype) ? exact : core::as(DType::int64, exact));
    return core::reshape_to(core::broadcast_to(values, {column[0], repeat}), shape);
  }
};

struct LinspaceOp : Linspace {
  static constexpr std::string_view name = "_linspace", doc = "Evenly spaced values from start to stop.";

  void fields(Fields& f) {
    f("start", start, "The first value.").required();
    f("stop", stop, "The end of the interval.").required();
    f("num", num, "The number of values.").required().between(0, longest_sequence);
    f("endpoint", endpoint, "Make the last value stop, rather than one step short of it.");
    f("dtype", dtype, "The output's dtype.");
  }
  void relate(const Rule& r) const { r.output(r.type(dtype), {r.dim("num", num)}); }
  Symbol expand(const Expansion& /*e*/) const {
    const auto steps = static_cast<double>(std::max<int64_t>(num.value - (endpoint ? 1 : 0), 1));
    const Symbol index = core::as(DType::float64, core::positions({num.value}));
    return core::as(dtype, index * (stop.value - start.value) / steps + start.value);
  }
};

}  // namespace

Symbol zeros(const Fill& attributes, Name name) { return make(FixedFill<0>{{attributes}}, {}, name); }
Symbol ones(const Fill& attributes, Name name) { return make(FixedFill<1>{{attributes}}, {}, name); }
Symbol full(double value, const Fill& attributes, Name name) { return make(Full{{attributes}, value}, {}, name); }
Symbol eye(const Eye& attributes, Name name) { return make(EyeOp<false>{attributes}, {}, name); }
Symbol arange(const Arange& attributes, Name name) { return make(ArangeOp<false>{attributes}, {}, name); }
Symbol linspace(const Linspace& attributes, Name name) { return make(LinspaceOp{attributes}, {}, name); }

void add_source_ops(Registry& ops) {
  ops.add<FixedFill<0>>({"_npi_zeros"});
  ops.add<FixedFill<1>>({"_npi_ones"});
  ops.add<Full>({"_npi_full"});
  ops.add<UntypedZeros>();
  ops.add<FullLike>();
  ops.add<EyeOp<false>>();
  ops.add<EyeOp<true>>();
  ops.add<ArangeOp<false>>();
  ops.add<ArangeOp<true>>();
  ops.add<LinspaceOp>({"_npi_linspace"});
}

}  // namespace symgraph

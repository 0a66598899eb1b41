// The conversions that MXNet's automatic mixed precision puts into a graph.

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/elementwise/promotion.hpp"

namespace symgraph {
namespace {

struct AmpCast {
  static constexpr std::string_view name = "amp_cast",
                                    doc = "Converts floating data, and passes any other on as it is.";
  DType dtype = DType::float32;

  void fields(Fields& f) { f("dtype", dtype, "What floating data becomes.").required(); }
  void relate(const Rule& r) const {
    const Dims shape = r.dims();
    const Type from = r.type(any_dtype);
    const Type to = r.type(any_dtype);
    r.input("data", from, shape);
    r.output(to, shape);
    r.when_known(from,
                 [this, to](const Rule& r, DType given) { r.same(to, r.type(is_floating(given) ? dtype : given)); });
    r.prefer(to, r.type(dtype));
  }
  static Symbol expand(const Expansion& e) { return core::as(e.output_type().dtype, e.input()); }
};

DType narrower(DType a, DType b) { return is_floating(b) && (!is_floating(a) || size_of(b) < size_of(a)) ? b : a; }

struct AmpMulticast {
  static constexpr std::string_view name = "amp_multicast",
                                    doc = "Converts the floating inputs to the widest of their dtypes.";
  int64_t num_outputs = 1;
  bool cast_narrow = false;

  void fields(Fields& f) {
    f("num_outputs", num_outputs, "The number of inputs, and of outputs.").required().between(1, Fields::most_ports);
    f("cast_narrow", cast_narrow, "Convert to the narrowest floating dtype instead.");
  }
  void relate(const Rule& r) const {
    std::vector<Type> types;
    std::vector<Dims> shapes;
    Type common{};
    for (int64_t i = 0; i < num_outputs; ++i) {
      const Type t = types.emplace_back(r.type(any_dtype));
      r.input(fmt::format("data{}", i), t, shapes.emplace_back(r.dims()));
      common = i == 0 ? t : combined_type(r, common, t, cast_narrow ? narrower : promoted);
    }
    const auto if_floating = [](DType given, DType target) { return is_floating(given) ? target : given; };
    for (int64_t i = 0; i < num_outputs; ++i)
      r.output(combined_type(r, types[i], common, if_floating), shapes[i], fmt::format("output{}", i));
  }
  static std::vector<Symbol> expand(const Expansion& e) {
    std::vector<Symbol> outputs = e.inputs();
    for (size_t i = 0; i < outputs.size(); ++i) outputs[i] = core::as(e.output_type(i).dtype, outputs[i]);
    return outputs;
  }
};

}  // namespace

void add_mixed_precision_ops(Registry& ops) {
  ops.add<AmpCast>({"_npi_amp_cast"});
  ops.add<AmpMulticast>({"_npi_amp_multicast"});
}

}  // namespace symgraph

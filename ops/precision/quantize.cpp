#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/nn.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/precision/quantize.inl"
}

namespace symgraph {
namespace {

constexpr std::string_view quantize_source =
#include "symgraph/ops/precision/quantize.inl.text"
    ;

struct Quantizing : FakeQuant {
  void fields(Fields& f) {
    f("num_bits", num_bits, "There are 2^num_bits levels.").between(2, 16);
    f("narrow_range", narrow_range, "Leave out the lowest level.");
  }
};

struct NudgedRange : Quantizing {
  static constexpr std::string_view name = "_nudged_range", doc = "The outer levels, and the distance between levels.";

  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dims shape = r.dims();
    for (const char* input : {"min", "max"}) r.input(input, t, shape);
    for (const char* output : {"low", "high", "scale"}) r.output(t, shape, output);
  }
  std::vector<View> prepare(const Binder& b) const {
    Program& program = b.program();
    const auto& [shape, dtype] = b.output_type();
    std::vector<View> range;
    while (range.size() < 3) range.push_back(program.allocate(dtype, shape));
    const symgraph_kernel::Levels levels{narrow_range ? 1.0 : 0.0, static_cast<double>((1 << num_bits) - 1)};
    program.for_each(FunctorCall(SYMGRAPH_REAL_FUNCTOR(quantize_source, nudge_range, dtype), shape.elements(), levels)
                         .or_fail("min must be less than max"),
                     {program.plain(b.input("min")), program.plain(b.input("max"))}, range);
    return range;
  }
  static void gradient(Backward& /*g*/) {}
};

struct FakeQuantOp : Quantizing {
  static constexpr std::string_view
      name = "fake_quant",
      doc =
          "Rounds to evenly spaced levels from min to max, shifted so that 0 is one. min and max hold one element "
          "each, or one for each entry of the last axis. The gradient of a clamped element goes to its bound.";

  static void relate(const Rule& r) {
    const Type t = r.type({DType::float32, DType::float64});
    const Dims data = r.dims();
    const Dims min = r.dims();
    const Dims max = r.dims();
    r.input("data", t, data);
    r.input("min", t, min);
    r.input("max", t, max);
    r.output(t, data);
    const Dim ranges = r.elements(min);
    r.same(ranges, r.elements(max));
    r.when_known({ranges}, [=](const Rule& r, const Shape& count) {
      if (count[0] == 1) return;
      for (const Dims bound : {min, max}) r.same_shape(bound, {r.around(data, -1).axis});
    });
  }

  /// Its outputs broadcast to the data.
  Symbol nudged_range(const Expansion& e) const {
    const int64_t count = e.input("min").shape().elements();
    const Shape shape = count == 1 ? Shape() : Shape{count};
    return make(NudgedRange{*this}, {core::reshape_to(e.input("min"), shape), core::reshape_to(e.input("max"), shape)});
  }

  Symbol expand(const Expansion& e) const {
    const Symbol range = nudged_range(e);
    const Symbol low = range[0];
    const Symbol scale = range[2];
    return floor((minimum(maximum(e.input("data"), low), range[1]) - low) / scale + 0.5) * scale + low;
  }
  void gradient(Backward& g) const {
    const Symbol range = nudged_range(g);
    const Symbol& x = g.input("data");
    const auto pass_to = [&](const char* bound, const Symbol& clamped) {
      const Symbol total = core::sum_to(core::masked(clamped, g.output_grad()), range[0].shape());
      g.set(bound, core::reshape_to(total, g.input(bound).shape()));
    };
    g.set("data", core::masked(greater_equal(x, range[0]) * less_equal(x, range[1]), g.output_grad()));
    pass_to("min", less(x, range[0]));
    pass_to("max", greater(x, range[1]));
  }
};

}  // namespace

Symbol fake_quant(const Symbol& data, const Symbol& min, const Symbol& max, const FakeQuant& attributes, Name name) {
  return make(FakeQuantOp{{attributes}}, {data, min, max}, name);
}

void add_quantize_ops(Registry& ops) { ops.add<FakeQuantOp>(); }

}  // namespace symgraph

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph::core {
namespace {

struct Source {
  Shape shape;
  DType dtype = DType::int64;

  void fields(Fields& f) {
    f("shape", shape, "The output's shape.");
    f("dtype", dtype, "The output's dtype.");
  }
  void relate(const Rule& r) const { r.output(r.type(dtype), shape); }
};

struct Full : Source {
  static constexpr std::string_view name = "_constant", doc = "One number everywhere.";
  double value = 0;

  void fields(Fields& f) {
    Source::fields(f);
    f("value", value, "The number.");
  }
  Expr prepare(const Binder& /*b*/) const { return value; }
};

struct Positions : Source {
  static constexpr std::string_view name = "_positions", doc = "0, 1, 2, ... in row-major order.";

  View prepare(const Binder& /*b*/) const { return View::position(shape); }
};

struct Uniform : Source {
  static constexpr std::string_view name = "_counter_uniform", doc = "Counter-based random numbers in [0, 1).";
  int64_t stream = 0;
  int64_t draw = 0;

  void fields(Fields& f) {
    Source::fields(f);
    f("stream", stream, "The user's node.");
    f("draw", draw, "Which of that node's draws this is.");
  }
  Expr prepare(const Binder& b) const {
    return math::uniform(key_of_draw(b, stream, draw), View::position(shape), dtype);
  }
};

}  // namespace

Symbol full(const Shape& shape, double value, DType dtype) { return make(Full{{shape, dtype}, value}, {}); }

Symbol positions(const Shape& shape) { return make(Positions{{shape}}, {}); }

Symbol constants(const std::vector<double>& values, DType dtype) {
  std::vector<Symbol> entries;
  entries.reserve(values.size());
  for (const double value : values) entries.push_back(full({1}, value, dtype));
  return concat(entries, 0);
}

Symbol uniform(const Expansion& e, const Shape& shape, DType dtype, int64_t draw) {
  return uniform(e.random_stream(), shape, dtype, draw);
}

Symbol uniform(int64_t stream, const Shape& shape, DType dtype, int64_t draw) {
  return make(Uniform{{shape, dtype == DType::float64 ? dtype : DType::float32}, stream, draw}, {});
}

View key_of_draw(const Binder& b, int64_t stream, int64_t draw) {
  const Expr node_key = Expr(b.random_key()) + static_cast<double>(stream);
  return b.program().map(Expr(Primitive::random_bits, {node_key, static_cast<double>(draw)}), DType::int64);
}

}  // namespace symgraph::core

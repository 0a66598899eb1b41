#include "symgraph/ops/nn/pool.hpp"

#include <limits>

namespace symgraph::core {
namespace {

constexpr int taps_axis = 2;
constexpr double infinity = std::numeric_limits<double>::infinity();

double lowest(DType dtype) {
  switch (dtype) {
    case DType::float16: return -65504;
    case DType::bfloat16: return -0x1.fep127;
    case DType::float32: return std::numeric_limits<float>::lowest();
    case DType::float64: return std::numeric_limits<double>::lowest();
    default: return lowest_integer(dtype);
  }
}

/// 1 for each element of a window that is data, and 0 for padding.
Symbol is_inside(Shape data, const Window& window, DType dtype) {
  data[0] = data[1] = 1;
  return unfold(full(data, 1, dtype), window);
}

/// 1 for the first maximum of each window, or its first NaN.
Symbol is_first_maximum(const Symbol& data, const Window& window) {
  const Symbol columns = stop_gradient(unfold(widen(data), window, -infinity));
  const Symbol is_maximum = equal(columns, reduce(Reduction::max, columns, {taps_axis})) + not_equal(columns, columns);
  const int64_t taps = window.kernel.elements();
  const Symbol tap = positions({taps, 1});
  const Symbol candidate = select(is_maximum * is_inside(data.shape(), window, columns.dtype()), tap,
                                  full({}, static_cast<double>(taps), DType::int64));
  return equal(tap, reduce(Reduction::min, candidate, {taps_axis}));
}

struct PoolBase {
  PoolingSpec spec;

  void fields(Fields& f) {
    f("kind", spec.kind, {"max", "average_with_padding", "average_without_padding"}, "What a window gives.");
    window_fields(f, spec.window);
  }
  Operand divisor(const Symbol& data) const {
    if (spec.kind == PoolingSpec::Kind::average_with_padding) return static_cast<double>(spec.window.kernel.elements());
    return window_counts(data.shape(), spec.window, compute_type(data.dtype()));
  }
};

struct PoolGradient : PoolBase {
  static constexpr std::string_view name = "_pool_gradient", doc = "The gradient of pooling.";

  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims data = r.dims();
    r.input("gradient", t, spec.output);
    r.input("data", t, data);
    r.output(t, data);
  }
  std::optional<View> prepare(const Binder& b) const {
    return b.backend().pool_gradient(b.program(), spec, b.input(0), b.input(1));
  }
  Symbol expand(const Expansion& e) const {
    const Symbol& data = e.input("data");
    Shape columns{spec.output[0], spec.output[1], 1, spec.output.sub(2, spec.output.rank()).elements()};
    const Symbol dy = reshape_to(widen(e.input("gradient")), columns);
    columns[taps_axis] = spec.window.kernel.elements();
    const Symbol shares = spec.kind == PoolingSpec::Kind::max ? masked(is_first_maximum(data, spec.window), dy)
                                                              : broadcast_to(dy / divisor(data), columns);
    return as(data.dtype(), fold(shares, spec.window, data.shape()));
  }
};

struct Pool : PoolBase {
  static constexpr std::string_view name = "_pool", doc = "Pooling.";

  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    r.input("data", t, r.dims());
    r.output(t, spec.output);
  }
  std::optional<View> prepare(const Binder& b) const { return b.backend().pool(b.program(), spec, b.input()); }
  Symbol expand(const Expansion& e) const {
    const Symbol& data = e.input();
    const Symbol pooled = spec.kind == PoolingSpec::Kind::max ? window_maxima(data, spec.window)
                                                              : window_sums(widen(data), spec.window) / divisor(data);
    return reshape_to(as(data.dtype(), pooled), spec.output);
  }
  void gradient(Backward& g) const { g.set(0, make(PoolGradient{{spec}}, {g.output_grad(), g.input()})); }
};

}  // namespace

Symbol pool(const PoolingSpec& spec, const Symbol& data) { return make(Pool{{spec}}, {data}); }

Symbol window_sums(const Symbol& data, const Window& window) { return sum_over(unfold(data, window), {taps_axis}); }

Symbol window_norms(const Symbol& data, const Window& window, double p) {
  const Symbol sizes = abs(unfold(data, window));
  // In units of its largest element, a window's powers neither overflow nor all vanish.
  const Symbol largest = reduce(Reduction::max, stop_gradient(sizes), {taps_axis});
  const Symbol unit = select(less(0, largest) * less(largest, infinity), largest, full({}, 1, data.dtype()));
  const Symbol sums = sum_over(power(sizes / unit, p), {taps_axis});
  // The root's slope at 0 is infinite.
  return masked(sums, power(sums + equal(sums, 0), 1 / p) * unit);
}

Symbol window_maxima(const Symbol& data, const Window& window) {
  const Symbol maxima = sum_over(masked(is_first_maximum(data, window), unfold(data, window)), {taps_axis});
  const Symbol has_data = reduce(Reduction::max, is_inside(data.shape(), window, DType::float32), {taps_axis});
  return select(has_data, maxima, full({}, lowest(data.dtype()), data.dtype()));
}

Symbol window_counts(const Shape& data, const Window& window, DType dtype) {
  return maximum(sum_over(is_inside(data, window, dtype), {taps_axis}), 1);
}

}  // namespace symgraph::core

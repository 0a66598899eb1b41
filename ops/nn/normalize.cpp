#include "symgraph/ops/nn/normalize.hpp"

#include <algorithm>

#include "symgraph/engine/convert.hpp"

namespace symgraph::core {
namespace {

struct NormalizeBase {
  NormalizationSpec spec;
  int64_t along = 0;
  TensorType data;

  void fields(Fields& f) {
    f("kind", spec.kind, {"batch", "layer"}, "Which axes the statistics are taken over.");
    f("eps", spec.epsilon, "Added to the variance.");
    f("axis", along, "The axis of scale and shift.");
  }

  int axis() const { return static_cast<int>(along); }
  bool is_batch() const { return spec.kind == NormalizationSpec::Kind::batch; }
  std::vector<int> axes() const { return is_batch() ? axes_except(axis(), data.shape.rank()) : std::vector{axis()}; }
  Shape statistics() const {
    Shape shape = data.shape;
    for (const int reduced : axes()) shape[reduced] = 1;
    return shape;
  }
  double count() const {
    double count = 1;
    for (const int reduced : axes()) count *= static_cast<double>(data.shape[reduced]);
    return count;
  }
  Symbol spread(const Symbol& vector) const { return along_axis(widen(vector), axis(), data.shape.rank()); }
  View flat(const Binder& b, Input which) const {
    return b.program().reshape(b.input(which), {statistics().elements()});
  }
};

struct NormalizeGradient : NormalizeBase {
  static constexpr std::string_view name = "_normalize_gradient", doc = "The gradients of data, scale and shift.";

  void relate(const Rule& r) const {
    const Type t = r.type(data.dtype);
    const Type parameters = r.type(floating);
    const Type wide = r.type(compute_type(data.dtype));
    r.input("gradient", t, data.shape);
    r.input("data", t, data.shape);
    r.input("scale", parameters, {data.shape[along]});
    r.input("mean", wide, statistics());
    r.input("variance", wide, statistics());
    r.output(t, data.shape, "data");
    r.output(parameters, {data.shape[along]}, "scale");
    r.output(parameters, {data.shape[along]}, "shift");
  }

  std::vector<View> prepare(const Binder& b) const {
    if (data.shape.elements() == 0) return {};
    Program& program = b.program();
    const auto result = b.backend().normalize_gradient(program, spec, as_matrix(program, b.input("gradient"), axis()),
                                                       as_matrix(program, b.input("data"), axis()), b.input("scale"),
                                                       flat(b, "mean"), flat(b, "variance"));
    if (!result) return {};
    return {from_matrix(program, result->data, data.shape, axis()), result->scale, result->shift};
  }

  std::vector<Symbol> expand(const Expansion& e) const {
    const Symbol dy = widen(e.input("gradient"));
    const Symbol x = widen(e.input("data"));
    const Symbol& mean = e.input("mean");
    const Symbol inverse = rsqrt(e.input("variance") + spec.epsilon);
    const std::vector<int> others = axes_except(axis(), x.rank());
    const Symbol d_shift = sum_over(dy, others);
    Symbol d_scale;
    Symbol dx;
    if (is_batch()) {
      // One pass for the two sums, and one for dx = a dy + b x + c with coefficients for each channel.
      d_scale = sum_over(dy * (x - mean), others) * inverse;
      const Symbol a = spread(e.input("scale")) * inverse;
      const Symbol b = a * inverse * d_scale / -count();
      dx = multiply_add(dy, a, multiply_add(x, b, a * d_shift / -count() - b * mean));
    } else {
      const Symbol normalized = (x - mean) * inverse;
      const Symbol scaled = dy * spread(e.input("scale"));
      d_scale = sum_over(dy * normalized, others);
      dx = (scaled - mean_over(scaled, axes()) - normalized * mean_over(scaled * normalized, axes())) * inverse;
    }
    const auto as_vector = [&](const Symbol& sums) {
      return as(e.input("scale").dtype(), reshape_to(sums, {data.shape[along]}));
    };
    return {as(data.dtype, dx), as_vector(d_scale), as_vector(d_shift)};
  }
};

struct Normalize : NormalizeBase {
  static constexpr std::string_view name = "_normalize", doc = "Normalised data, its mean and its variance.";

  void relate(const Rule& r) const {
    const Type t = r.type(data.dtype);
    const Type parameters = r.type(floating);
    const Type wide = r.type(compute_type(data.dtype));
    r.input("data", t, data.shape);
    r.input("scale", parameters, {data.shape[along]});
    r.input("shift", parameters, {data.shape[along]});
    r.output(t, data.shape);
    r.output(wide, statistics(), "mean");
    r.output(wide, statistics(), "variance");
  }

  std::vector<View> prepare(const Binder& b) const {
    if (data.shape.elements() == 0) return {};
    Program& program = b.program();
    const auto result = b.backend().normalize(program, spec, as_matrix(program, b.input("data"), axis()),
                                              b.input("scale"), b.input("shift"));
    if (!result) return {};
    return {from_matrix(program, result->output, data.shape, axis()), program.reshape(result->mean, statistics()),
            program.reshape(result->variance, statistics())};
  }

  struct Moments {
    Symbol mean;
    Symbol variance;
  };

  /// One pass, about the mean of a sixteenth of the data, which loses at most 4 bits to cancellation.
  static Moments moments(const Symbol& x, const std::vector<int>& over) {
    constexpr int64_t share = 16;
    Symbol sample = x;
    int64_t reduction = 1;
    for (const int reduced : over) {
      const int64_t extent = x.shape()[reduced];
      const int64_t divisor = std::clamp<int64_t>(extent, 1, share / reduction);
      sample = slice_along(sample, reduced, 0, (extent + divisor - 1) / divisor);
      reduction *= divisor;
    }
    const Symbol centre = stop_gradient(mean_over(sample, over));
    const Symbol deviation = x - centre;
    const Symbol drift = mean_over(deviation, over);
    return {centre + drift, maximum(mean_over(square(deviation), over) - square(drift), 0)};
  }

  /// Each image of a batch is taken on its own, so that this can follow the layer before it while it is in the cache.
  Moments moments(const Symbol& x) const {
    constexpr double fewest_pixels = 128;
    std::vector<int> over = axes();
    if (!is_batch() || axis() == 0 || count() <= fewest_pixels * static_cast<double>(data.shape[0])) {
      return moments(x, over);
    }
    over.erase(over.begin());
    const Moments each = moments(x, over);
    const Symbol mean = mean_over(each.mean, {0});
    return {mean, mean_over(each.variance + square(each.mean - mean), {0})};
  }

  std::vector<Symbol> expand(const Expansion& e) const {
    const Symbol x = widen(e.input("data"));
    const auto [mean, variance] = moments(x);
    const Symbol inverse = rsqrt(variance + spec.epsilon);
    const Symbol scale = spread(e.input("scale"));
    const Symbol shift = spread(e.input("shift"));
    const Symbol factor = is_batch() ? scale * inverse : Symbol();
    const Symbol y =
        is_batch() ? multiply_add(x, factor, shift - mean * factor) : multiply_add((x - mean) * inverse, scale, shift);
    return {as(data.dtype, y), mean, variance};
  }

  void gradient(Backward& g) const {
    const Symbol gradients =
        make(NormalizeGradient{*this}, {g.output_grad(), g.input("data"), g.input("scale"), g.output(1), g.output(2)});
    Symbol dx = gradients[0];
    if (g.has_output_grad(1) || g.has_output_grad(2)) {
      const Symbol deviation = widen(g.input("data")) - g.output(1);
      dx = as(data.dtype, widen(dx) + (g.output_grad(1) + g.output_grad(2) * deviation * 2) / count());
    }
    g.set("data", dx);
    g.set("scale", gradients[1]);
    g.set("shift", gradients[2]);
  }
};

}  // namespace

Symbol normalize(const NormalizationSpec& spec, int axis, const Symbol& data, const Symbol& scale,
                 const Symbol& shift) {
  return make(Normalize{{spec, axis, data.type()}}, {data, scale, shift});
}

}  // namespace symgraph::core

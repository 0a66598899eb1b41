#include "symgraph/ops/nn/normalize.hpp"

#include <algorithm>
#include <limits>

namespace symgraph::core {
namespace {

/// What the normalisations of a batch and of a layer share.
struct Normalization {
  TensorType data;
  int64_t along = 0;
  double epsilon = 0;
  /// Those that the statistics are taken over.
  std::vector<int> axes;

  void fields(Fields& f) {
    f("eps", epsilon, "Added to the variance.");
    f("axis", along, "The axis of scale and shift.");
  }

  int axis() const { return static_cast<int>(along); }
  Shape statistics() const {
    Shape shape = data.shape;
    for (const int reduced : axes) shape[reduced] = 1;
    return shape;
  }
  double count() const { return count_over(data.shape, axes); }
  Symbol spread(const Symbol& vector) const { return along_axis(widen(vector), axis(), data.shape.rank()); }
  /// The gradient of the scale or the shift, from that of each of its uses.
  Symbol collected(const Backward& g, const Symbol& terms) const {
    return as(g.input("scale").dtype(),
              reshape_to(sum_over(terms, axes_except(axis(), terms.rank())), {data.shape[along]}));
  }

  void relate_normalization(const Rule& r) const {
    const Type t = r.type(data.dtype);
    const Type parameters = r.type(floating);
    r.input("data", t, data.shape);
    r.input("scale", parameters, {data.shape[along]});
    r.input("shift", parameters, {data.shape[along]});
    r.output(t, data.shape);
    for (const char* statistic : {"mean", "deviation"})
      r.output(r.type(compute_type(data.dtype)), statistics(), statistic);
  }

  /// Adds what reaches the data through the statistics, which second derivatives and `output_mean_var` use.
  Symbol with_statistics(const Backward& g, const Symbol& dx, bool has_variance) const {
    const bool by_variance = has_variance && g.has_output_grad(3);
    if (!g.has_output_grad(1) && !g.has_output_grad(2) && !by_variance) return as(data.dtype, dx);
    Symbol slope = g.output_grad(2) / g.output(2);
    if (by_variance) slope = slope + g.output_grad(3) * 2;
    return as(data.dtype, widen(dx) + (g.output_grad(1) + (widen(g.input("data")) - g.output(1)) * slope) / count());
  }
};

/// It is formulas on every device, since it then joins its activation, its residual and the chains on either side.
struct NormalizeBatch : Normalization {
  static constexpr std::string_view name = "_normalize_batch", doc = "Normalised data, and its statistics.";

  void relate(const Rule& r) const {
    relate_normalization(r);
    r.output(r.type(compute_type(data.dtype)), statistics(), "variance");
  }

  struct Moments {
    Symbol mean;
    /// Of the data times a factor; see `root_of_squares`.
    std::function<Symbol(double factor)> variance;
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
    const Symbol centre = mean_over(sample, over);
    const Symbol offset = x - centre;
    const Symbol drift = mean_over(offset, over);
    return {centre + drift, [=](double factor) {
              return maximum(mean_over(square(rescaled(offset, factor)), over) - square(rescaled(drift, factor)), 0);
            }};
  }

  /// Each image of a batch is taken on its own, so that this can follow the layer before it while it is in the cache.
  Moments moments(const Symbol& x) const {
    constexpr double fewest_pixels = 128;
    if (axis() == 0 || count() <= fewest_pixels * static_cast<double>(data.shape[0])) return moments(x, axes);
    const Moments each = moments(x, {axes.begin() + 1, axes.end()});
    const Symbol mean = mean_over(each.mean, {0});
    return {mean, [=](double factor) {
              return mean_over(each.variance(factor) + square(rescaled(each.mean - mean, factor)), {0});
            }};
  }

  std::vector<Symbol> expand(const Expansion& e) const {
    const Symbol x = widen(e.input("data"));
    const Moments batch = moments(x);
    const Symbol variance = batch.variance(1);
    const Symbol deviation =
        root_of_squares([&](double factor) { return factor == 1 ? variance : batch.variance(factor); }, epsilon);
    const Symbol factor = spread(e.input("scale")) / deviation;
    const Symbol y = multiply_add(x - batch.mean, factor, spread(e.input("shift")));
    const Symbol fits = less(variance, std::numeric_limits<double>::infinity());
    return {as(data.dtype, y), batch.mean, deviation, select(fits, variance, square(deviation))};
  }

  /// One pass for the two sums, and one for dx = a (dy + b (x - mean) + c) with coefficients for each channel.
  void gradient(Backward& g) const {
    const Symbol dy = widen(g.output_grad());
    const Symbol x = widen(g.input("data"));
    // Each pass spells x - mean in its own way. Equal nodes would merge, into a tensor that is written and kept.
    const Symbol below = g.output(1) - x;
    const Symbol deviation = g.output(2);
    const Symbol d_shift = sum_over(dy, axes);
    const Symbol d_scale = sum_over(dy * below, axes) / -deviation;
    const Symbol b = d_scale / deviation / -count();
    const Symbol centred = x + -g.output(1);
    const Symbol dx = (dy + multiply_add(centred, b, d_shift / -count())) * (spread(g.input("scale")) / deviation);
    g.set("data", with_statistics(g, dx, true));
    g.set("scale", collected(g, d_scale));
    g.set("shift", collected(g, d_shift));
  }
};

struct NormalizeLayerGradient : Normalization {
  static constexpr std::string_view name = "_normalize_layer_gradient", doc = "The gradient of the data.";

  void relate(const Rule& r) const {
    const Type t = r.type(data.dtype);
    r.input("gradient", t, data.shape);
    r.input("data", t, data.shape);
    r.input("scale", r.type(floating), {data.shape[along]});
    for (const char* statistic : {"mean", "deviation"})
      r.input(statistic, r.type(compute_type(data.dtype)), statistics());
    r.output(t, data.shape);
  }

  std::optional<View> prepare(const Binder& b) const {
    Program& program = b.program();
    const auto rows = [&](Input which) { return as_matrix(program, b.input(which), axis()); };
    const std::optional<View> dx = b.backend().layer_norm_gradient(program, rows("gradient"), rows("data"),
                                                                   b.input("scale"), rows("mean"), rows("deviation"));
    return dx ? std::optional(from_matrix(program, *dx, data.shape, axis())) : std::nullopt;
  }

  Symbol expand(const Expansion& e) const {
    const Symbol inverse = 1 / e.input("deviation");
    const Symbol unit = (widen(e.input("data")) - e.input("mean")) * inverse;
    const Symbol slope = widen(e.input("gradient")) * spread(e.input("scale"));
    return as(data.dtype, (slope - mean_over(slope, axes) - unit * mean_over(slope * unit, axes)) * inverse);
  }
};

struct NormalizeLayer : Normalization {
  static constexpr std::string_view name = "_normalize_layer", doc = "Normalised data, and its statistics.";

  void relate(const Rule& r) const { relate_normalization(r); }

  std::vector<View> prepare(const Binder& b) const {
    if (data.shape.elements() == 0) return {};
    Program& program = b.program();
    const std::optional<Normalized> result = b.backend().layer_norm(
        program, as_matrix(program, b.input("data"), axis()), b.input("scale"), b.input("shift"), epsilon);
    if (!result) return {};
    return {from_matrix(program, result->output, data.shape, axis()), program.reshape(result->mean, statistics()),
            program.reshape(result->deviation, statistics())};
  }

  /// A GPU fuses all of this into one kernel.
  std::vector<Symbol> expand(const Expansion& e) const {
    const Symbol x = widen(e.input("data"));
    const Symbol mean = mean_over(x, axes);
    const Symbol centred = x - mean;
    const Symbol deviation = euclidean_norm(centred, axes, 1 / count(), epsilon);
    const Symbol y = multiply_add(centred * (1 / deviation), spread(e.input("scale")), spread(e.input("shift")));
    return {as(data.dtype, y), mean, deviation};
  }

  void gradient(Backward& g) const {
    const Symbol dx = make(NormalizeLayerGradient{*this},
                           {g.output_grad(), g.input("data"), g.input("scale"), g.output(1), g.output(2)});
    const Symbol dy = widen(g.output_grad());
    g.set("data", with_statistics(g, dx, false));
    g.set("scale", collected(g, dy * ((widen(g.input("data")) - g.output(1)) * (1 / g.output(2)))));
    g.set("shift", collected(g, dy));
  }
};

}  // namespace

Symbol normalize_batch(const Symbol& data, const Symbol& scale, const Symbol& shift, int axis, double epsilon) {
  return make(NormalizeBatch{{data.type(), axis, epsilon, axes_except(axis, data.rank())}}, {data, scale, shift});
}

Symbol normalize_layer(const Symbol& data, const Symbol& scale, const Symbol& shift, int axis, double epsilon) {
  return make(NormalizeLayer{{data.type(), axis, epsilon, {axis}}}, {data, scale, shift});
}

}  // namespace symgraph::core

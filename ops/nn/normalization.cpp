#include "symgraph/engine/tensor/convert.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/layers.hpp"
#include "symgraph/ops/nn.hpp"
#include "symgraph/ops/nn/normalize.hpp"

namespace symgraph {
namespace {

using core::as;
using core::reshape_to;
using core::widen;

void add_statistic(const Rule& r, bool visible, Type type, const Pattern& shape, std::string name) {
  if (visible) {
    r.output(type, shape, std::move(name));
  } else {
    r.hidden_output(type, shape, std::move(name));
  }
}

struct StartsAsIdentity {
  static void traits(Traits& t) { t.initial_values = {{"gamma", {1.0}}, {"beta", {0.0}}}; }
};

template <class Definition>
void batch_norm_traits(const Definition& op, Traits& t) {
  StartsAsIdentity::traits(t);
  t.initial_values.insert({{"moving_mean", {0.0, true}}, {"moving_var", {1.0, true}}});
  t.with_frozen_states = [&op] {
    Definition frozen = op;
    frozen.use_global_stats = true;
    return std::make_unique<Defined<Definition>>(frozen);
  };
}

struct BatchNormOp : BatchNorm {
  static constexpr std::string_view
      name = "BatchNorm",
      doc =
          "(data - mean) / sqrt(var + eps) * gamma + beta for each channel. Training uses the batch's mean and biased "
          "variance, and moves the moving statistics toward them once per forward pass.";

  void common_fields(Fields& f) {
    f("eps", eps, "Added to the variance.").json_default("0.001").at_least(0);
    f("momentum", momentum, "The weight of the old value in the moving statistics.");
    f("fix_gamma", fix_gamma, "Use 1 for gamma, whatever it holds.").json_default("True");
    f("use_global_stats", use_global_stats, "Use the moving statistics in training too.");
  }
  void fields(Fields& f) {
    common_fields(f);
    f("output_mean_var", output_mean_var, "Also output the mean and 1 / sqrt(var + eps).");
    f("axis", axis, "The channel axis.");
  }
  void traits(Traits& t) const { batch_norm_traits(*this, t); }

  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Type wide = r.type({DType::float32, DType::float64});
    r.when_known(t, [wide](const Rule& r, DType dtype) { r.same(wide, r.type(compute_type(dtype))); });
    r.prefer(t, wide);
    const Dims shape = r.dims();
    r.input("data", t, shape);
    const Dim channels = r.around(shape, axis).axis;
    r.parameter("gamma", wide, {channels});
    r.parameter("beta", wide, {channels});
    r.state("moving_mean", wide, {channels});
    r.state("moving_var", wide, {channels});
    r.output(t, shape);
    add_statistic(r, output_mean_var, wide, {channels}, "mean");
    add_statistic(r, output_mean_var, wide, {channels}, "var");
  }

  /// The output, the mean, the variance or 1 / sqrt(variance + eps), and the new states.
  std::vector<Symbol> normalized(const Expansion& e, bool gives_variance) const {
    const Symbol& data = e.input("data");
    const Symbol& moving_mean = e.input("moving_mean");
    const Symbol& moving_var = e.input("moving_var");
    const Symbol gamma = fix_gamma ? core::full_like(e.input("gamma"), 1) : e.input("gamma");
    const int channel = normalize_axis(axis, data.rank());

    // An empty batch has no statistics, and must not spoil the moving ones.
    if (!e.training() || use_global_stats || data.shape().elements() == 0) {
      const Symbol mean = stop_gradient(moving_mean);
      const Symbol variance = stop_gradient(moving_var);
      const Symbol inverse = rsqrt(variance + eps);
      const Symbol factor = gamma * inverse;
      const auto spread = [&](const Symbol& vector) { return core::along_axis(vector, channel, data.rank()); };
      const Symbol output =
          core::multiply_add(core::widen(data), spread(factor), spread(e.input("beta") - mean * factor));
      return {as(data.dtype(), output), mean, gives_variance ? variance : inverse, moving_mean, moving_var};
    }
    const Symbol batch = core::normalize_batch(data, gamma, e.input("beta"), channel, eps);
    const auto statistic = [&](size_t index) { return reshape_to(batch[index], gamma.shape()); };
    const Symbol mean = statistic(1);
    const Symbol variance = statistic(3);
    return {batch[0], mean, gives_variance ? variance : 1 / statistic(2),
            moving_mean * momentum + mean * (1 - momentum), moving_var * momentum + variance * (1 - momentum)};
  }

  std::vector<Symbol> expand(const Expansion& e) const { return normalized(e, false); }
};

struct SyncBatchNorm : BatchNormOp {
  static constexpr std::string_view name = "_contrib_SyncBatchNorm",
                                    doc = "BatchNorm along axis 1. The whole batch is on one device here.";
  int64_t ndev = 1;
  std::string key;

  void traits(Traits& t) const { batch_norm_traits(*this, t); }
  void fields(Fields& f) {
    common_fields(f);
    f("output_mean_var", output_mean_var, "Also output the mean and the variance.");
    f("ndev", ndev, "Ignored: how many devices shared the batch.");
    f("key", key, "Ignored: the name that those devices knew the layer by.").required();
  }
  std::vector<Symbol> expand(const Expansion& e) const { return normalized(e, true); }
};

struct LayerNormOp : LayerNorm, StartsAsIdentity {
  static constexpr std::string_view name = "LayerNorm",
                                    doc = "(data - mean) / sqrt(var + eps) * gamma + beta along one axis.";

  void fields(Fields& f) {
    f("axis", axis, "The axis to normalise.");
    f("eps", eps, "Added to the variance.").at_least(0);
    f("output_mean_var", output_mean_var, "Also output the mean and sqrt(var + eps).");
  }

  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims shape = r.dims();
    r.input("data", t, shape);
    const auto [before, features, after] = r.around(shape, axis);
    r.parameter("gamma", t, {features});
    r.parameter("beta", t, {features});
    r.output(t, shape);
    add_statistic(r, output_mean_var, t, {before, 1, after}, "mean");
    add_statistic(r, output_mean_var, t, {before, 1, after}, "std");
  }

  std::vector<Symbol> expand(const Expansion& e) const {
    const Symbol& data = e.input("data");
    const Symbol normalized =
        core::normalize_layer(data, e.input("gamma"), e.input("beta"), normalize_axis(axis, data.rank()), eps);
    return {normalized[0], as(data.dtype(), normalized[1]), as(data.dtype(), normalized[2])};
  }
};

struct RmsNormOp : RmsNorm {
  static constexpr std::string_view name = "RMSNorm", doc = "data / sqrt(mean(data^2) + eps) * gamma along one axis.";

  static void traits(Traits& t) { t.initial_values = {{"gamma", {1.0}}}; }
  void fields(Fields& f) {
    f("axis", axis, "The axis to normalise.");
    f("eps", eps, "Added to the mean square.").at_least(0);
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims shape = r.dims();
    r.input("data", t, shape);
    r.parameter("gamma", t, {r.around(shape, axis).axis});
    r.output(t, shape);
  }
  Symbol expand(const Expansion& e) const {
    const Symbol x = core::widen(e.input("data"));
    const int along = normalize_axis(axis, x.rank());
    const Symbol root = core::euclidean_norm(x, {along}, 1 / std::max(core::count_over(x.shape(), {along}), 1.0), eps);
    return as(e.output_type().dtype, x * (1 / root) * core::along_axis(core::widen(e.input("gamma")), along, x.rank()));
  }
};

struct BroadcastBatchNorm {
  static constexpr std::string_view
      name = "broadcast_batch_norm",
      doc = "(data - mean) / sqrt(var + eps) * gamma + beta, where the last four broadcast to the data.";
  double eps = 1e-5;

  void fields(Fields& f) { f("eps", eps, "Added to the variance."); }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dims data = r.dims();
    r.input("data", t, data);
    for (const char* input : {"gamma", "beta", "mean", "var"}) {
      const Dims shape = r.dims();
      r.input(input, t, shape);
      core::relate_broadcast_to(r, shape, data);
    }
    r.output(t, data);
  }
  Symbol expand(const Expansion& e) const {
    const auto wide = [&](const char* input) { return core::widen(e.input(input)); };
    const Symbol scale = wide("gamma") / sqrt(wide("var") + eps);
    return as(e.output_type().dtype, (wide("data") - wide("mean")) * scale + wide("beta"));
  }
};

/// The axes of `x` from `first` on.
std::vector<int> axes_from(int first, const Symbol& x) {
  const AxisOrder axes = row_major(x.rank());
  return {axes.begin() + first, axes.end()};
}

/// The output, and the mean and sqrt(var + eps) of each group of channels of each sample.
std::vector<Symbol> normalize_groups(const Expansion& e, int64_t groups, double eps) {
  const Symbol& data = e.input("data");
  // Splitting one axis, and merging none, leaves the data in whatever layout it has.
  Shape split = data.shape();
  split[1] /= std::max<int64_t>(groups, 1);
  split.insert(split.begin() + 1, groups);
  const Symbol x = reshape_to(widen(data), split);
  const auto spread = [&](const Symbol& vector) {
    Shape shape(split.size() - 1, 1);
    shape[0] = groups;
    if (vector.shape()[0] != groups) shape[1] = split[2];
    return reshape_to(widen(vector), shape);
  };
  const std::vector<int> axes = axes_from(2, x);
  const Symbol mean = core::mean_over(x, axes);
  const Symbol centred = x - mean;
  const Symbol deviation = core::euclidean_norm(centred, axes, 1 / core::count_over(split, axes), eps);
  const Symbol y = core::multiply_add(centred, spread(e.input("gamma")) / deviation, spread(e.input("beta")));
  return {as(data.dtype(), reshape_to(y, data.shape())), as(data.dtype(), reshape_to(mean, split.sub(0, 2))),
          as(data.dtype(), reshape_to(deviation, split.sub(0, 2)))};
}

struct InstanceNormOp : InstanceNorm, StartsAsIdentity {
  static constexpr std::string_view
      name = "InstanceNorm",
      doc = "(data - mean) / sqrt(var + eps) * gamma + beta for each channel of each sample.";

  void fields(Fields& f) { f("eps", eps, "Added to the variance.").json_default("0.001").at_least(0); }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dim channels = r.dim("channels");
    const Dims shape = r.join({r.dim(), channels, r.dims()});
    r.input("data", t, shape);
    r.parameter("gamma", t, {channels});
    r.parameter("beta", t, {channels});
    r.output(t, shape);
  }
  Symbol expand(const Expansion& e) const { return normalize_groups(e, e.input().shape()[1], eps)[0]; }
};

struct GroupNormOp : GroupNorm, StartsAsIdentity {
  static constexpr std::string_view
      name = "GroupNorm",
      doc =
          "(data - mean) / sqrt(var + eps) * gamma + beta for each group of channels of each sample. gamma and beta "
          "have a value for each group, or if they are given so, as MXNet 2.0 does, for each channel.";

  void fields(Fields& f) {
    f("num_groups", num_groups, "How many groups the channels are split into.").at_least(1);
    f("eps", eps, "Added to the variance.").at_least(0);
    f("output_mean_var", output_mean_var, "Also output the mean and sqrt(var + eps).");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim groups = r.dim("num_groups", num_groups);
    const Dim channels = r.dim("channels") * groups;
    const Dim length = r.dim();
    const Dims shape = r.join({batch, channels, r.dims()});
    r.input("data", t, shape);
    r.parameter("gamma", t, {length});
    r.parameter("beta", t, {length});
    r.output(t, shape);
    add_statistic(r, output_mean_var, t, {batch, groups}, "mean");
    add_statistic(r, output_mean_var, t, {batch, groups}, "std");
    r.prefer(r.join({length}), {groups});
    r.when_known({length}, [this, length, channels](const Rule& r, const Shape& given) {
      if (given[0] != num_groups) r.same(length, channels);
    });
  }
  std::vector<Symbol> expand(const Expansion& e) const { return normalize_groups(e, num_groups, eps); }
};

struct L2NormalizationOp : L2Normalization {
  static constexpr std::string_view name = "L2Normalization", doc = "data / sqrt(sum(data^2) + eps).";

  void fields(Fields& f) {
    f("eps", eps, "Added to the sum.").at_least(0);
    f("mode", mode, {"instance", "channel", "spatial"},
      "Sum over all axes but 0, over axis 1, or over those after it.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims shape = r.dims();
    r.input("data", t, shape);
    r.output(t, shape);
    r.around(shape, mode == L2Mode::instance ? 0 : 1);
  }
  Symbol expand(const Expansion& e) const {
    const Symbol x = widen(e.input());
    const std::vector<int> axes =
        mode == L2Mode::channel ? std::vector{1} : axes_from(mode == L2Mode::spatial ? 2 : 1, x);
    return as(e.input().dtype(), x * (1 / core::euclidean_norm(x, axes, 1, eps)));
  }
};

struct LRNOp : LRN {
  static constexpr std::string_view
      name = "LRN",
      doc = "data / (knorm + alpha / nsize * S)^beta, where S sums the squares of nsize entries of axis 1.";

  void fields(Fields& f) {
    f("alpha", alpha, "The weight of the mean square.");
    f("beta", beta, "The power.");
    f("knorm", knorm, "Added before the power is taken.");
    f("nsize", nsize, "The odd length of the window.").required().between(1, 1023);
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dims shape = r.join({r.dim(), r.dim(), r.dims()});
    r.input("data", t, shape);
    r.output(t, shape);
    require(nsize % 2 == 1, "nsize must be odd, not {}", nsize);
  }

  /// alpha times the mean of the window around each channel. It is its own adjoint.
  Symbol weighted_means(const Symbol& x) const {
    const int64_t channels = x.shape()[1];
    const Symbol padded = core::embed_along(x, 1, channels + nsize - 1, nsize / 2);
    Symbol total = core::slice_along(padded, 1, 0, channels);
    for (int64_t shift = 1; shift < nsize; ++shift) total = total + core::slice_along(padded, 1, shift, channels);
    return total * (alpha / static_cast<double>(nsize));
  }
  /// sqrt(knorm + alpha / nsize * S)
  Symbol root(const Symbol& x) const {
    return core::root_of_squares([&](double factor) { return weighted_means(square(core::rescaled(x, factor))); },
                                 knorm);
  }
  /// For the beta that nearly every model has, a square root is much faster than a power.
  Symbol damped(const Symbol& x, const Symbol& root) const {
    return x / root * (beta == 0.75 ? rsqrt(root) : power(root, 1 - 2 * beta));
  }

  Symbol expand(const Expansion& e) const {
    const Symbol x = widen(e.input());
    return as(e.input().dtype(), damped(x, root(x)));
  }
  /// The expansion's would store a padded tensor for each entry of the window.
  void gradient(Backward& g) const {
    const Symbol x = widen(g.input());
    const Symbol divisor = root(x);
    const Symbol direct = damped(widen(g.output_grad()), divisor);
    g.set(0, as(g.input().dtype(), direct - x * weighted_means(direct * (x / divisor) / divisor) * (2 * beta)));
  }
};

}  // namespace

Symbol batch_norm(const Inputs& inputs, const BatchNorm& attributes, Name name) {
  return make(BatchNormOp{attributes}, inputs, name);
}

Symbol broadcast_batch_norm(const Symbol& data, const Symbol& gamma, const Symbol& beta, const Symbol& mean,
                            const Symbol& var, double eps, Name name) {
  return make(BroadcastBatchNorm{eps}, {data, gamma, beta, mean, var}, name);
}

Symbol layer_norm(const Inputs& inputs, const LayerNorm& attributes, Name name) {
  return make(LayerNormOp{attributes}, inputs, name);
}

Symbol instance_norm(const Inputs& inputs, const InstanceNorm& attributes, Name name) {
  return make(InstanceNormOp{attributes}, inputs, name);
}

Symbol group_norm(const Inputs& inputs, const GroupNorm& attributes, Name name) {
  return make(GroupNormOp{attributes}, inputs, name);
}

Symbol l2_normalization(const Symbol& data, const L2Normalization& attributes, Name name) {
  return make(L2NormalizationOp{attributes}, {data}, name);
}

Symbol lrn(const Symbol& data, const LRN& attributes, Name name) { return make(LRNOp{attributes}, {data}, name); }

Symbol rms_norm(const Inputs& inputs, const RmsNorm& attributes, Name name) {
  return make(RmsNormOp{attributes}, inputs, name);
}

void add_normalization_ops(Registry& ops) {
  ops.add<RmsNormOp>();
  ops.add<BatchNormOp>({"BatchNorm_v1", "CuDNNBatchNorm", "_npx_batch_norm"});
  ops.add<BroadcastBatchNorm>();
  ops.add<SyncBatchNorm>();
  ops.add<LayerNormOp>({"_npx_layer_norm"});
  ops.add<InstanceNormOp>();
  ops.add<GroupNormOp>();
  ops.add<L2NormalizationOp>();
  ops.add<LRNOp>();
}

}  // namespace symgraph

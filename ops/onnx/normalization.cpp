// Normalisations. Those of half types compute in float32, whatever `stash_type` says.

#include "symgraph/ops/layers.hpp"
#include "symgraph/ops/nn/normalize.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

/// An input in the compute type of the data.
Symbol like_data(C c, size_t slot) { return as(compute_type(c[0].dtype()), c[slot]); }

void relate_batch_norm(R r) {
  const Dim channels = r.axes(0, at_least(2))[1];
  for (size_t slot = 1; slot < 5; ++slot) r.rule.same_shape(r.shape(slot), {channels});
  require(r.outputs() == 1 || r.flag("training_mode"), "only in training_mode does it give statistics");
  like_first(r);
  r.output(r.type(3), {channels}, 1);
  r.output(r.type(4), {channels}, 2);
}

Results batch_normalized(C c) {
  const Symbol scale = like_data(c, 1);
  if (!c.flag("training_mode")) {
    const Symbol factor = scale * rsqrt(like_data(c, 4) + c.real("epsilon"));
    const auto spread = [&](const Symbol& vector) { return along_axis(vector, 1, c[0].rank()); };
    return core::multiply_add(c.wide(0), spread(factor), spread(like_data(c, 2) - like_data(c, 3) * factor));
  }
  const Symbol batch = core::normalize_batch(c[0], scale, like_data(c, 2), 1, c.real("epsilon"));
  const auto moved = [&](size_t slot, size_t statistic) {
    return like_data(c, slot) * c.real("momentum") +
           reshape_to(batch[statistic], scale.shape()) * (1 - c.real("momentum"));
  };
  return {batch[0], moved(3, 1), moved(4, 3)};
}

void relate_layer_norm(R r) {
  Axes axes = r.axes(0);
  r.output(axes);
  std::fill(axes.begin() + r.axis(axes.size()), axes.end(), 1);
  for (const size_t statistic : {1, 2}) r.output(r.dtype("stash_type"), axes, statistic);
}

Results layer_normalized(C c) {
  const int axis = c.axis(c[0].rank());
  const Shape row = c.shape().sub(axis, c[0].rank());
  const Symbol scale = like_data(c, 1);
  const Symbol shift = c.given(2) ? like_data(c, 2) : scalar(0, scale.dtype());
  // The kernel takes a scale and a shift that are the same for each row.
  const bool is_shared = std::max(scale.rank(), shift.rank()) <= row.rank();
  const auto vector = [&](const Symbol& x, double otherwise) {
    return merged(broadcast_to(is_shared ? x : scalar(otherwise, x.dtype()), row), 0, row.rank());
  };
  const Symbol all = core::normalize_layer(merged(c[0], axis, c[0].rank()), vector(scale, 1), vector(shift, 0), axis,
                                           c.real("epsilon"));
  return {is_shared ? all[0] : core::multiply_add(widen(reshape_to(all[0], c.shape())), scale, shift), all[1],
          1 / all[2]};
}

Results root_mean_square_normalized(C c) {
  const Symbol x = c.floats(0);
  const std::vector<int> axes = axes_between(c.axis(x.rank()), x.rank());
  const Symbol norm = core::euclidean_norm(x, axes, 1 / core::count_over(x.shape(), axes), c.real("epsilon"));
  return x * (1 / norm) * as(x.dtype(), c[1]);
}

Results standardized(C c) {
  const std::vector<int> axes = c.has("axes") ? c.axis_list(c[0].rank()) : core::axes_except(1, c.input(0, 4).rank());
  const Symbol centred = c.floats(0) - core::mean_over(c.floats(0), axes);
  return centred / (core::euclidean_norm(centred, axes, 1 / core::count_over(c.shape(), axes)) + c.real("epsilon"));
}

Results unit_vectors(C c) {
  const Symbol x = c.floats(0);
  require(c.integer("p", 1) <= 2, "p must be 1 or 2");
  const Symbol norm =
      c.integer("p") == 1 ? sum_over(abs(x), {c.axis(x.rank())}) : core::euclidean_norm(x, {c.axis(x.rank())});
  return x / (norm + equal(norm, 0));
}

Results locally_normalized(C c) {
  const int64_t size = c.integer("size", 1);
  if (size % 2 == 1) return lrn(c[0], {size, c.real("alpha"), c.real("beta"), c.real("bias")});
  const Symbol x = c.floats(0);
  const int64_t channels = c.input(0, at_least(2)).shape()[1];
  const Symbol padded = core::embed_along(square(x), 1, channels + size - 1, size / 2 - 1);
  const Symbol windows = gather(padded, along_axis(positions({size, 1}) + positions({channels}), 1, x.rank()), 1);
  const Symbol sums = sum_over(reshape_to(windows, {x.shape()[0], size, x.shape().elements() / x.shape()[0]}), {1});
  return x / power(reshape_to(sums, x.shape()) * (c.real("alpha") / real(size)) + c.real("bias"), c.real("beta"));
}

}  // namespace

std::span<const Form> normalization_forms() {
  static constexpr auto forms = std::to_array<Form>({
      {"BatchNormalization X scale B input_mean input_var | epsilon:real=1e-5 momentum:real=0.9 training_mode:int=0 | "
       "Y "
       "running_mean running_var",
       batch_normalized, relate_batch_norm},
      {"InstanceNormalization input scale B | epsilon:real=1e-5 | output",
       [](C c) -> Results { return instance_norm({c[0], c[1], c[2]}, {c.real("epsilon")}); }, like_first},
      {"GroupNormalization@21 X scale bias | epsilon:real=1e-5 num_groups:int! stash_type:dtype=1 | Y",
       [](C c) -> Results { return group_norm({c[0], c[1], c[2]}, {c.integer("num_groups"), c.real("epsilon")}); },
       like_first},
      {"LayerNormalization X Scale B? | axis:int=-1 epsilon:real=1e-5 stash_type:dtype=1 | Y Mean InvStdDev",
       layer_normalized, relate_layer_norm},
      {"RMSNormalization@23 X scale | axis:int=-1 epsilon:real=1e-5 stash_type:dtype=1 | Y",
       root_mean_square_normalized, [](R r) { r.output(r.type(1), r.shape(0)); }},
      {"MeanVarianceNormalization X | axes:ints epsilon:real=1e-9@29 | Y", standardized, like_first},
      {"LpNormalization input | axis:int=-1 p:int=2 | output", unit_vectors, like_first},
      {"LRN X | alpha:real=0.0001 beta:real=0.75 bias:real=1 size:int! | Y", locally_normalized, like_first},
  });
  return forms;
}

}  // namespace symgraph::onnx

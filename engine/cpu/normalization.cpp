#include "symgraph/engine/cpu/cpu_backend.hpp"
#include "symgraph/engine/cpu/limits.hpp"
#include "symgraph/engine/cpu/onednn.hpp"

namespace symgraph::host {
namespace {

const auto scale_and_shift = dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;

/// A batch is left to formulas: oneDNN sums it in float32, which costs the mean of a large one two digits.
bool is_declined(const NormalizationSpec& spec, const View& data) {
  return data.dtype == DType::float64 || spec.kind == NormalizationSpec::Kind::batch ||
         !rows_are_within_limits(data.shape);
}

Descriptor describe_rows(const View& data) {
  return {data.shape, dnnl::memory::data_type::f32, dnnl::memory::format_tag::ab};
}

dnnl::layer_normalization_forward::primitive_desc forward(const NormalizationSpec& spec, const Descriptor& data) {
  return {engine(),    dnnl::prop_kind::forward_training, data, data, static_cast<float>(spec.epsilon), scale_and_shift,
          attributes()};
}

dnnl::layer_normalization_backward::primitive_desc backward(const NormalizationSpec& spec, const Descriptor& data) {
  return {engine(),        dnnl::prop_kind::backward, data,        data, data, static_cast<float>(spec.epsilon),
          scale_and_shift, forward(spec, data),       attributes()};
}

}  // namespace

std::optional<Normalized> CpuBackend::normalize(Program& program, const NormalizationSpec& spec, const View& data,
                                                const View& scale, const View& shift) const {
  if (is_declined(spec, data)) return std::nullopt;
  const ThreadScope scope(threads_);
  const Shape statistics{data.shape[0]};
  Normalized result{program.allocate(DType::float32, data.shape), program.allocate(DType::float32, statistics),
                    program.allocate(DType::float32, statistics)};
  launch(program, translating_errors([&] { return forward(spec, describe_rows(data)); }),
         {"layer normalization",
          {{DNNL_ARG_SRC, as_float32(program, data)},
           {DNNL_ARG_SCALE, as_float32(program, scale)},
           {DNNL_ARG_SHIFT, as_float32(program, shift)}},
          {{DNNL_ARG_DST, result.output}, {DNNL_ARG_MEAN, result.mean}, {DNNL_ARG_VARIANCE, result.variance}}});
  result.output = program.convert(result.output, data.dtype);
  return result;
}

std::optional<NormalizationGradients> CpuBackend::normalize_gradient(Program& program, const NormalizationSpec& spec,
                                                                     const View& gradient, const View& data,
                                                                     const View& scale, const View& mean,
                                                                     const View& variance) const {
  if (is_declined(spec, data)) return std::nullopt;
  const ThreadScope scope(threads_);
  const NormalizationGradients result{program.allocate(DType::float32, data.shape),
                                      program.allocate(DType::float32, scale.shape),
                                      program.allocate(DType::float32, scale.shape)};
  launch(
      program, translating_errors([&] { return backward(spec, describe_rows(data)); }),
      {"layer normalization gradient",
       {{DNNL_ARG_DIFF_DST, as_float32(program, gradient)},
        {DNNL_ARG_SRC, as_float32(program, data)},
        {DNNL_ARG_SCALE, as_float32(program, scale)},
        {DNNL_ARG_MEAN, as_float32(program, mean)},
        {DNNL_ARG_VARIANCE, as_float32(program, variance)}},
       {{DNNL_ARG_DIFF_SRC, result.data}, {DNNL_ARG_DIFF_SCALE, result.scale}, {DNNL_ARG_DIFF_SHIFT, result.shift}}});
  return NormalizationGradients{program.convert(result.data, data.dtype), program.convert(result.scale, scale.dtype),
                                program.convert(result.shift, scale.dtype)};
}

}  // namespace symgraph::host

#include "symgraph/engine/cpu/cpu_backend.hpp"
#include "symgraph/engine/cpu/onednn.hpp"

namespace symgraph::host {
namespace {

const auto scale_and_shift = dnnl::normalization_flags::use_scale | dnnl::normalization_flags::use_shift;

template <class Forward>
typename Forward::primitive_desc forward(const NormalizationSpec& spec, const Descriptor& data) {
  return {engine(),    dnnl::prop_kind::forward_training, data, data, static_cast<float>(spec.epsilon), scale_and_shift,
          attributes()};
}

template <class Backward, class Forward>
typename Backward::primitive_desc backward(const NormalizationSpec& spec, const Descriptor& data) {
  return {engine(),        dnnl::prop_kind::backward,    data,        data, data, static_cast<float>(spec.epsilon),
          scale_and_shift, forward<Forward>(spec, data), attributes()};
}

}  // namespace

std::optional<Normalized> CpuBackend::normalize(Program& program, const NormalizationSpec& spec, const View& data,
                                                const View& scale, const View& shift) const {
  if (data.dtype == DType::float64 || is_better_fused(program, spec)) return std::nullopt;
  const ThreadScope scope(threads_);
  const bool batch = spec.kind == NormalizationSpec::Kind::batch;
  const Shape statistics{data.shape[batch ? 1 : 0]};
  Normalized result{program.allocate(DType::float32, data.shape), program.allocate(DType::float32, statistics),
                    program.allocate(DType::float32, statistics)};
  Launch work{batch ? "batch normalization" : "layer normalization",
              {{DNNL_ARG_SRC, as_float32(program, data)},
               {DNNL_ARG_SCALE, as_float32(program, scale)},
               {DNNL_ARG_SHIFT, as_float32(program, shift)}},
              {{DNNL_ARG_DST, result.output}, {DNNL_ARG_MEAN, result.mean}, {DNNL_ARG_VARIANCE, result.variance}}};
  const Descriptor matrix(data.shape, dnnl::memory::data_type::f32, dnnl::memory::format_tag::ab);
  if (batch) {
    launch(program, forward<dnnl::batch_normalization_forward>(spec, matrix), std::move(work));
  } else {
    launch(program, forward<dnnl::layer_normalization_forward>(spec, matrix), std::move(work));
  }
  result.output = program.convert(result.output, data.dtype);
  return result;
}

std::optional<NormalizationGradients> CpuBackend::normalize_gradient(Program& program, const NormalizationSpec& spec,
                                                                     const View& gradient, const View& data,
                                                                     const View& scale, const View& mean,
                                                                     const View& variance) const {
  if (data.dtype == DType::float64 || is_better_fused(program, spec)) return std::nullopt;
  const ThreadScope scope(threads_);
  const bool batch = spec.kind == NormalizationSpec::Kind::batch;
  const NormalizationGradients result{program.allocate(DType::float32, data.shape),
                                      program.allocate(DType::float32, scale.shape),
                                      program.allocate(DType::float32, scale.shape)};
  Launch work{
      batch ? "batch normalization gradient" : "layer normalization gradient",
      {{DNNL_ARG_DIFF_DST, as_float32(program, gradient)},
       {DNNL_ARG_SRC, as_float32(program, data)},
       {DNNL_ARG_SCALE, as_float32(program, scale)},
       {DNNL_ARG_MEAN, as_float32(program, mean)},
       {DNNL_ARG_VARIANCE, as_float32(program, variance)}},
      {{DNNL_ARG_DIFF_SRC, result.data}, {DNNL_ARG_DIFF_SCALE, result.scale}, {DNNL_ARG_DIFF_SHIFT, result.shift}}};
  const Descriptor matrix(data.shape, dnnl::memory::data_type::f32, dnnl::memory::format_tag::ab);
  if (batch) {
    launch(program, backward<dnnl::batch_normalization_backward, dnnl::batch_normalization_forward>(spec, matrix),
           std::move(work));
  } else {
    launch(program, backward<dnnl::layer_normalization_backward, dnnl::layer_normalization_forward>(spec, matrix),
           std::move(work));
  }
  return NormalizationGradients{program.convert(result.data, data.dtype), program.convert(result.scale, scale.dtype),
                                program.convert(result.shift, scale.dtype)};
}

}  // namespace symgraph::host

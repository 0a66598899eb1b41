#include <limits>

#include "symgraph/engine/cuda/cuda_backend.hpp"
#include "symgraph/engine/cuda/cudnn_graph.hpp"

namespace symgraph::cuda {
namespace {

using Kind = CudnnOperation::Kind;

/// cuDNN wants two spatial axes at least. Axes of extent 1 at the end leave channels-last memory as it is.
Shape padded(Shape list, size_t least, int64_t filler) {
  list.resize(std::max(list.size(), least), filler);
  return list;
}

/// Appends the operation on these views, and returns its results, or none if cuDNN declines.
std::vector<View> launch(Context& context, Program& program, CudnnOperation operation, std::vector<View> reads,
                         const std::vector<TensorType>& results, std::string_view name, double flops = 0) {
  if (reads[0].dtype == DType::float64) return {};
  Window& w = operation.window;
  w = {padded(w.kernel, 2, 1), padded(w.stride, 2, 1), padded(w.dilate, 2, 1), padded(w.pad_begin, 2, 0),
       padded(w.pad_end, 2, 0)};
  for (const View& read : reads) operation.reads.push_back({padded(read.shape, 4, 1), read.dtype});
  for (const TensorType& result : results) operation.writes.push_back({padded(result.shape, 4, 1), result.dtype});
  std::optional<Kernel> kernel = cudnn_kernel(context, operation);
  if (!kernel) return {};

  kernel->name = std::string(name) + " cudnn";
  kernel->flops = flops;
  for (View& read : reads) read = aligned(program, read, channels_last(read.rank()));
  std::vector<View> writes;
  for (const auto& [shape, dtype] : results)
    writes.push_back(program.allocate(dtype, shape, channels_last(shape.rank())));
  program.launch(std::move(*kernel), std::move(reads), writes);
  return writes;
}

std::optional<View> only(const std::vector<View>& results) {
  return results.empty() ? std::nullopt : std::optional(results[0]);
}

Shape statistics_shape(const NormalizationSpec& spec, const View& data) {
  return spec.kind == NormalizationSpec::Kind::batch ? Shape{1, data.shape[1]} : Shape{data.shape[0], 1};
}

View as_float32(Program& program, const View& vector, const Shape& shape) {
  return program.reshape(program.convert(vector, DType::float32), shape);
}

}  // namespace

std::optional<View> CudaBackend::convolution(Program& program, const ConvolutionSpec& spec, const View& data,
                                             const View& weight, const std::optional<View>& bias) const {
  std::optional<View> output =
      only(launch(*context_, program, {.kind = Kind::convolution, .window = spec.window, .tf32 = tf32_}, {data, weight},
                  {{spec.output, data.dtype}}, "convolution", spec.flops()));
  if (!output || !bias) return output;
  // As a formula, the bias joins the activation that follows.
  return program.map(Expr(*output) + program.reshape(*bias, padded(bias->shape, data.rank() - 1, 1)), data.dtype);
}

std::optional<View> CudaBackend::convolution_data_gradient(Program& program, const ConvolutionSpec& spec,
                                                           const View& gradient, const View& weight) const {
  return only(launch(*context_, program,
                     {.kind = Kind::convolution_data_gradient, .window = spec.window, .tf32 = tf32_},
                     {gradient, weight}, {{spec.data, gradient.dtype}}, "convolution data gradient", spec.flops()));
}

std::optional<View> CudaBackend::convolution_weight_gradient(Program& program, const ConvolutionSpec& spec,
                                                             const View& gradient, const View& data) const {
  return only(launch(*context_, program,
                     {.kind = Kind::convolution_weight_gradient, .window = spec.window, .tf32 = tf32_},
                     {gradient, data}, {{spec.weight, gradient.dtype}}, "convolution weight gradient", spec.flops()));
}

std::optional<View> CudaBackend::pool(Program& program, const PoolingSpec& spec, const View& data) const {
  return only(launch(*context_, program, {.kind = Kind::pooling, .window = spec.window, .pooling = spec.kind}, {data},
                     {{spec.output, data.dtype}}, "pooling"));
}

std::optional<Normalized> CudaBackend::normalize(Program& program, const NormalizationSpec& spec, const View& data,
                                                 const View& scale, const View& shift) const {
  if (is_better_fused(program, spec)) return std::nullopt;
  const Shape row{1, data.shape[1]};
  const TensorType statistics{statistics_shape(spec, data)};
  const std::vector<View> results = launch(*context_, program, {.kind = Kind::normalization, .normalization = spec},
                                           {data, as_float32(program, scale, row), as_float32(program, shift, row)},
                                           {{data.shape, data.dtype}, statistics, statistics}, "normalization");
  if (results.empty()) return std::nullopt;
  const Shape vector{statistics.shape.elements()};
  const Expr inverse = program.reshape(results[2], vector);
  return Normalized{results[0], program.reshape(results[1], vector),
                    program.map(math::maximum(1 / (inverse * inverse) - spec.epsilon, 0), DType::float32)};
}

std::optional<NormalizationGradients> CudaBackend::normalize_gradient(Program& program, const NormalizationSpec& spec,
                                                                      const View& gradient, const View& data,
                                                                      const View& scale, const View& mean,
                                                                      const View& variance) const {
  if (is_better_fused(program, spec)) return std::nullopt;
  const TensorType row{{1, data.shape[1]}};
  const Shape statistics = statistics_shape(spec, data);
  const View inverse = program.map(1 / math::sqrt(Expr(variance) + spec.epsilon), DType::float32);
  const std::vector<View> results =
      launch(*context_, program, {.kind = Kind::normalization_gradient, .normalization = spec},
             {gradient, data, as_float32(program, scale, row.shape), program.reshape(mean, statistics),
              program.reshape(inverse, statistics)},
             {{data.shape, data.dtype}, row, row}, "normalization gradient");
  if (results.empty()) return std::nullopt;
  const auto like_scale = [&](const View& sums) {
    return program.convert(program.reshape(sums, scale.shape), scale.dtype);
  };
  return NormalizationGradients{results[0], like_scale(results[1]), like_scale(results[2])};
}

std::optional<View> CudaBackend::softmax(Program& program, const View& data, bool logarithm) const {
  // This call, unlike its neighbours in the legacy API, is not deprecated.
  if ((data.dtype != DType::float32 && data.dtype != DType::float16) || data.elements() > INT32_MAX)
    return std::nullopt;
  const auto rows = make_owned(cudnnCreateTensorDescriptor, cudnnDestroyTensorDescriptor, "describe a tensor");
  check(cudnnSetTensor4dDescriptor(rows.get(), CUDNN_TENSOR_NCHW,
                                   data.dtype == DType::float32 ? CUDNN_DATA_FLOAT : CUDNN_DATA_HALF,
                                   static_cast<int>(data.shape[0]), static_cast<int>(data.shape[1]), 1, 1),
        "describe a tensor");
  const auto run = [handle = context_->cudnn, rows, logarithm](const Call& call) {
    const float one = 1;
    const float zero = 0;
    check(
        cudnnSoftmaxForward(handle, logarithm ? CUDNN_SOFTMAX_LOG : CUDNN_SOFTMAX_ACCURATE, CUDNN_SOFTMAX_MODE_INSTANCE,
                            &one, rows.get(), call.operands[0], &zero, rows.get(), call.operands[1]),
        "compute softmax");
  };
  const View result = program.allocate(data.dtype, data.shape);
  program.launch({"softmax cudnn", run}, {aligned(program, data)}, {result});
  // cuDNN makes NaN of a row that is all -inf.
  constexpr double absent = -std::numeric_limits<double>::infinity();
  return program.map(math::select(Expr(data) == absent, logarithm ? absent : 0, result), data.dtype);
}

}  // namespace symgraph::cuda

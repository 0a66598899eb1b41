#include "symgraph/engine/cpu/cpu_backend.hpp"
#include "symgraph/engine/cpu/limits.hpp"
#include "symgraph/engine/cpu/onednn.hpp"
#include "symgraph/engine/cpu/own_kernel.hpp"
#include "symgraph/engine/cpu/sweep.hpp"
#include "symgraph/engine/fail.hpp"

namespace symgraph::host {
namespace {

using Forward = dnnl::pooling_forward::primitive_desc;

dnnl::algorithm algorithm_of(PoolingSpec::Kind kind) {
  if (kind == PoolingSpec::Kind::max) return dnnl::algorithm::pooling_max;
  return kind == PoolingSpec::Kind::average_with_padding ? dnnl::algorithm::pooling_avg_include_padding
                                                         : dnnl::algorithm::pooling_avg_exclude_padding;
}

Forward forward(const PoolingSpec& spec, const Shape& data, bool for_gradient) {
  const Window& window = spec.window;
  return {engine(),
          for_gradient ? dnnl::prop_kind::forward_training : dnnl::prop_kind::forward_inference,
          algorithm_of(spec.kind),
          describe_channels_last(data),
          describe_channels_last(spec.output),
          window.stride,
          window.kernel,
          Shape(window.kernel.size(), 0),
          window.pad_begin,
          window.pad_end,
          attributes(),
          true};
}

std::string key_of(const PoolingSpec& spec, size_t workspace) {
  const Window& window = spec.window;
  return fmt::format("pool {} {} {} {} {} {}", static_cast<int>(spec.kind), window.kernel, window.stride,
                     window.pad_begin, window.pad_end, workspace);
}

/// The output, then where each maximum lay if the primitive records that. The gradient finds the forward pass here.
std::vector<View> run_forward(Program& program, const PoolingSpec& spec, const Forward& primitive, const View& data) {
  return program.remember(key_of(spec, primitive.workspace_desc().get_size()), data, [&] {
    std::vector views{allocate_channels_last(program, spec.output)};
    Launch work{"pooling", {{DNNL_ARG_SRC, as_channels_last(program, data)}}, {{DNNL_ARG_DST, views[0]}}};
    if (const size_t bytes = primitive.workspace_desc().get_size(); bytes > 0) {
      work.writes.push_back({DNNL_ARG_WORKSPACE, views.emplace_back(program.allocate_bytes(bytes))});
    }
    launch(program, primitive, std::move(work));
    return views;
  });
}

bool own_maxima_pay(const PoolingSpec& spec, const Shape& data) {
  return spec.kind == PoolingSpec::Kind::max && Sweep::fits(spec.window, data, spec.output) &&
         spec.output[1] >= stretch_kernels().lanes;
}

/// A kernel that does `work(call, stretch)` all over a sweep.
template <class Work>
auto over(Sweep swept, Work work) {
  return [sweep = std::make_shared<const Sweep>(std::move(swept)), work](int64_t images, int threads) -> Kernel {
    return {.run = [=, workers = sweep->workers(images, threads)](const Call& call) {
      sweep->for_each(images, workers, [&](int /*worker*/, const Stretch& stretch) { work(call, stretch); });
    }};
  };
}

/// The same as `run_forward`.
std::vector<View> own_maxima(Program& program, const PoolingSpec& spec, const View& data, bool records, int threads) {
  return program.remember(key_of(spec, records ? 1 : 0), data, [&] {
    std::vector views{allocate_channels_last(program, spec.output)};
    std::vector writes{by_sample(views[0])};
    if (records) writes.push_back(by_sample(views.emplace_back(allocate_channels_last(program, spec.output))));
    launch(
        program, {"pooling maxima", threads, data.shape[0], 1, {by_sample(as_channels_last(program, data))}}, writes,
        over(Sweep::forward(spec.window, data.shape, spec.output), [records](const Call& call, const Stretch& pixels) {
          stretch_kernels().maximum(pixels, floats(call, 0), floats(call, 1), records ? floats(call, 2) : nullptr);
        }));
    return views;
  });
}

View own_maxima_gradient(Program& program, const PoolingSpec& spec, const View& gradient, const View& data,
                         int threads) {
  const View choices = own_maxima(program, spec, data, true, threads)[1];
  View result = allocate_channels_last(program, data.shape);
  launch(program,
         {"pooling gradient maxima",
          threads,
          data.shape[0],
          1,
          {by_sample(as_channels_last(program, gradient)), by_sample(choices)}},
         {by_sample(result)},
         over(Sweep::adjoint(spec.window, data.shape, spec.output), [](const Call& call, const Stretch& pixels) {
           stretch_kernels().collect(pixels, floats(call, 0), floats(call, 1), floats(call, 2));
         }));
  return result;
}

}  // namespace

std::optional<View> CpuBackend::pool(Program& program, const PoolingSpec& spec, const View& data) const {
  if (data.dtype == DType::float64 || !is_within_limits(spec, data.shape)) return std::nullopt;
  if (own_kernels_ && own_maxima_pay(spec, data.shape)) {
    return program.convert(own_maxima(program, spec, data, program.options().training, threads_)[0], data.dtype);
  }
  const ThreadScope scope(threads_);
  const Forward primitive = forward(spec, data.shape, program.options().training);
  if (!primitive) return std::nullopt;
  return program.convert(run_forward(program, spec, primitive, data)[0], data.dtype);
}

std::optional<View> CpuBackend::pool_gradient(Program& program, const PoolingSpec& spec, const View& gradient,
                                              const View& data) const {
  if (data.dtype == DType::float64 || !is_within_limits(spec, data.shape)) return std::nullopt;
  if (own_kernels_ && own_maxima_pay(spec, data.shape)) {
    return program.convert(own_maxima_gradient(program, spec, gradient, data, threads_), data.dtype);
  }
  const ThreadScope scope(threads_);
  const Window& window = spec.window;
  const Forward hint = forward(spec, data.shape, true);
  if (!hint) return std::nullopt;
  const dnnl::pooling_backward::primitive_desc primitive(
      engine(), algorithm_of(spec.kind), hint.src_desc(), hint.dst_desc(), window.stride, window.kernel,
      Shape(window.kernel.size(), 0), window.pad_begin, window.pad_end, hint, attributes(), true);
  if (!primitive) return std::nullopt;

  const View result = allocate_channels_last(program, data.shape);
  Launch work{
      "pooling gradient", {{DNNL_ARG_DIFF_DST, as_channels_last(program, gradient)}}, {{DNNL_ARG_DIFF_SRC, result}}};
  if (spec.kind == PoolingSpec::Kind::max) {
    work.reads.push_back({DNNL_ARG_WORKSPACE, run_forward(program, spec, hint, data)[1]});
  }
  launch(program, primitive, std::move(work));
  return program.convert(result, data.dtype);
}

}  // namespace symgraph::host

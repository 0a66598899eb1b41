// Depthwise convolution, which has one small filter for each channel.
//
//     y[pixel, c] = sum over taps t of x[pixel + offset(t), c] * w[t, c]
//
// With channels last, a vector is 8 or 16 channels of one pixel, so there are no shuffles. It needs two vectors of
// channels. It waits for memory rather than arithmetic, so it pays by taking an epilogue and being part of a chain.

#include "symgraph/engine/cpu/conv/algorithms.hpp"
#include "symgraph/engine/cpu/conv/sliding_window.hpp"
#include "symgraph/engine/cpu/formula/array_ops.hpp"
#include "symgraph/engine/cpu/onednn/primitive.hpp"
#include "symgraph/engine/cpu/own_kernel.hpp"

namespace symgraph::host {
namespace {

/// The order of a weight's axes that makes it a matrix of (taps, channels).
const AxisOrder by_tap{1, 2, 3, 0};

View convolve(Program& program, OwnKernel kernel, SlidingWindow sliding, const View& source, const View& weight,
              const std::optional<View>& bias, const Shape& shape) {
  const auto window = std::make_shared<const SlidingWindow>(std::move(sliding));
  kernel.pieces = shape[0];
  kernel.reads = {by_sample(as_channels_last(program, source)), {as_float32(program, weight, by_tap)}};
  View result = allocate_channels_last(program, shape);
  launch_rows(program, kernel, result, shape[1], bias, [window](int64_t images, int threads) -> RowKernel {
    return {[=, workers = window->workers(images, threads)](const Call& call, const EpilogueArgs& epilogue) {
      const WindowKernels& kernels = window_kernels();
      window->for_each(images, workers, [&](int /*worker*/, const PixelRun& pixels) {
        kernels.convolve(pixels, floats(call, 0), floats(call, 1), epilogue);
      });
    }};
  });
  return result;
}

}  // namespace

bool depthwise_pays(const ConvolutionSpec& spec) {
  return spec.groups == spec.data[1] && spec.groups == spec.output[1] && spec.groups >= 2 * window_kernels().lanes &&
         SlidingWindow::fits(spec.window, spec.data, spec.output);
}

bool depthwise_weight_gradient_pays(const ConvolutionSpec& spec) {
  return depthwise_pays(spec) && spec.groups % window_kernels().lanes == 0;
}

View depthwise_convolution(Program& program, const ConvolutionSpec& spec, const View& data, const View& weight,
                           const std::optional<View>& bias, int threads) {
  return convolve(program, {.name = "convolution depthwise", .threads = threads, .flops = spec.flops()},
                  SlidingWindow::forward(spec.window, spec.data, spec.output), data, weight, bias, spec.output);
}

View depthwise_data_gradient(Program& program, const ConvolutionSpec& spec, const View& gradient, const View& weight,
                             int threads) {
  return convolve(program, {.name = "convolution data gradient depthwise", .threads = threads, .flops = spec.flops()},
                  SlidingWindow::adjoint(spec.window, spec.data, spec.output), gradient, weight, std::nullopt,
                  spec.data);
}

View depthwise_weight_gradient(Program& program, const ConvolutionSpec& spec, const View& gradient, const View& data,
                               int threads) {
  const auto window =
      std::make_shared<const SlidingWindow>(SlidingWindow::forward(spec.window, spec.data, spec.output));
  const OwnKernel kernel{"convolution weight gradient depthwise",
                         threads,
                         spec.data[0],
                         1,
                         {by_sample(as_channels_last(program, data)), by_sample(as_channels_last(program, gradient))},
                         spec.flops()};
  View result = program.allocate(DType::float32, spec.weight, by_tap);
  launch(program, kernel, {{result}}, [window, size = result.elements()](int64_t images, int most) -> Kernel {
    const int workers = window->workers(images, most);
    const auto run = [=](const Call& call) {
      const WindowKernels& kernels = window_kernels();
      const auto sums_of = [&](int worker) {
        return worker == 0 ? floats(call, 2) : static_cast<float*>(call.scratch) + (worker - 1) * size;
      };
      for (int worker = 0; worker < workers; ++worker) std::fill_n(sums_of(worker), size, 0.0F);
      window->for_each(images, workers, [&](int worker, const PixelRun& pixels) {
        kernels.correlate(pixels, floats(call, 0), floats(call, 1), sums_of(worker));
      });
      for (int worker = 1; worker < workers; ++worker) add_to(sums_of(0), sums_of(worker), size);
    };
    return {.run = run, .scratch_bytes = (workers - 1) * size * sizeof(float)};
  });
  return result;
}

}  // namespace symgraph::host

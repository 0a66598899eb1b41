#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/layers.hpp"
#include "symgraph/ops/nn/convolve.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

struct DeconvolutionOp : Deconvolution {
  static constexpr std::string_view
      name = "Deconvolution",
      doc =
          "The transpose of a convolution over 1 to 3 axes. An extent becomes stride (extent - 1) + the dilated kernel "
          "- 2 pad + adj.";
  core::DataLayout layout;

  static void traits(Traits& t) { t.initial_values = {{"bias", {0.0}}}; }
  void fields(Fields& f) {
    core::kernel_fields(f, kernel, stride, dilate);
    f("pad", pad, "What is cut from both ends of each axis; empty means 0.").between(0, core::largest_window);
    f("adj", adj, "What is added to the end of each axis; less than the stride.").between(0, core::largest_window);
    f("target_shape", target_shape, "Unless empty or zeros, the output's extents, which then decide pad and adj.")
        .between(0, core::largest_window);
    f("num_filter", num_filter, "The output's channels.").required().at_least(1);
    f("num_group", num_group, "How many groups the channels are split into.").at_least(1);
    f("no_bias", no_bias, "Leave out the learned offset.");
    layout.fields(f);
  }

  static bool is_set(const std::vector<int64_t>& list) { return std::ranges::count(list, 0) < std::ssize(list); }

  /// Entry `axis` of a list that may be empty or zeros.
  int64_t entry(std::string_view name, const std::vector<int64_t>& list, size_t axis) const {
    if (!is_set(list)) return 0;
    require(list.size() == kernel.size(), "{} {} must be as long as kernel {}", name, Shape(list), Shape(kernel));
    return list[axis];
  }

  Dim output_extent(const Rule& r, const Window& window, size_t axis, Dim input) const {
    const Dim whole = (input - 1) * window.stride[axis] + core::span(window, axis);
    if (!is_set(target_shape)) {
      const int64_t extra = entry("adj", adj, axis);
      require(extra < window.stride[axis], "adj {} must be less than stride {}", Shape(adj), window.stride);
      return whole + extra - 2 * window.pad_begin[axis];
    }
    const int64_t target = entry("target_shape", target_shape, axis);
    r.when_known({whole}, [target, stride = window.stride[axis]](const Rule&, const Shape& uncut) {
      require(target <= uncut[0] && (stride > 1 || (uncut[0] - target) % 2 == 0),
              "no pad and adj turn an extent of {} into the target_shape's {}", uncut[0], target);
    });
    return r.dim("target_shape", target);
  }

  void relate(const Rule& r) const {
    require(num_filter % num_group == 0, "num_group {} must divide num_filter {}", num_group, num_filter);
    const Window window = core::make_window(kernel, stride, dilate, pad);
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim channels = r.dim("channels") * num_group;
    const Dim filters = r.dim("num_filter", num_filter);
    const std::vector<Dim> inputs = r.dims(kernel.size());
    std::vector<Dim> taps;
    std::vector<Dim> outputs;
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      taps.push_back(r.dim("kernel", kernel[axis]));
      outputs.push_back(output_extent(r, window, axis, inputs[axis]));
    }
    r.input("data", t, layout.shape(batch, channels, r.join(inputs)));
    r.parameter("weight", t, layout.shape(channels, num_filter / num_group, r.join(taps)));
    if (!no_bias) r.parameter("bias", t, {filters});
    r.output(t, layout.shape(batch, filters, r.join(outputs)));
  }

  Symbol expand(const Expansion& e) const {
    const Symbol data = layout.to_channels_first(e.input("data"));
    const Symbol weight = layout.to_channels_first(e.input("weight"));
    const Shape output = layout.to_channels_first(e.output_type().shape);
    Window window = core::make_window(kernel, stride, dilate, pad);
    for (size_t axis = 0; is_set(target_shape) && axis < kernel.size(); ++axis) {
      const int64_t whole = (data.shape()[axis + 2] - 1) * window.stride[axis] + core::span(window, axis);
      window.pad_begin[axis] = window.pad_end[axis] = (whole - target_shape[axis] + 1) / 2;
    }
    // adj needs no term of its own: it is the remainder that the forward convolution's stride would drop.
    const Symbol y = core::convolve_to_data({window, num_group, output, weight.shape(), data.shape()}, data, weight);
    return layout.from_channels_first(no_bias ? y : y + core::along_axis(e.input("bias"), 1, y.rank()));
  }
  static double flops(const std::vector<Shape>& inputs, const Shape& /*output*/) {
    return ConvolutionSpec{.weight = inputs[1], .output = inputs[0]}.flops();
  }
};

/// Repeats each pixel. The copy has its channels last, as convolutions want them.
Symbol repeat_pixels(const Symbol& x, int64_t height, int64_t width) {
  const Shape& from = x.shape();
  const Shape to{from[0], height, width, from[1]};
  if (to.elements() == 0) return core::full({from[0], from[1], height, width}, 0, x.dtype());
  const Symbol pixels = core::reshape_to(core::move_axis(x, 1, 3), {from[0], from[2], 1, from[3], 1, from[1]});
  const Shape repeated{from[0], from[2], height / from[2], from[3], width / from[3], from[1]};
  return core::move_axis(core::reshape_to(core::broadcast_to(pixels, repeated), to), 3, 1);
}

struct UpSamplingOp : UpSampling {
  static constexpr std::string_view
      name = "UpSampling",
      doc =
          "Enlarges the last two of four axes. `nearest` repeats pixels, and brings further inputs to the first one's "
          "new size. `bilinear` is a depthwise deconvolution, which interpolates only while its weight is as "
          "initialised.";
  int64_t num_args = 1;
  int64_t num_filter = 0;

  static void traits(Traits& t) { t.initial_values = {{"weight", {InitialValue::BilinearFilter{}, true}}}; }
  void fields(Fields& f) {
    f.input_count(num_args);
    f("scale", scale, "The factor for the first input.").required().between(1, core::largest_window / 2);
    f("num_filter", num_filter, "Ignored: the output has the data's channels.");
    f("sample_type", sample_type, {"nearest", "bilinear"}, "How new pixels are made.").required();
    f("multi_input_mode", multi_input_mode, {"concat", "sum"}, "Join the inputs' channels, or add the inputs.");
  }

  bool is_bilinear() const { return sample_type == UpSamplingType::bilinear; }
  int64_t kernel() const { return 2 * scale - scale % 2; }

  void relate(const Rule& r) const {
    const Type t = r.type(is_bilinear() ? floating : numeric);
    const Dim batch = r.dim("batch");
    const Dim channels = r.dim("channels");
    const std::vector<Dim> first = r.dims(2);
    const Dim height = first[0] * scale;
    const Dim width = first[1] * scale;
    r.input(is_bilinear() ? "data" : "arg0", t, {batch, channels, first[0], first[1]});
    if (is_bilinear()) r.parameter("weight", t, {channels, 1, kernel(), kernel()});

    std::vector<Dim> joined{channels};
    for (int64_t i = 1; !is_bilinear() && i < num_args; ++i) {
      const Dim own = multi_input_mode == MultiInputMode::sum ? channels : joined.emplace_back(r.dim());
      const std::vector<Dim> plane = r.dims(2);
      r.input(fmt::format("arg{}", i), t, {batch, own, plane[0], plane[1]});
      r.same_shape({height, width}, {plane[0] * r.dim(), plane[1] * r.dim()});
    }
    r.output(t, {batch, r.sum(joined), height, width});
  }

  Symbol expand(const Expansion& e) const {
    const Shape& output = e.output_type().shape;
    if (is_bilinear()) {
      return deconvolution(e.inputs(), {.kernel = {kernel(), kernel()},
                                        .num_filter = output[1],
                                        .stride = {scale, scale},
                                        .pad = {scale / 2, scale / 2},
                                        .num_group = output[1]});
    }
    std::vector<Symbol> parts;
    for (const Symbol& input : e.inputs()) parts.push_back(repeat_pixels(input, output[2], output[3]));
    if (parts.size() == 1) return parts[0];
    return multi_input_mode == MultiInputMode::sum ? add_n(parts) : concat(parts, 1);
  }
};

}  // namespace

Symbol deconvolution(const Inputs& inputs, const Deconvolution& attributes, Name name) {
  return make(DeconvolutionOp{attributes}, inputs, name);
}

Symbol upsampling(const Inputs& inputs, const UpSampling& attributes, Name name) {
  return make(UpSamplingOp{attributes, std::ssize(inputs)}, inputs, name);
}

void add_deconvolution_ops(Registry& ops) {
  ops.add<DeconvolutionOp>({"_npx_deconvolution"});
  ops.add<UpSamplingOp>();
}

}  // namespace symgraph

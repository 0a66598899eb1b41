#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/nn.hpp"
#include "symgraph/ops/nn/convolve.hpp"

namespace symgraph {
namespace {

struct ConvolutionOp : Convolution {
  static constexpr std::string_view name = "Convolution",
                                    doc = "Grouped cross-correlation over 1 to 3 axes, padded with zeros.";
  core::DataLayout layout;

  static void traits(Traits& t) { t.initial_values = {{"bias", {0.0}}}; }
  void fields(Fields& f) {
    core::kernel_fields(f, kernel, stride, dilate);
    f("pad", pad, "Zeros on both sides of each axis; empty means 0.").between(0, core::largest_window);
    f("num_filter", num_filter, "The output's channels.").required().at_least(1);
    f("num_group", num_group, "How many groups the channels are split into.").at_least(1);
    f("no_bias", no_bias, "Leave out the learned offset.");
    layout.fields(f);
  }
  void relate(const Rule& r) const {
    require(num_filter % num_group == 0, "num_group {} must divide num_filter {}", num_group, num_filter);
    const Window window = core::make_window(kernel, stride, dilate, pad);
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim filters = r.dim("num_filter", num_filter);
    const Dim group_channels = r.dim("channels");
    const std::vector<Dim> inputs = r.dims(kernel.size());
    std::vector<Dim> taps;
    for (const int64_t extent : kernel) taps.push_back(r.dim("kernel", extent));
    const std::vector<Dim> outputs = core::count_windows(r, inputs, window);
    r.input("data", t, layout.shape(batch, group_channels * num_group, r.join(inputs)));
    r.parameter("weight", t, layout.shape(filters, group_channels, r.join(taps)));
    if (!no_bias) r.parameter("bias", t, {filters});
    r.output(t, layout.shape(batch, filters, r.join(outputs)));
  }
  Symbol expand(const Expansion& e) const {
    const Symbol data = layout.to_channels_first(e.input("data"));
    const Symbol weight = layout.to_channels_first(e.input("weight"));
    const ConvolutionSpec spec{core::make_window(kernel, stride, dilate, pad), num_group, data.shape(), weight.shape(),
                               layout.to_channels_first(e.output_type().shape)};
    return layout.from_channels_first(core::convolve(spec, data, weight, no_bias ? Symbol() : e.input("bias")));
  }
  static double flops(const std::vector<Shape>& inputs, const Shape& output) {
    return ConvolutionSpec{.weight = inputs[1], .output = output}.flops();
  }
};

}  // namespace

Symbol convolution(const Inputs& inputs, const Convolution& attributes, Name name) {
  return make(ConvolutionOp{attributes}, inputs, name);
}

void add_convolution_ops(Registry& ops) { ops.add<ConvolutionOp>({"Convolution_v1", "_npx_convolution"}); }

}  // namespace symgraph

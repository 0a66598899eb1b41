// Layers that ONNX has too, and operators whose expansion would tie them to one size.

#include <numeric>

#include "symgraph/graph/core/constant.hpp"
#include "symgraph/io/onnx/export.hpp"

namespace symgraph::onnx {
namespace {

using Bounds = std::vector<std::optional<int64_t>>;

Integers both_ends(Integers begin, const Integers& end) {
  begin.insert(begin.end(), end.begin(), end.end());
  return begin;
}

Integers pads_of(S s) { return both_ends(s.list("pad_begin"), s.list("pad_end")); }

Translation convolve_of(S s) {
  return s.op("Conv", s.inputs,
              {{"kernel_shape", s.list("kernel")},
               {"strides", s.list("stride")},
               {"dilations", s.list("dilate")},
               {"pads", pads_of(s)},
               {"group", s.integer("groups")}});
}

Translation convolve_to_data_of(S s) {
  const Integers kernel = s.list("kernel");
  Integers extra = s.list("pad_begin");
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const int64_t whole =
        (s.shape()[axis + 2] - 1) * s.list("stride")[axis] + (kernel[axis] - 1) * s.list("dilate")[axis] + 1;
    extra[axis] += s.list("pad_end")[axis] + s.result_shape()[axis + 2] - whole;
  }
  return s.op("ConvTranspose", s.inputs,
              {{"kernel_shape", kernel},
               {"strides", s.list("stride")},
               {"dilations", s.list("dilate")},
               {"pads", pads_of(s)},
               {"output_padding", extra},
               {"group", s.integer("groups")}});
}

Symbol pool_node(S s, bool is_max, bool counts_padding, const Integers& pads, bool rounds_up) {
  Application pool(*find_schema(is_max ? "MaxPool" : "AveragePool"));
  pool.set("kernel_shape", s.list("kernel"))
      .set("strides", s.list("stride"))
      .set("pads", pads)
      .set("ceil_mode", rounds_up ? 1 : 0);
  if (!is_max) pool.set("count_include_pad", counts_padding ? 1 : 0);
  return pool.apply({s[0]}, 1, s.node.name);
}

Translation pooling_of(S s) {
  const std::string kind = s.text("pool_type");
  const std::string layout = s.text("layout");
  if ((layout != "None" && !layout.starts_with("NC")) || !is_floating(s.dtype())) return {};
  const Integers kernel = s.list("kernel");
  const auto power = s.get<std::optional<int64_t>>("p_value").value_or(1);
  if (s.flag("global_pool")) {
    Integers plane(s.rank() - 2);
    std::iota(plane.begin(), plane.end(), 2);
    if (kind == "sum") return s.op("ReduceSum", {s[0]}, {{"axes", plane}});
    return kind == "lp" ? s.op("GlobalLpPool", {s[0]}, {{"p", power}})
                        : s.op(kind == "max" ? "GlobalMaxPool" : "GlobalAveragePool", {s[0]});
  }
  const std::string convention = s.text("pooling_convention");
  const Integers pad = s.list("pad").empty() ? Integers(kernel.size()) : s.list("pad");
  // ONNX has no window that holds nothing but padding.
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    const int64_t overhang = convention == "full" && !s.list("stride").empty() ? s.list("stride")[axis] - 1 : 0;
    if (convention == "same" || pad[axis] + overhang >= kernel[axis]) return {};
  }
  const Integers pads = both_ends(pad, pad);
  if (kind == "max" || kind == "avg")
    return pool_node(s, kind == "max", s.flag("count_include_pad"), pads, convention == "full");
  if (convention == "full") return {};
  if (kind == "lp")
    return s.op("LpPool", {s[0]},
                {{"kernel_shape", kernel}, {"strides", s.list("stride")}, {"pads", pads}, {"p", power}});
  return s.op("Mul", {pool_node(s, false, true, pads, false), s.number(static_cast<double>(Shape(kernel).elements()))});
}

Translation fully_connected_of(S s) {
  Symbols inputs = s.inputs;
  if (inputs.size() > 2 && s.rank(2) > 1) inputs[2] = s.op("Reshape", {s[2]}, {{"shape", -1}});
  if (s.rank() != 2 && s.flag("flatten")) inputs[0] = s.op("Flatten", {s[0]});
  if (s.rank() == 2 || s.flag("flatten")) return s.op("Gemm", inputs, {{"transB", 1}});
  const Symbol product = s.op("MatMul", {s[0], s.op("Transpose", {s[1]})});
  return inputs.size() > 2 ? s.op("Add", {product, inputs[2]}) : product;
}

Translation batch_norm_of(S s) {
  if (s.flag("output_mean_var") || normalize_axis(s.integer("axis"), s.rank()) != 1 || s.dtype() != s.dtype(1))
    return {};
  Symbols inputs = s.inputs;
  if (s.flag("fix_gamma")) inputs[1] = s.op("Expand", {s.number(1), s.op("Shape", {s[2]})});
  return s.op("BatchNormalization", inputs, {{"epsilon", s.real("eps")}, {"momentum", s.real("momentum")}});
}

Translation layer_norm_of(S s) {
  if (s.flag("output_mean_var")) return {};
  const int axis = normalize_axis(s.integer("axis"), s.rank());
  Integers swapped(s.rank());
  std::iota(swapped.begin(), swapped.end(), 0);
  std::swap(swapped[axis], swapped.back());
  const auto turned = [&](const Symbol& x) {
    return axis == s.rank() - 1 ? x : s.op("Transpose", {x}, {{"perm", swapped}});
  };
  return turned(s.op("LayerNormalization", {turned(s[0]), s[1], s[2]}, {{"epsilon", s.real("eps")}}));
}

Translation leaky_of(S s) {
  const std::string kind = s.text("act_type");
  if (kind == "leaky" || kind == "elu")
    return s.op(kind == "elu" ? "Elu" : "LeakyRelu", {s[0]}, {{"alpha", s.real("slope")}});
  if (kind == "selu") return s.op("Selu", {s[0]});
  if (kind != "prelu" || s.rank(1) != 1) return {};
  Integers shape(std::max(s.rank() - 1, 1), 1);
  shape[0] = -1;
  return s.op("PRelu", {s[0], s.op("Reshape", {s[1]}, {{"shape", shape}})});
}

Translation reshape_of(S s) {
  const Integers codes = s.list("shape");
  if (codes.empty() || s.flag("reverse") || std::ranges::min(codes) < -1) return {};
  return s.op("Reshape", {s[0]}, {{"shape", codes}});
}

Translation split_of(S s) {
  const int64_t axis = s.get<Fed<int64_t>>("axis").value;
  Symbols parts = s.op("Split", {s[0]}, {{"axis", axis}}, s.output_types.size()).outputs();
  for (Symbol& part : parts) part = s.flag("squeeze_axis") ? s.op("Squeeze", {part}, {{"axes", axis}}) : part;
  return parts;
}

Translation python_slice_of(S s) {
  const auto begin = s.get<Bounds>("begin");
  const auto end = s.get<Bounds>("end");
  Bounds step = s.get<Bounds>("step");
  step.resize(begin.size());
  std::array<Integers, 3> lists;
  for (size_t axis = 0; axis < begin.size(); ++axis) {
    const bool rises = step[axis].value_or(1) > 0;
    lists[0].push_back(begin[axis].value_or(rises ? 0 : -1));
    lists[1].push_back(end[axis].value_or(rises ? INT64_MAX : INT64_MIN));
    lists[2].push_back(step[axis].value_or(1));
  }
  return s.op("Slice", {s[0]}, {{"starts", lists[0]}, {"ends", lists[1]}, {"steps", lists[2]}});
}

Translation slice_axis_of(S s) {
  const int64_t end = s.get<std::optional<int64_t>>("end").value_or(INT64_MAX);
  return s.op("Slice", {s[0]}, {{"starts", s.integer("begin")}, {"ends", end}, {"axes", s.integer("axis")}});
}

Translation crop_of(S s) {
  const auto pair = [](const Integers& numbers) { return constant_tensor(Tensor::from({2}, numbers)); };
  const auto plane = [&](size_t input) { return s.op("Shape", {s[input]}, {{"start", 2}}); };
  const Symbol size = s.inputs.size() == 2 ? plane(1) : pair(s.list("h_w"));
  const Symbol begin =
      s.flag("center_crop") ? s.op("Div", {s.op("Sub", {plane(0), size}), pair({2, 2})}) : pair(s.list("offset"));
  return s.op("Slice", {s[0], begin, s.op("Add", {begin, size})}, {{"axes", Integers{2, 3}}});
}

Translation pad_of(S s) {
  const Integers widths = s.list("pad_width");
  Integers pads(widths.size());
  for (size_t i = 0; i < widths.size(); ++i) pads[i / 2 + i % 2 * s.rank()] = widths[i];
  return s.op("Pad", {s[0], {}, s.number(s.real("constant_value"))}, {{"pads", pads}, {"mode", s.text("mode")}});
}

Symbol looked_up(S s, size_t table, size_t indices, int64_t axis) {
  const Symbol extent = s.op("Shape", {s[table]}, {{"start", axis}, {"end", axis + 1}});
  const Symbol count = s.op("Squeeze", {extent});
  Symbol index = s.as(DType::int64, indices);
  if (s.text("mode") == "wrap") index = s.op("Mod", {index, count});
  if (s.text("mode") == "clip")
    index = s.op("Clip", {index, s.number(0, DType::int64), s.op("Sub", {count, s.number(1, DType::int64)})});
  return s.op("Gather", {s[table], index}, {{"axis", axis}});
}

/// Its open extents must be those of an input of the graph, as a state's batch is.
Symbol filled(S s, double value) {
  Symbols extents;
  for (const int64_t extent : s.result_shape()) {
    extents.push_back(extent >= 0 ? constant_tensor(Tensor::from<int64_t>({1}, {extent})) : s.extent(extent));
    if (!extents.back().defined()) return {};
  }
  Symbol number = s.number(value, s.result_dtype());
  if (extents.empty()) return number;
  return s.op("Expand", {number, s.op("Concat", extents, {{"axis", 0}})});
}

template <int value>
Translation filled_with(S s) {
  const Symbol tensor = filled(s, value < 0 ? s.real("value") : value);
  return tensor.defined() ? Translation(tensor) : Translation();
}

/// Cuts the packed parameters into ONNX's weights, layer by layer.
class RnnTranslation {
 public:
  explicit RnnTranslation(S s)
      : s_(&s),
        mode_(s.text("mode")),
        width_(s.integer("state_size")),
        directions_(s.flag("bidirectional") ? 2 : 1),
        order_(mode_ == "lstm"  ? Integers{0, 3, 1, 2}
               : mode_ == "gru" ? Integers{1, 0, 2}
                                : Integers{0}) {}

  Symbols outputs() {
    S s = *s_;
    const int64_t layers = s.integer("num_layers");
    const size_t states = mode_ == "lstm" ? 2 : 1;
    next_bias_ = s.shape(1)[0] - 2 * layers * directions_ * width_ * std::ssize(order_);
    Application cell(*find_schema(mode_ == "lstm" ? "LSTM" : mode_ == "gru" ? "GRU" : "RNN"));
    cell.set("hidden_size", width_).set("direction", directions_ == 2 ? "bidirectional" : "forward");
    if (mode_ == "gru") cell.set("linear_before_reset", 1);
    if (mode_ == "rnn_relu") cell.set("activations", directions_ == 2 ? "Relu,Relu" : "Relu");
    Symbol x = s[0];
    std::vector<Symbols> last(states);
    for (int64_t layer = 0; layer < layers; ++layer) {
      Symbols inputs = weights(layer == 0 ? s.shape()[2] : directions_ * width_);
      inputs.insert(inputs.begin(), x);
      inputs.push_back(s.flag("use_sequence_length") ? s.as(DType::int32, 2 + states) : Symbol());
      for (size_t i = 0; i < states; ++i)
        inputs.push_back(part(s.as(s.dtype(), 2 + i), layer * directions_, directions_));
      const Symbol results = cell.apply(inputs, 1 + states, s.node.name);
      x = s.op("Reshape", {s.op("Transpose", {results[0]}, {{"perm", Integers{0, 2, 1, 3}}})},
               {{"shape", Integers{0, 0, directions_ * width_}}});
      for (size_t i = 0; i < states; ++i) last[i].push_back(last_state(results[1 + i], inputs[4], inputs[5 + i]));
    }
    Symbols all{x};
    for (size_t i = 0; s.flag("state_outputs") && i < states; ++i) all.push_back(joined(last[i]));
    return all;
  }

 private:
  Symbol part(const Symbol& x, int64_t begin, int64_t count) const {
    return s_->op("Slice", {x}, {{"starts", begin}, {"ends", begin + count}});
  }
  Symbol joined(const Symbols& parts) const {
    return parts.size() == 1 ? parts[0] : s_->op("Concat", parts, {{"axis", 0}});
  }

  /// An empty sequence keeps its first state, where ONNX Runtime gives zeros.
  Symbol last_state(const Symbol& state, const Symbol& lengths, const Symbol& first) const {
    if (!lengths.defined()) return state;
    return s_->op("Where", {s_->cast(s_->op("Unsqueeze", {lengths}, {{"axes", 1}}), DType::boolean), state, first});
  }

  /// W, R and B.
  Symbols weights(int64_t features) {
    std::array<Symbols, 3> pieces;
    const auto take = [&](Symbols& list, int64_t& next, int64_t each) {
      for (const int64_t gate : order_) list.push_back(part((*s_)[1], next + gate * each, each));
      next += each * std::ssize(order_);
    };
    for (int64_t direction = 0; direction < directions_; ++direction) {
      take(pieces[0], next_weight_, width_ * features);
      take(pieces[1], next_weight_, width_ * width_);
      take(pieces[2], next_bias_, width_);
      take(pieces[2], next_bias_, width_);
    }
    const auto shaped = [&](size_t i, const Integers& shape) {
      return s_->op("Reshape", {joined(pieces.at(i))}, {{"shape", shape}});
    };
    return {shaped(0, {directions_, -1, features}), shaped(1, {directions_, -1, width_}), shaped(2, {directions_, -1})};
  }

  const Source* s_;
  std::string mode_;
  int64_t width_;
  int64_t directions_;
  /// Our gate for each of ONNX's.
  Integers order_;
  int64_t next_weight_ = 0;
  int64_t next_bias_ = 0;
};

Translation rnn_of(S s) {
  const bool is_plain = s.text("projection_size") == "None" && s.text("lstm_state_clip_min") == "None";
  return is_plain && s.shape()[2] >= 0 && s.shape(1)[0] >= 0 ? RnnTranslation(s).outputs() : Symbols();
}

}  // namespace

std::span<const Translator> layer_translators() {
  using T = Translation;
  static constexpr auto all = std::to_array<Translator>({
      {" _convolve ", convolve_of},
      {" _convolve_to_data ", convolve_to_data_of},
      {" _pool ",
       [](S s) -> T {
         return pool_node(s, s.text("kind") == "max", s.text("kind") == "average_with_padding", pads_of(s), false);
       }},
      {" Pooling ", pooling_of},
      {" FullyConnected ", fully_connected_of},
      {" BatchNorm ", batch_norm_of},
      {" LayerNorm ", layer_norm_of},
      {" InstanceNorm ",
       [](S s) -> T {
         return s.rank() > 2 ? T(s.op("InstanceNormalization", s.inputs, {{"epsilon", s.real("eps")}})) : T();
       }},
      {" LRN ",
       [](S s) -> T {
         return s.rank() == 4 ? T(s.op("LRN", {s[0]},
                                       {{"size", s.integer("nsize")},
                                        {"alpha", s.real("alpha")},
                                        {"beta", s.real("beta")},
                                        {"bias", s.real("knorm")}}))
                              : T();
       }},
      {" LeakyReLU ", leaky_of},
      {" RNN ", rnn_of},
      {" Embedding ", [](S s) -> T { return looked_up(s, 1, 0, 0); }},
      {" take ", [](S s) -> T { return looked_up(s, 0, 1, normalize_axis(s.integer("axis"), s.rank())); }},
      {" Flatten ", [](S s) -> T { return s.op("Flatten", {s[0]}); }},
      {" Reshape ", reshape_of},
      {" SliceChannel ", split_of},
      {" slice ", python_slice_of},
      {" slice_axis ", slice_axis_of},
      {" Crop ", crop_of},
      {" Pad ", pad_of},
      {" expand_dims ", [](S s) -> T { return s.op("Unsqueeze", {s[0]}, {{"axes", s.integer("axis")}}); }},
      {" shape_array ", [](S s) -> T { return s.op("Shape", {s[0]}); }},
      {" _contrib_boolean_mask ",
       [](S s) -> T { return s.op("Compress", {s[0], s.as(DType::boolean, 1)}, {{"axis", s.integer("axis")}}); }},
      {" argwhere ", [](S s) -> T { return s.op("Transpose", {s.op("NonZero", {s[0]})}); }},
      {" _zeros _zeros_without_dtype ", filled_with<0>},
      {" _ones ", filled_with<1>},
      {" _full ", filled_with<-1>},
  });
  return all;
}

}  // namespace symgraph::onnx

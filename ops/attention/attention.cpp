#include "symgraph/ops/attention.hpp"

#include <cmath>
#include <limits>

#include "symgraph/ops/attention/fused.hpp"
#include "symgraph/ops/axes.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/math.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

struct AttentionOp : Attention {
  static constexpr std::string_view
      name = "attention",
      doc =
          "softmax(scale * query * key^T + mask) * value on (batch, heads, tokens, width). The key and the value may "
          "have fewer heads, which neighbours share. A query that sees no key gives zeros.";
  bool use_mask = false;
  bool use_lengths = false;
  bool use_position = false;

  static void traits(Traits& t) { t.is_random = true; }
  void fields(Fields& f) {
    f("causal", causal, "A query sees no key after its own place.");
    f("scale", scale, "Multiplies the products; by default 1 / sqrt(width).");
    f("dropout", dropout, "In training, the chance of dropping a probability.").between(0, 1);
    f("use_mask", use_mask,
      "Take a mask. Floats are added to the scores; other dtypes keep those where they are not 0.");
    f("use_lengths", use_lengths, "Take the number of each sample's keys that are not padding.");
    f("use_position", use_position, "Take the first query's place among the keys. Otherwise the queries are the last.");
  }

  void relate(const Rule& r) const {
    require(causal || !use_position, "a position only matters to a causal mask");
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim heads = r.dim("heads");
    const Dim groups = r.dim("groups");
    const Dim queries = r.dim("queries");
    const Dim keys = r.dim("keys");
    const Dim width = r.dim("width");
    const Dim value_width = r.dim("value_width");
    r.input("query", t, {batch, heads, queries, width});
    r.input("key", t, {batch, groups, keys, width});
    r.input("value", t, {batch, groups, keys, value_width});
    r.output(t, {batch, heads, queries, value_width});
    r.when_known({heads, groups}, [](const Rule&, const Shape& counts) {
      require(counts[1] > 0 ? counts[0] % counts[1] == 0 : counts[0] == 0,
              "the key's {} heads do not divide the query's {}", counts[1], counts[0]);
    });
    const auto broadcasting = [&](const char* port, Type type, const Pattern& whole) {
      const Dims shape = r.dims();
      r.input(port, type, shape);
      core::relate_broadcast_to(r, shape, r.join(whole));
    };
    // A mask's dtype says what it means, so it follows no other.
    if (use_mask) broadcasting("mask", r.type(any_dtype), {batch, heads, queries, keys});
    if (use_lengths) r.input("lengths", counts(r), {batch});
    if (use_position) broadcasting("position", counts(r), {batch});
  }
  static Type counts(const Rule& r) {
    const Type type = r.type(numeric);
    r.prefer(type, r.type(DType::int64));
    return type;
  }

  static double flops(const std::vector<Shape>& inputs, const Shape& output) {
    return core::product_flops(inputs[0], inputs[1][2]) + core::product_flops(output, inputs[1][2]);
  }

  Symbol expand(const Expansion& e) const {
    AttentionOperands<Symbol> operands{e.input("query"), e.input("key"), e.input("value")};
    const Shape& shape = operands.query.shape();
    if (use_mask) operands.bias = core::with_rank(as_bias(e.input("mask"), operands.query.dtype()), 4);
    const int64_t keys = operands.key.shape()[2];
    if (use_lengths)
      operands.ends = core::along_axis(core::checked_index(e.input("lengths"), keys + 1, "a length"), 0, 4);
    if (causal) {
      Symbol ends = core::along_axis(core::positions({shape[2]}), 2, 4);
      if (use_position) {
        require(shape[2] <= keys, "{} queries have no place among {} keys", shape[2], keys);
        const Symbol first = core::checked_index(e.input("position"), keys - shape[2] + 1, "the position");
        ends = ends + core::along_axis(first, 0, 4) + 1;
      } else {
        ends = ends + static_cast<double>(keys - shape[2] + 1);
      }
      operands.ends = operands.ends ? minimum(ends, *operands.ends) : ends;
    }
    const double factor = scale.value_or(1 / std::sqrt(static_cast<double>(std::max<int64_t>(shape[3], 1))));
    const bool drops = e.training() && dropout > 0;
    return core::attend(operands, {.scale = factor,
                                   .dropout = drops ? dropout : 0,
                                   .stream = drops ? e.random_stream() : 0,
                                   .is_causal = causal && !use_lengths && !use_position})[0];
  }
  static Symbol as_bias(const Symbol& mask, DType dtype) {
    const DType wide = compute_type(dtype);
    if (is_floating(mask.dtype())) return core::as(wide, mask);
    return core::select(mask, core::full({}, 0, wide), core::full({}, -std::numeric_limits<double>::infinity(), wide));
  }
};

struct RotaryEmbeddingOp : RotaryEmbedding {
  static constexpr std::string_view
      name = "rotary_embedding",
      doc = "Turns pair i of each vector of (batch, heads, tokens, width) by position * base^(-2 i / width).";

  void fields(Fields& f) {
    f("base", base, "The longest period, over 2 pi.").at_least(1);
    f("width", width, "How many of the last axis's entries turn; by default all.").at_least(0);
    f("interleaved", interleaved, "Neighbouring entries are a pair, and not those half the width apart.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const std::vector<Dim> axes = r.dims(4);
    const Dims samples = r.dims();
    r.input("data", t, axes);
    r.input("positions", AttentionOp::counts(r), {samples, axes[2]});
    r.output(t, axes);
    core::relate_broadcast_to(r, samples, r.join({axes[0]}));
    r.when_known({axes[3]}, [this](const Rule&, const Shape& all) {
      const int64_t turned = width.value_or(all[0]);
      require(turned % 2 == 0 && turned <= all[0], "{} of {} entries cannot turn in pairs", turned, all[0]);
    });
  }

  /// One formula: x * cos + partner * sin, where the sine of a pair's first entry is negated.
  Symbol expand(const Expansion& e) const {
    const Shape& shape = e.input("data").shape();
    const int64_t turned = width.value_or(shape[3]);
    if (turned == 0 || shape.elements() == 0) return e.input("data");
    const int pair_axis = interleaved ? 4 : 3;
    Shape pairs{shape[0], shape[1], shape[2], turned / 2, turned / 2};
    pairs[pair_axis] = 2;
    const Symbol all = core::widen(e.input("data"));
    const Symbol x = core::reshape_to(core::slice_along(all, 3, 0, turned), pairs);

    // In float32 the angle of position 100,000 would be out by 0.01.
    const auto counting = [](int64_t count, int axis) {
      return core::along_axis(core::as(DType::float64, core::positions({count})), axis, 5);
    };
    const Symbol& positions = e.input("positions");
    const Symbol angles =
        core::reshape_to(core::as(DType::float64, positions),
                         {positions.shape().elements() / shape[2], 1, shape[2], 1, 1}) *
        exp(counting(turned / 2, 7 - pair_axis) * (-2 * std::log(base) / static_cast<double>(turned)));
    const Symbol sines = core::as(x.dtype(), sin(angles) * (counting(2, pair_axis) * 2 - 1));
    const Symbol y =
        core::multiply_add(x, core::as(x.dtype(), cos(angles)), core::slice_along(x, pair_axis, 1, 2, -1) * sines);
    const Symbol front = core::reshape_to(y, {shape[0], shape[1], shape[2], turned});
    return core::as(
        e.output_type().dtype,
        turned == shape[3] ? front : concat({front, core::slice_along(all, 3, turned, shape[3] - turned)}, 3));
  }
};

}  // namespace

Symbol attention(const AttentionInputs& inputs, const Attention& attributes, Name name) {
  std::vector<Symbol> given{inputs.query, inputs.key, inputs.value};
  for (const Symbol& input : {inputs.mask, inputs.lengths, inputs.position}) {
    if (input.defined()) given.push_back(input);
  }
  return make(AttentionOp{attributes, inputs.mask.defined(), inputs.lengths.defined(), inputs.position.defined()},
              given, name);
}

Symbol qualified::rotary_embedding(const Symbol& data, const Symbol& positions, const RotaryEmbedding& attributes,
                                   Name name) {
  return make(RotaryEmbeddingOp{attributes}, {data, positions}, name);
}

void add_attention_ops(Registry& ops) {
  ops.add<AttentionOp>();
  ops.add<RotaryEmbeddingOp>();
}

}  // namespace symgraph

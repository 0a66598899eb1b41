// The pieces of attention that Gluon's transformers export.

#include <cmath>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/sequence.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

using core::move_axis;
using core::reshape_to;

/// Products of projections that are interleaved: (time, batch, heads * parts * width), where the parts of each head are
/// its query, key and value, or those of them that the tensor has.
struct Interleaved {
  int64_t heads = 1;

  void fields(Fields& f) { f("heads", heads, "The number of attention heads.").required().at_least(1); }

  /// Each part as (batch * heads, time, width).
  std::vector<Symbol> parts(const Symbol& x, int64_t count) const {
    const Shape& shape = x.shape();
    const Symbol by_head = reshape_to(x, {shape[0], Shape{shape[1], heads}.elements(), shape[2] / heads});
    std::vector<Symbol> all = split(by_head, {.num_outputs = count, .axis = 2}).outputs();
    for (Symbol& part : all) part = move_axis(part, 0, 1);
    return all;
  }
};

struct Extents {
  Extents(const Rule& r, int64_t heads)
      : batch(r.dim("batch")),
        features(r.dim("heads", heads) * r.dim("the width of a head")),
        matrices(batch * r.dim("heads", heads)) {}

  Dim batch;
  Dim features;
  Dim matrices;
};

template <bool self>
struct Scores : Interleaved {
  static constexpr std::string_view name =
      self ? "_contrib_interleaved_matmul_selfatt_qk" : "_contrib_interleaved_matmul_encdec_qk";
  static constexpr std::string_view doc =
      "queries * keys^T / sqrt(width) for each head, from (time, batch, features) with each head's parts together.";

  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Extents n(r, heads);
    const Dim queries = r.dim("queries");
    const Dim keys = self ? queries : r.dim("keys");
    if (!self) r.input("queries", t, {queries, n.batch, n.features});
    r.input(self ? "queries_keys_values" : "keys_values", t, {keys, n.batch, n.features * (self ? 3 : 2)});
    r.output(t, {n.matrices, queries, keys});
  }
  Symbol expand(const Expansion& e) const {
    const std::vector<Symbol> first = parts(e.input(0), self ? 3 : 1);
    const Symbol keys = self ? first[1] : parts(e.input(1), 2)[0];
    return core::matmul(first[0] / std::sqrt(static_cast<double>(keys.shape()[2])), keys, {.b = true});
  }
  double flops(const std::vector<Shape>& inputs, const Shape& output) const {
    const int64_t width = inputs[0][2] / heads / (self ? 3 : 1);
    return core::product_flops(output, width);
  }
};

template <bool self>
struct WeightedValues : Interleaved {
  static constexpr std::string_view name =
      self ? "_contrib_interleaved_matmul_selfatt_valatt" : "_contrib_interleaved_matmul_encdec_valatt";
  static constexpr std::string_view doc =
      "attention * values for each head, from (time, batch, features) with each head's parts together.";
  static constexpr int64_t part_count = self ? 3 : 2;

  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Extents n(r, heads);
    const Dim queries = r.dim("queries");
    const Dim keys = self ? queries : r.dim("keys");
    r.input(self ? "queries_keys_values" : "keys_values", t, {keys, n.batch, n.features * part_count});
    r.input("attention", t, {n.matrices, queries, keys});
    r.output(t, {queries, n.batch, n.features});
  }
  Symbol expand(const Expansion& e) const {
    const Symbol weighted = core::matmul(e.input("attention"), parts(e.input(0), part_count).back());
    return reshape_to(move_axis(weighted, 1, 0), e.output_type().shape);
  }
  static double flops(const std::vector<Shape>& inputs, const Shape& output) {
    return core::product_flops(output, inputs[0][0]);
  }
};

struct DivSqrtDim {
  static constexpr std::string_view name = "_contrib_div_sqrt_dim",
                                    doc = "Divides by the square root of the last axis's extent.";

  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dims shape = r.join({r.dims(), r.dim()});
    r.input("data", t, shape);
    r.output(t, shape);
  }
  static Symbol expand(const Expansion& e) {
    return e.input() / std::sqrt(static_cast<double>(e.input().shape().back()));
  }
};

struct ArangeLike {
  static constexpr std::string_view name = "_contrib_arange_like",
                                    doc = "start, start + step, ... in the data's dtype and shape, or along one axis.";
  double start = 0;
  double step = 1;
  int64_t repeat = 1;
  std::optional<int64_t> axis;

  void fields(Fields& f) {
    f("start", start, "The first value.");
    f("step", step, "The distance between values.");
    f("repeat", repeat, "How many times each value appears.").between(1, INT32_MAX);
    f("axis", axis, "Output a vector as long as this axis.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(numeric);
    const Dims data = r.dims();
    r.input("data", t, data);
    r.output(t, axis ? r.join({r.around(data, *axis).axis}) : data);
  }
  Symbol expand(const Expansion& e) const {
    const auto& [shape, dtype] = e.output_type();
    return core::as(dtype,
                    core::as(DType::float64, core::positions(shape) / static_cast<double>(repeat)) * step + start);
  }
};

}  // namespace

Symbol self_attention_scores(const Symbol& queries_keys_values, int64_t heads, Name name) {
  return make(Scores<true>{{heads}}, {queries_keys_values}, name);
}

Symbol cross_attention_scores(const Symbol& queries, const Symbol& keys_values, int64_t heads, Name name) {
  return make(Scores<false>{{heads}}, {queries, keys_values}, name);
}

Symbol self_attention_values(const Symbol& queries_keys_values, const Symbol& attention, int64_t heads, Name name) {
  return make(WeightedValues<true>{{heads}}, {queries_keys_values, attention}, name);
}

Symbol cross_attention_values(const Symbol& keys_values, const Symbol& attention, int64_t heads, Name name) {
  return make(WeightedValues<false>{{heads}}, {keys_values, attention}, name);
}

void add_interleaved_attention_ops(Registry& ops) {
  ops.add<Scores<true>>();
  ops.add<Scores<false>>();
  ops.add<WeightedValues<true>>();
  ops.add<WeightedValues<false>>();
  ops.add<DivSqrtDim>();
  ops.add<ArangeLike>({"_npx_arange_like"});
}

}  // namespace symgraph

// Attention, and its positions.

#include "symgraph/ops/axes.hpp"
#include "symgraph/ops/control.hpp"
#include "symgraph/ops/nn.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

/// As (batch, heads, sequence, width), if it is (batch, sequence, heads * width).
Symbol by_head(C c, const Symbol& x, std::string_view heads) {
  require(x.rank() == 3 || x.rank() == 4, "its inputs must have 3 or 4 axes, not {}", x.rank());
  if (x.rank() == 4) return x;
  const int64_t count = c.integer(heads, 1);
  return permute(reshape_to(x, {x.shape()[0], x.shape()[1], count, x.shape()[2] / count}), {0, 2, 1, 3});
}

/// The reverse, if the first input has its heads joined.
Symbol like_query(C c, const Symbol& x) { return c[0].rank() == 4 ? x : merged(permute(x, {0, 2, 1, 3}), 2, 4); }

/// Each head as often as makes that many.
Symbol repeated_heads(const Symbol& x, int64_t heads) {
  Shape shape = x.shape();
  require(shape[1] > 0 && heads % shape[1] == 0, "{} heads cannot share {}", heads, shape[1]);
  shape.insert(shape.begin() + 2, 1);
  const Symbol apart = reshape_to(x, shape);
  shape[2] = heads / shape[1];
  return merged(broadcast_to(apart, shape), 1, 3);
}

Symbol or_excluded(const Symbol& is_seen, const Symbol& scores) {
  return select(is_seen, scores, scalar(-infinity, scores.dtype()));
}

Symbol with_masks(C c, Symbol scores) {
  const int64_t keys = scores.shape()[3];
  const Symbol key = positions({keys});
  if (c.given(3)) {
    // Keys beyond a short mask are left out.
    const int64_t covered = c.input(3, at_least(1)).shape().back();
    const Symbol mask = core::embed_along(c[3], c[3].rank() - 1, keys, 0);
    scores = mask.dtype() == DType::boolean ? or_excluded(mask, scores) : scores + as(scores.dtype(), mask);
    if (covered < keys) scores = or_excluded(less(key, real(covered)), scores);
  }
  Symbol query = positions({scores.shape()[2], 1});
  if (c.given(6)) scores = or_excluded(less(key, along_axis(c.wide(6), 0, 4)), scores);
  if (c.given(4)) query = query + real(c[4].shape()[2]);
  if (c.given(6) && !c.given(4)) query = query + along_axis(c.wide(6), 0, 4) - real(scores.shape()[2]);
  const int64_t ahead = c.flag("is_causal") ? 0 : c.integer("right_window_size");
  if (ahead >= 0) scores = or_excluded(less_equal(key, query + real(ahead)), scores);
  const int64_t behind = c.integer("left_window_size");
  return behind >= 0 ? or_excluded(greater_equal(key, query - real(behind)), scores) : scores;
}

Results attention(C c) {
  const Symbol query = by_head(c, c.wide(0), "q_num_heads");
  const auto with_past = [&](size_t slot) {
    const Symbol present = by_head(c, c[slot], "kv_num_heads");
    return c.given(slot + 3) ? concat({c[slot + 3], present}, 2) : present;
  };
  const auto shared = [&](const Symbol& x) { return repeated_heads(as(query.dtype(), x), query.shape()[1]); };
  const Symbol key = with_past(1);
  const Symbol value = with_past(2);
  const double cap = c.real("softcap");
  Symbols stages{core::matmul(query, shared(key), {.b = true}) *
                 (c.has("scale") ? c.real("scale") : 1 / std::sqrt(real(query.shape()[3])))};
  stages.push_back(cap > 0 ? tanh(stages[0] / cap) * cap : stages[0]);
  stages.push_back(broadcast_to(with_masks(c, stages[1]), stages[0].shape()));
  stages.push_back(softmax(stages[2]));
  require(c.integer("qk_matmul_output_mode", 0) < 4, "qk_matmul_output_mode must be from 0 to 3");
  return {like_query(c, core::matmul(stages[3], shared(value))), key, value,
          stages[c.integer("qk_matmul_output_mode")]};
}

void relate_attention(R r) {
  const auto heads_of = [&](size_t slot, std::string_view count) {
    Axes axes = r.axes(slot, r.axes(0).size() == 3 ? 3 : 4);
    if (axes.size() == 4) return axes;
    const Dim width = r.rule.dim();
    r.rule.same(axes[2], width * r.integer(count, 1));
    return Axes{axes[0], r.integer(count), axes[1], width};
  };
  const Axes query = heads_of(0, "q_num_heads");
  std::array present{heads_of(1, "kv_num_heads"), heads_of(2, "kv_num_heads")};
  for (const size_t i : {0, 1}) {
    if (r.given(4 + i)) present.at(i)[2] = present.at(i)[2] + r.axes(4 + i, 4)[2];
    r.output(r.type(1 + i), present.at(i), 1 + i);
  }
  const Dim width = present[1][3];
  r.output(r.axes(0).size() == 3 ? Pattern{query[0], query[2], query[1] * width}
                                 : Pattern{query[0], query[1], query[2], width});
  r.output({query[0], query[1], query[2], present[0][2]}, 3);
}

/// Each head keeps a matrix of (key width, value width), which each token decays and adds to.
Results linear_attention(C c) {
  const int rule = c.choice("update_rule", {"linear", "gated", "delta", "gated_delta"});
  const int64_t heads = c.integer(c.flag("v_num_heads") ? "v_num_heads" : "kv_num_heads", 1);
  const int64_t outputs = std::max(heads, c.integer("q_num_heads", 1));
  // As (tokens, batch, heads, width, 1).
  const auto tokens = [&](size_t slot, int64_t count, int64_t copies) {
    const Shape shape = c.input(slot, 3).shape();
    const Symbol x = reshape_to(as(DType::float32, c[slot]), {shape[0], shape[1], count, shape[2] / count, 1});
    return move_axis(repeated_heads(move_axis(x, 1, 4), copies), 4, 0);
  };
  Symbols sequences{tokens(0, c.integer("q_num_heads"), outputs), tokens(1, c.integer("kv_num_heads", 1), heads),
                    tokens(2, heads, heads)};
  if (rule % 2 == 1) sequences.push_back(exp(tokens(4, heads, heads)));
  if (rule >= 2) sequences.push_back(tokens(5, c.input(5, 3).shape()[2] == 1 ? 1 : heads, heads));
  const Shape state{c[0].shape()[0], heads, sequences[1].shape()[3], sequences[2].shape()[3]};
  const auto turn = [&](const Symbols& token, const Symbols& states) {
    Symbol memory = rule % 2 == 1 ? states[0] * token[3] : states[0];
    Symbol value = permute(token[2], {0, 1, 3, 2});
    if (rule >= 2) value = token.back() * (value - sum_over(memory * token[1], {2}));
    memory = memory + token[1] * value;
    return LoopValues{{sum_over(repeated_heads(memory, outputs) * token[0], {2}), memory}, {memory}};
  };
  const LoopValues all =
      scan(turn, sequences, {c.given(3) ? as(DType::float32, c[3]) : full(state, 0, DType::float32)});
  const double scale = c.real("scale") != 0 ? c.real("scale") : 1 / std::sqrt(real(state[2]));
  const DType kept = c[c.given(3) ? 3 : 0].dtype();
  return {as(c[0].dtype(), merged(move_axis(all.outputs[0], 0, 1), 2, 5) * scale), as(kept, all.states[0]),
          as(kept, move_axis(all.outputs[1], 0, 1))};
}

Results rotated(C c) {
  const Symbol x = by_head(c, c.wide(0), "num_heads");
  const int64_t width = x.shape()[3];
  const int64_t pairs = (c.flag("rotary_embedding_dim") ? c.integer("rotary_embedding_dim", 2) : width) / 2;
  const auto angles = [&](size_t slot) {
    Symbol table = as(x.dtype(), c.input(slot, c.given(3) ? 2 : 3));
    if (c.given(3))
      table = gather(table, along_axis(core::checked_index(c[3], table.shape()[0], "a position"), 0, 2), 0);
    const int64_t batch =
        c[c.given(3) ? 3 : slot].shape().elements() / std::max<int64_t>(x.shape()[2] * (c.given(3) ? 1 : pairs), 1);
    return reshape_to(table, {batch, 1, x.shape()[2], pairs});
  };
  const bool alternates = c.flag("interleaved");
  const Symbol first = slice_along(x, 3, 0, pairs, alternates ? 2 : 1);
  const Symbol second = slice_along(x, 3, alternates ? 1 : pairs, pairs, alternates ? 2 : 1);
  Symbols parts{angles(1) * first - angles(2) * second, angles(2) * first + angles(1) * second};
  if (alternates) parts = {merged(stack(parts, 4), 3, 5)};
  parts.push_back(slice_along(x, 3, 2 * pairs, width - 2 * pairs));
  return like_query(c, concat(parts, 3));
}

}  // namespace

std::span<const Form> attention_forms() {
  static constexpr auto forms = std::to_array<Form>({
      {"Attention@23 Q K V attn_mask? past_key? past_value? nonpad_kv_seqlen?@24 | is_causal:int=0 kv_num_heads:int "
       "q_num_heads:int qk_matmul_output_mode:int=0 scale:real softcap:real=0 softmax_precision:dtype "
       "left_window_size:int=-1@25 right_window_size:int=-1@25 | Y present_key present_value qk_matmul_output",
       attention, relate_attention},
      {"LinearAttention@27 query key value past_state? decay? beta? | chunk_size:int=64 kv_num_heads:int! "
       "q_num_heads:int! "
       "scale:real=0 update_rule:text=gated_delta v_num_heads:int=0@29 | output present_state states@29",
       linear_attention},
      {"RotaryEmbedding@23 X cos_cache sin_cache position_ids? | interleaved:int=0 num_heads:int "
       "rotary_embedding_dim:int=0 | Y",
       rotated, like_first},
  });
  return forms;
}

}  // namespace symgraph::onnx

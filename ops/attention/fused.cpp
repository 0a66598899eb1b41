// The operator that all attention becomes, and its gradient. Their expansions write the scores out.

#include "symgraph/ops/attention/fused.hpp"

#include <limits>

#include "symgraph/ops/nn.hpp"

namespace symgraph::core {
namespace {

/// The textbook form, in the compute type.
class SpeltOut {
 public:
  SpeltOut(const AttentionOperands<Symbol>& operands, const AttentionSettings& settings)
      : operands_(operands),
        scale_(settings.scale),
        query_(widen(operands.query) * settings.scale),
        key_(for_each_head(operands.key)),
        value_(for_each_head(operands.value)) {
    Symbol scores = gated(matmul(query_, key_, {.b = true}));
    if (operands.bias) scores = scores + widen(*operands.bias);
    if (operands.ends) {
      const Symbol key = positions({key_.shape()[2]});
      is_seen_ = less(key, *operands.ends);
      scores = select(is_seen_, scores, full({}, -std::numeric_limits<double>::infinity(), scores.dtype()));
      // What no query sees, such as the unused part of a cache, may hold anything.
      const Symbol is_used = less(along_axis(key, 2, 4), reduce(Reduction::max, *operands.ends, {2}));
      key_ = masked(is_used, key_);
      value_ = masked(is_used, value_);
    }
    probabilities_ = softmax(scores);
    if (settings.dropout == 0) return;
    const Symbol numbers = uniform(settings.stream, scores.shape(), DType::float32);
    is_kept_ = as(DType::boolean, greater_equal(numbers, settings.dropout));
    kept_scale_ = settings.dropout < 1 ? 1 / (1 - settings.dropout) : 0;
  }

  Symbol output() const { return matmul(dropped(probabilities_), value_); }

  /// Of the query, the key, the value and the scores.
  std::vector<Symbol> gradients(const Symbol& of_output) const {
    const Symbol of_probabilities = dropped(matmul(of_output, value_, {.b = true}));
    Symbol of_scores = probabilities_ * (of_probabilities - sum_over(of_probabilities * probabilities_, {3}));
    if (is_seen_.defined()) of_scores = masked(is_seen_, of_scores);
    const Symbol of_products = gated(of_scores);
    return {matmul(of_products, key_) * scale_, for_each_group(matmul(of_products, query_, {.a = true})),
            for_each_group(matmul(dropped(probabilities_), of_output, {.a = true})), of_scores};
  }

 private:
  Symbol gated(const Symbol& x) const { return operands_.gate ? masked(*operands_.gate, x) : x; }
  Symbol dropped(const Symbol& x) const { return is_kept_.defined() ? masked(is_kept_, x * kept_scale_) : x; }

  /// (batch, groups, copies, keys, width)
  Shape apart(const Shape& shape, int64_t copies) const {
    return {shape[0], operands_.key.shape()[1], copies, shape[2], shape[3]};
  }
  int64_t copies() const { return operands_.query.shape()[1] / std::max<int64_t>(operands_.key.shape()[1], 1); }

  Symbol for_each_head(const Symbol& x) const {
    const Shape& shape = x.shape();
    if (copies() == 1) return widen(x);
    return reshape_to(broadcast_to(reshape_to(widen(x), apart(shape, 1)), apart(shape, copies())),
                      {shape[0], operands_.query.shape()[1], shape[2], shape[3]});
  }
  Symbol for_each_group(const Symbol& x) const {
    const Shape& shape = x.shape();
    if (copies() == 1) return x;
    return reshape_to(sum_over(reshape_to(x, apart(shape, copies())), {2}),
                      {shape[0], operands_.key.shape()[1], shape[2], shape[3]});
  }

  AttentionOperands<Symbol> operands_;
  double scale_;
  Symbol query_;
  Symbol key_;
  Symbol value_;
  Symbol is_seen_;
  Symbol probabilities_;
  Symbol is_kept_;
  double kept_scale_ = 1;
};

struct FusedAttention : AttentionSettings {
  /// The types of the operands that are there, in order.
  std::vector<TensorType> types;
  bool has_bias = false;
  bool has_gate = false;
  bool has_ends = false;

  void fields(Fields& f) {
    f("scale", scale, "Multiplies the products.");
    f("dropout", dropout, "The chance of dropping a probability.");
    f("stream", stream, "The user's node that drops.");
    f("is_causal", is_causal, "The ends are those of a plain causal mask.");
    f("has_bias", has_bias, "Takes a bias.");
    f("has_gate", has_gate, "Takes a gate.");
    f("has_ends", has_ends, "Takes the number of keys that each query sees.");
  }

  TensorType output() const {
    Shape shape = types[0].shape;
    shape[3] = types[2].shape[3];
    return {shape, types[0].dtype};
  }
  TensorType statistics() const {
    Shape shape = types[0].shape;
    shape[3] = 2;
    return {shape, compute_type(types[0].dtype)};
  }
  void relate_operands(const Rule& r) const {
    for (const auto& [shape, dtype] : types) r.input("operand", r.type(dtype), shape);
  }

  template <class Value>
  AttentionOperands<Value> operands(const std::vector<Value>& inputs) const {
    size_t next = 3;
    const auto take = [&](bool is_there) { return is_there ? std::optional(inputs[next++]) : std::nullopt; };
    return {inputs[0], inputs[1], inputs[2], take(has_bias), take(has_gate), take(has_ends)};
  }
  AttentionCall call(const Binder& b) const {
    AttentionCall call{operands(b.inputs()), scale, dropout, is_causal};
    if (dropout > 0) call.random_key = key_of_draw(b, stream, 0);
    return call;
  }
};

struct AttendGradient : FusedAttention {
  static constexpr std::string_view name = "_attend_gradient", doc = "The gradients of attention's operands.";
  bool of_bias = false;

  void fields(Fields& f) {
    FusedAttention::fields(f);
    f("of_bias", of_bias, "Also gives that of the bias.");
  }
  size_t count() const { return of_bias ? 4 : 3; }
  void relate(const Rule& r) const {
    relate_operands(r);
    for (const auto& [shape, dtype] : {output(), statistics(), output()}) r.input("result", r.type(dtype), shape);
    for (size_t i = 0; i < count(); ++i) r.output(r.type(types[i].dtype), types[i].shape, std::to_string(i));
  }
  std::vector<View> prepare(const Binder& b) const {
    const size_t first = types.size();
    return b.backend().attention_gradient(b.program(), call(b), {b.input(first), b.input(first + 1)},
                                          b.input(first + 2), of_bias);
  }
  /// It starts from the operands again, so that it can be differentiated in turn.
  std::vector<Symbol> expand(const Expansion& e) const {
    std::vector<Symbol> gradients = SpeltOut(operands(e.inputs()), *this).gradients(widen(e.inputs().back()));
    gradients.resize(count());
    for (size_t i = 0; i < count(); ++i) gradients[i] = as(types[i].dtype, sum_to(gradients[i], types[i].shape));
    return gradients;
  }
};

struct Attend : FusedAttention {
  static constexpr std::string_view name = "_attend", doc = "Attention, and the statistics of its softmax.";

  void relate(const Rule& r) const {
    relate_operands(r);
    r.output(r.type(output().dtype), output().shape);
    r.output(r.type(statistics().dtype), statistics().shape, "statistics");
  }
  std::vector<View> prepare(const Binder& b) const {
    const std::optional<AttentionResult> result = b.backend().attention(b.program(), call(b));
    return result ? std::vector{result->output, result->statistics} : std::vector<View>();
  }
  /// Where the kernel declines, so does that of the gradient, which alone reads the statistics.
  std::vector<Symbol> expand(const Expansion& e) const {
    return {as(output().dtype, SpeltOut(operands(e.inputs()), *this).output()),
            full(statistics().shape, 0, statistics().dtype)};
  }
  void gradient(Backward& g) const {
    std::vector<Symbol> inputs = g.inputs();
    inputs.insert(inputs.end(), {g.output(0), g.output(1), g.output_grad()});
    const Symbol gradients = make(AttendGradient{*this, has_bias && g.wants(3)}, inputs);
    for (size_t i = 0; i < gradients.size(); ++i) g.set(i, gradients[i]);
  }
};

}  // namespace

Symbol attend(const AttentionOperands<Symbol>& operands, const AttentionSettings& settings) {
  Attend op{{settings, {}, operands.bias.has_value(), operands.gate.has_value(), operands.ends.has_value()}};
  std::vector<Symbol> inputs{operands.query, operands.key, operands.value};
  for (const std::optional<Symbol>& operand : {operands.bias, operands.gate, operands.ends}) {
    if (operand) inputs.push_back(*operand);
  }
  for (const Symbol& input : inputs) op.types.push_back(input.type());
  return make(std::move(op), inputs);
}

}  // namespace symgraph::core

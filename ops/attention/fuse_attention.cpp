// Reads attention backward from its last product: the probabilities, the scores, and the operands of the first product.

#include <algorithm>
#include <cmath>

#include "symgraph/graph/core/attributes.hpp"
#include "symgraph/graph/core/constant.hpp"
#include "symgraph/graph/core/traversal.hpp"
#include "symgraph/ops/attention/fused.hpp"

namespace symgraph::core {
namespace {

template <class T>
T attribute(const Symbol& value, std::string_view name) {
  return attribute_of<T>(*value.node().op, name);
}

bool is_any_of(const Symbol& value, std::initializer_list<std::string_view> ops) {
  return std::ranges::find(ops, value.op()) != ops.end();
}

/// Whether it changes nothing but the axes before the last few.
bool keeps_axes(const Symbol& value, int last) {
  if (!is_any_of(value, {"_alias", "_copy", "_reshape_to"})) return false;
  const Shape& from = value.inputs()[0].shape();
  return from.rank() >= last && value.rank() >= last &&
         std::equal(from.end() - last, from.end(), value.shape().end() - last);
}
bool keeps_rows(const Symbol& value) { return keeps_axes(value, 1); }

Symbol before_casts(Symbol value) {
  while (is_any_of(value, {"Cast", "_alias"})) value = Symbol(value.inputs()[0]);
  return value;
}

Symbol before_views(Symbol value) {
  while (is_any_of(value, {"_alias", "_reshape_to", "_broadcast_to"})) value = Symbol(value.inputs()[0]);
  return value;
}

std::optional<double> number_in(const Symbol& given) {
  const Symbol value = before_views(given);
  if (value.op() == "_constant") return attribute<double>(value, "value");
  const std::optional<Contents> contents =
      value.shape().elements() == 1 ? constant_contents(value.node()) : std::nullopt;
  return contents ? std::optional<double>(contents->elements[0].number) : std::nullopt;
}

/// A product with one number, which may be a tensor.
struct Scaling {
  Symbol data;
  double number = 1;
  Symbol tensor;
  bool divides = false;

  static std::optional<Scaling> of(const Symbol& value) {
    const bool divides = is_any_of(value, {"_div_scalar", "broadcast_div"});
    if (!divides && !is_any_of(value, {"_mul_scalar", "broadcast_mul"})) return std::nullopt;
    const std::vector<Symbol>& inputs = value.inputs();
    const size_t data = !divides && inputs[0].shape() != value.shape() ? 1 : 0;
    if (inputs[data].shape() != value.shape() || (inputs.size() > 1 && inputs[1 - data].shape().elements() != 1))
      return std::nullopt;
    const std::optional<double> number =
        inputs.size() == 1 ? attribute<double>(value, "scalar") : number_in(inputs[1 - data]);
    if (!number) return Scaling{inputs[data], 1, inputs[1 - data], divides};
    return Scaling{inputs[data], divides ? 1 / *number : *number};
  }

  Symbol applied_to(const Symbol& x) const {
    if (!tensor.defined()) return x * number;
    const Symbol factor = as(x.dtype(), reshape_to(tensor, {}));
    return divides ? x / factor : x * factor;
  }
};

/// An operand of a product, before what the kernel can do itself.
struct Matrices {
  Matrices(Symbol operand, bool transposed, std::vector<Scaling>* scalings)
      : value(std::move(operand)), is_transposed(transposed) {
    for (;; value = Symbol(value.inputs()[0])) {
      while (const std::optional<Scaling> scaling = scalings != nullptr ? Scaling::of(value) : std::nullopt) {
        scalings->push_back(*scaling);
        value = scaling->data;
      }
      if (keeps_axes(value, 2)) continue;
      if (value.op() != "transpose" || !swaps_last_axes()) break;
      is_transposed = !is_transposed;
    }
  }

  bool swaps_last_axes() const {
    auto axes = attribute<std::vector<int64_t>>(value, "axes");
    if (axes.size() < 2) return false;
    std::swap(axes.back(), axes.end()[-2]);
    return axes[0] == 0 && std::ranges::is_sorted(axes);
  }

  /// How many neighbouring matrices are copies of one.
  int64_t copies() const {
    const int axis = value.rank() - 3;
    if (value.op() != "_broadcast_to" || axis < 0) return 1;
    Shape one_copy = value.shape();
    one_copy[axis] = 1;
    return value.inputs()[0].shape() == one_copy ? value.shape()[axis] : 1;
  }

  Symbol as_heads(int64_t batch, int64_t heads, int64_t shared_by) const {
    const Symbol& source = shared_by > 1 ? value.inputs()[0] : value;
    const Symbol x = reshape_to(source, {batch, heads / shared_by, source.shape().end()[-2], source.shape().back()});
    return is_transposed ? permute(x, {0, 1, 3, 2}) : x;
  }

  Symbol value;
  bool is_transposed;
};

using ReaderCounts = NodeMap<int>;

/// One attention of a graph.
class Match {
 public:
  Match(const Symbol& product, const ReaderCounts& readers) : last_(product), readers_(&readers) {
    if (!is_plain_product(product) || product.shape().elements() == 0) return;
    const Symbol softmax = read_probabilities(product.inputs()[0]);
    if (softmax.defined()) first_ = read_scores(softmax.inputs()[0]);
    // A mask after the softmax changes nothing if the same one has made those scores -inf.
    const auto excludes = [&](const Symbol& edit) {
      return edit.op() == "_select" && edit.inputs()[0].is(later_mask_) && number_in(edit.inputs()[2]) == -INFINITY;
    };
    if (later_mask_.defined() && (edits_.empty() || !excludes(edits_[0].node))) first_ = {};
  }

  bool is_found() const { return first_.defined(); }

  Symbol fused() const {
    // Its random numbers, and its name in a profile, are those of this node.
    const DefinitionScope scope((random_.defined() ? random_ : last_).node());
    std::vector<Scaling> scalings;
    const Matrices query(first_.inputs()[0], false, &scalings);
    const Matrices key(first_.inputs()[1], !attribute<bool>(first_, "transpose_b"), &scalings);
    const Matrices value(last_.inputs()[1], attribute<bool>(last_, "transpose_b"), nullptr);
    const auto [batch, heads] = batch_and_heads(query);
    const int64_t shared_by = key.copies() == value.copies() && heads % key.copies() == 0 ? key.copies() : 1;
    AttentionOperands<Symbol> operands{query.as_heads(batch, heads, 1), key.as_heads(batch, heads, shared_by),
                                       value.as_heads(batch, heads, shared_by)};
    for (auto edit = edits_.rbegin(); edit != edits_.rend(); ++edit) apply(*edit, operands, scalings);
    AttentionSettings settings{1, dropout_, random_.defined() ? attribute<int64_t>(random_, "stream") : 0};
    for (const Scaling& scaling : scalings) {
      settings.scale *= scaling.number;
      if (scaling.tensor.defined()) operands.query = scaling.applied_to(operands.query);
    }
    const Symbol results = attend(operands, settings);
    if (!for_nan_.defined()) return reshape_to(results[0], last_.shape());
    // A row of probabilities is NaN throughout or nowhere. Exporters put 0 there, for the rows that see no key.
    const Symbol total = slice_along(results[1], 3, 1, 1);
    return reshape_to(select(equal(total, total), results[0], reshape_to(for_nan_, {})), last_.shape());
  }

 private:
  /// A node between the first product and the softmax, and which of its inputs the scores are.
  struct Edit {
    Symbol node;
    size_t scores;
  };

  static bool is_plain_product(const Symbol& value) {
    return value.op() == "_matmul" && value.inputs().size() == 2 && !attribute<bool>(value, "transpose_a");
  }
  bool has_readers(const Symbol& value, int count) const {
    const auto found = readers_->find(&value.node());
    return found != readers_->end() && found->second == count;
  }

  /// Returns the softmax.
  Symbol read_probabilities(Symbol value) {
    for (int readers = 1; has_readers(value, std::exchange(readers, 1));) {
      const std::vector<Symbol>& inputs = value.inputs();
      if (value.op() == "_softmax") {
        const bool is_plain =
            attribute<int64_t>(value, "axis") == value.rank() - 1 && !attribute<bool>(value, "logarithm");
        return is_plain ? value : Symbol();
      }
      if (keeps_rows(value)) {
        value = Symbol(inputs[0]);
      } else if (value.op() == "_select" && replaces_nan(value)) {
        for_nan_ = inputs[1];
        readers = 3;
        value = Symbol(inputs[2]);
      } else if (value.op() == "_masked" && inputs[1].shape() == value.shape() && read_dropout(value)) {
        value = Symbol(inputs[1].inputs()[0]);
      } else if (value.op() == "_masked" && inputs[1].shape() == value.shape() && !later_mask_.defined()) {
        later_mask_ = inputs[0];
        value = Symbol(inputs[1]);
      } else {
        break;
      }
    }
    return {};
  }

  /// select(x != x, 0, x), where the 0 may be an initializer.
  bool replaces_nan(const Symbol& choice) const {
    const Symbol test = before_casts(choice.inputs()[0]);
    const Symbol& data = choice.inputs()[2];
    const Symbol zero = before_views(choice.inputs()[1]);
    const Tensor& stored = zero.node().value;
    const bool is_zero = number_in(zero) == 0 || (stored.defined() && stored.elements() == 1 && stored.item() == 0);
    return !for_nan_.defined() && is_zero && choice.inputs()[1].shape().elements() == 1 &&
           test.op() == "broadcast_not_equal" && test.inputs()[0].is(data) && test.inputs()[1].is(data) &&
           has_readers(test, 1) && has_readers(choice.inputs()[0], 1);
  }

  /// masked(uniform >= p, x / (1 - p))
  bool read_dropout(const Symbol& value) {
    const Symbol test = before_casts(value.inputs()[0]);
    const Symbol& scaled = value.inputs()[1];
    if (random_.defined() || test.op() != "_greater_equal_scalar" || scaled.op() != "_mul_scalar") return false;
    const Symbol& random = test.inputs()[0];
    const auto chance = attribute<double>(test, "scalar");
    if (random.op() != "_counter_uniform" || random.type() != TensorType{value.shape(), DType::float32} ||
        attribute<int64_t>(random, "draw") != 0 || attribute<double>(scaled, "scalar") != 1 / (1 - chance) ||
        chance < 0 || !has_readers(scaled, 1)) {
      return false;
    }
    random_ = random;
    dropout_ = chance;
    return true;
  }

  /// Returns the first product.
  Symbol read_scores(const Symbol& value) {
    constexpr size_t most_edits = 12;
    if (value.op().empty() || !has_readers(value, 1) || edits_.size() > most_edits) return {};
    const Shape& probabilities = last_.inputs()[0].shape();
    if (!keeps_rows(value) && (value.rank() < 2 || value.shape().end()[-2] != probabilities.end()[-2])) return {};
    if (is_plain_product(value)) return value.inputs()[0].shape().elements() > 0 ? value : Symbol();
    std::vector<size_t> candidates;
    if (const std::optional<Scaling> scaling = Scaling::of(value))
      candidates = {value.inputs()[0].is(scaling->data) ? 0U : 1U};
    if (keeps_rows(value) || is_any_of(value, {"broadcast_sub", "elemwise_sub"})) candidates = {0};
    if (is_any_of(value, {"broadcast_add", "elemwise_add"})) candidates = {0, 1};
    if (value.op() == "_select") candidates = {1, 2};
    for (const size_t input : candidates) {
      if (value.inputs()[input].shape() != value.shape() && !keeps_rows(value)) continue;
      edits_.push_back({value, input});
      if (Symbol product = read_scores(value.inputs()[input]); product.defined()) return product;
      edits_.pop_back();
    }
    return {};
  }

  /// MXNet's graphs have both on one axis, except where they add a mask.
  std::pair<int64_t, int64_t> batch_and_heads(const Matrices& query) const {
    const int64_t matrices = last_.shape().sub(0, last_.rank() - 2).elements();
    int64_t batch = query.value.rank() > 3 ? query.value.shape()[0] : matrices;
    for (const Edit& edit : edits_) {
      if (edit.node.rank() > 3 && edit.node.inputs().size() > 1) batch = edit.node.shape()[0];
    }
    return {batch, matrices / batch};
  }

  /// An operand of an edit, on the kernel's four axes.
  static Symbol aligned(const Symbol& operand, const Symbol& edit, const Shape& query) {
    Symbol x = with_rank(operand.op() == "_broadcast_to" ? operand.inputs()[0] : operand, edit.rank());
    const int64_t rows = x.shape().end()[-2];
    const int64_t columns = x.shape().back();
    if (x.shape().elements() == rows * columns) return reshape_to(x, {1, 1, rows, columns});
    if (edit.rank() == 4 && edit.shape()[0] == query[0]) return x;
    Shape whole = edit.shape();
    std::copy_n(x.shape().end() - 2, 2, whole.end() - 2);
    return reshape_to(broadcast_to(x, whole), {query[0], query[1], rows, columns});
  }

  /// The lengths of select(0, 1, 2, ... < lengths, scores, -inf), if the choice is that.
  static Symbol lengths_in(const Edit& edit) {
    const Symbol test = before_casts(edit.node.inputs()[0]);
    if (edit.scores != 1 || number_in(edit.node.inputs()[2]) != -INFINITY || test.op() != "broadcast_lesser") return {};
    const Symbol& key = test.inputs()[0];
    const Symbol& lengths = test.inputs()[1];
    const int64_t keys = edit.node.shape().back();
    const bool counts_keys = before_views(key).op() == "_positions" && key.rank() > 0 && key.shape().back() == keys &&
                             key.shape().elements() == keys && before_views(key).shape().elements() == keys;
    return counts_keys && lengths.rank() > 0 && lengths.shape().back() == 1 ? lengths : Symbol();
  }

  void apply(const Edit& edit, AttentionOperands<Symbol>& operands, std::vector<Scaling>& scalings) const {
    const auto& [node, scores] = edit;
    std::optional<Symbol>& bias = operands.bias;
    if (keeps_rows(node)) return;
    if (const std::optional<Scaling> scaling = Scaling::of(node)) {
      scalings.push_back(*scaling);
      if (bias) bias = scaling->applied_to(*bias);
      return;
    }
    const auto operand = [&](const Symbol& given) { return aligned(given, edit.node, operands.query.shape()); };
    if (node.op() != "_select") {
      const Symbol term = widen(operand(node.inputs()[1 - scores]));
      const Symbol added = is_any_of(node, {"broadcast_sub", "elemwise_sub"}) ? -term : term;
      bias = bias ? *bias + added : added;
      return;
    }
    if (const Symbol lengths = &edit == edits_.data() ? lengths_in(edit) : Symbol(); lengths.defined()) {
      operands.ends = operand(lengths);
      return;
    }
    const Symbol condition = operand(node.inputs()[0]);
    const Symbol is_open = as(DType::boolean, scores == 1 ? condition : equal(condition, 0));
    const Symbol other = widen(operand(node.inputs()[3 - scores]));
    bias = select(is_open, bias.value_or(full({}, 0, other.dtype())), other);
    operands.gate = operands.gate ? masked(is_open, *operands.gate) : is_open;
  }

  Symbol last_;
  const ReaderCounts* readers_;
  Symbol first_;
  /// From the softmax back.
  std::vector<Edit> edits_;
  Symbol later_mask_;
  Symbol for_nan_;
  Symbol random_;
  double dropout_ = 0;
};

}  // namespace

std::vector<Symbol> fuse_attention(std::span<const Symbol> roots, const std::function<bool(DType)>& has_kernel) {
  const std::vector<Symbol> order = topological_order(roots);
  const auto may_be_attention = [&](const Symbol& node) {
    return node.op() == "_softmax" && node.node().is_typed() && has_kernel(node.dtype());
  };
  if (std::ranges::none_of(order, may_be_attention)) return {roots.begin(), roots.end()};
  ReaderCounts readers;
  for (const Symbol& root : roots) ++readers[&root.node()];
  for (const Symbol& node : order) {
    for (const Symbol& input : node.inputs()) ++readers[&input.node()];
  }
  return Rewriter([&](const Node& node, const Symbol& rebuilt) {
    std::vector<Symbol> results = all_outputs(rebuilt);
    if (rebuilt.op() == "_matmul" && node.is_typed() && has_kernel(rebuilt.dtype())) {
      if (const Match match(rebuilt, readers); match.is_found()) results = {match.fused()};
    }
    // A match reads the rebuilt graph.
    const int count = readers.at(&node);
    readers[&results[0].node()] = count;
    return results;
  })(roots);
}

}  // namespace symgraph::core

#include <algorithm>

#include "symgraph/graph/core/names.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/indexing.hpp"
#include "symgraph/ops/indexing/axes.hpp"
#include "symgraph/ops/sequence.hpp"
#include "symgraph/ops/sequence/recurrence.hpp"
#include "symgraph/ops/shape.hpp"
#include "symgraph/ops/sources.hpp"

namespace symgraph {
namespace {

using core::as;
using core::reshape_to;
using core::widen;

struct Sizes : Rnn {
  bool is_lstm() const { return mode == RnnMode::lstm; }
  int64_t directions() const { return bidirectional ? 2 : 1; }
  int64_t cells() const { return num_layers * directions(); }
  /// The width of a cell's output.
  int64_t width() const { return projection_size.value_or(state_size); }
  /// The width of all its gates together.
  int64_t gates() const { return state_size * (is_lstm() ? 4 : (mode == RnnMode::gru ? 3 : 1)); }
};

/// The parameters of one layer in one direction.
struct Cell {
  Symbol input_weight;
  Symbol state_weight;
  Symbol projection;
  Symbol input_bias;
  Symbol state_bias;
};

Symbol join(const std::vector<Symbol>& all, int axis) { return all.size() == 1 ? all[0] : concat(all, axis); }

/// The layers, one on the other. Between them a sequence is a matrix with a row for each step of each, time first.
class LayerStack : Sizes {
 public:
  LayerStack(const Sizes& sizes, const Expansion& e)
      : Sizes(sizes), e_(&e), steps_(e.input().shape()[0]), batch_(e.input().shape()[1]) {
    if (!use_sequence_length) return;
    const Symbol lengths = core::checked_index(e.input("sequence_length"), steps_ + 1, "a sequence's length");
    within_ = as(DType::boolean, less(core::positions({steps_, 1}), lengths));
  }

  std::vector<Symbol> outputs() const {
    const std::vector<Cell> weights = unpack();
    // For each kind of state, that of each layer.
    std::vector<std::vector<Symbol>> states{begin_states("state")};
    if (is_lstm()) states.push_back(begin_states("state_cell"));
    Symbol rows = without_padding(merge_leading(widen(e_->input()), 2));
    for (int64_t layer = 0; layer < num_layers && steps_ > 0; ++layer) {
      if (layer > 0) rows = dropped(rows, layer);
      const std::vector<Symbol> sequences = run(std::span(weights).subspan(layer * directions(), directions()), rows,
                                                states.front()[layer], states.back()[layer]);
      for (size_t kind = 0; kind < states.size(); ++kind) states[kind][layer] = last_states(sequences[kind]);
      rows = without_padding(reshape_to(sequences[0], {steps_ * batch_, directions() * width()}));
    }

    std::vector<Symbol> results{rows};
    for (size_t kind = 0; state_outputs && kind < states.size(); ++kind) results.push_back(join(states[kind], 0));
    for (size_t i = 0; i < results.size(); ++i)
      results[i] = reshape_to(as(e_->input().dtype(), results[i]), e_->output_type(i).shape);
    return results;
  }

 private:
  /// The packed vector has the weights of each cell in turn, and then the biases of each.
  std::vector<Cell> unpack() const {
    std::vector<Cell> all(cells());
    std::vector<std::pair<Symbol*, Shape>> layout;
    for (int64_t i = 0; i < cells(); ++i) {
      const int64_t features = i < directions() ? e_->input().shape()[2] : directions() * width();
      layout.emplace_back(&all[i].input_weight, Shape{gates(), features});
      layout.emplace_back(&all[i].state_weight, Shape{gates(), width()});
      if (projection_size) layout.emplace_back(&all[i].projection, Shape{width(), state_size});
    }
    for (Cell& cell : all) {
      layout.emplace_back(&cell.input_bias, Shape{gates()});
      layout.emplace_back(&cell.state_bias, Shape{gates()});
    }
    std::vector<int64_t> cuts;
    for (const auto& [symbol, shape] : layout) cuts.push_back((cuts.empty() ? 0 : cuts.back()) + shape.elements());
    cuts.pop_back();
    const std::vector<Symbol> pieces = split_at(widen(e_->input("parameters")), cuts, 0).outputs();
    for (size_t i = 0; i < layout.size(); ++i) *layout[i].first = reshape_to(pieces[i], layout[i].second);
    return all;
  }

  std::vector<Symbol> begin_states(Input which) const {
    const Symbol all = as(compute_type(e_->input().dtype()), e_->input(which));
    return num_layers == 1 ? std::vector{all} : split(all, {.num_outputs = num_layers, .axis = 0}).outputs();
  }

  /// States pass through padding, so each direction's last step has them.
  Symbol last_states(const Symbol& sequence) const {
    std::vector<Symbol> each;
    for (int64_t direction = 0; direction < directions(); ++direction) {
      const Symbol last = core::slice_along(sequence, 0, direction == 0 ? steps_ - 1 : 0, 1);
      each.push_back(reshape_to(core::slice_along(last, 2, direction, 1), {1, batch_, sequence.shape()[3]}));
    }
    return join(each, 0);
  }

  Symbol without_padding(const Symbol& rows) const {
    return within_ ? core::masked(reshape_to(*within_, {steps_ * batch_, 1}), rows) : rows;
  }

  Symbol dropped(const Symbol& rows, int64_t layer) const {
    if (p == 0 || !e_->training()) return rows;
    const Symbol keep = as(DType::boolean, greater_equal(core::uniform(*e_, rows.shape(), DType::float32, layer), p));
    return core::masked(keep, rows * (p < 1 ? 1 / (1 - p) : 0));
  }

  /// One layer. The input's product is taken for all steps and both directions at once.
  std::vector<Symbol> run(std::span<const Cell> both, const Symbol& rows, const Symbol& hidden,
                          const Symbol& memory) const {
    const auto joined = [&](Symbol Cell::* member) {
      std::vector<Symbol> parts;
      for (const Cell& cell : both) parts.push_back(cell.*member);
      return join(parts, 0);
    };
    const auto by_direction = [&](Symbol Cell::* member) {
      Shape shape = (both[0].*member).shape();
      shape.insert(shape.begin(), directions());
      return reshape_to(joined(member), shape);
    };
    constexpr std::array kinds{CellKind::relu, CellKind::tanh, CellKind::lstm, CellKind::gru};
    const bool is_gru = mode == RnnMode::gru;
    const Symbol bias = is_gru ? joined(&Cell::input_bias) : joined(&Cell::input_bias) + joined(&Cell::state_bias);
    const Symbol input = core::matmul(rows, joined(&Cell::input_weight), {.b = true}, bias);
    const RecurrentLayer<Symbol> layer{.cell = kinds.at(static_cast<size_t>(mode)),
                                       .input = reshape_to(input, {steps_, batch_, directions(), gates()}),
                                       .weight = by_direction(&Cell::state_weight),
                                       .hidden = hidden,
                                       .memory = is_lstm() ? std::optional(memory) : std::nullopt,
                                       .bias = is_gru ? std::optional(by_direction(&Cell::state_bias)) : std::nullopt,
                                       .within = within_};
    if (!projection_size && !lstm_state_clip_min) return core::recurrence(layer);
    const Symbol projection = projection_size ? by_direction(&Cell::projection) : Symbol();
    return core::recurrence_as_loop(
        layer, {[&](const Symbol& x) { return clipped(x); },
                [&](const Symbol& x) { return projection_size ? core::matmul(x, projection, {.b = true}) : x; }});
  }

  Symbol clipped(const Symbol& memory) const {
    if (!lstm_state_clip_min || !lstm_state_clip_max) return memory;
    Symbol within = clip(memory, *lstm_state_clip_min, *lstm_state_clip_max);
    if (!lstm_state_clip_nan) return within;
    return core::select(equal(memory, memory), within, core::full_like(memory, *lstm_state_clip_min));
  }

  const Expansion* e_;
  int64_t steps_;
  int64_t batch_;
  /// For each step of each sequence, whether it is not padding.
  std::optional<Symbol> within_;
};

struct RnnOp : Sizes {
  static constexpr std::string_view
      name = "RNN",
      doc =
          "Stacked recurrent layers over (time, batch, features). The parameters are one vector: each layer's and "
          "direction's input, recurrent and projection weights, then each one's two biases.";
  static constexpr double most_layers = 1 << 16;

  void traits(Traits& t) const {
    constexpr std::array modes{"rnn_relu", "rnn_tanh", "lstm", "gru"};
    const RnnLayout layout{modes.at(static_cast<size_t>(mode)), state_size, num_layers, bidirectional,
                           projection_size.value_or(0)};
    t.is_random = true;
    t.initial_values = {{"parameters", {layout}}};
  }
  void fields(Fields& f) {
    f("state_size", state_size, "The width of the state.").required().between(1, INT32_MAX);
    f("num_layers", num_layers, "The number of layers.").required().between(1, most_layers);
    f("bidirectional", bidirectional, "Also run each layer backwards, and join the two outputs.");
    f("mode", mode, {"rnn_relu", "rnn_tanh", "lstm", "gru"},
      "The cell. An LSTM's gates are input, forget, candidate, output; a GRU's are reset, update, candidate.")
        .required();
    f("p", p, "The chance of dropping an element between two layers, in training.").between(0, 1);
    f("state_outputs", state_outputs, "Also output the final states.");
    f("projection_size", projection_size, "The width that an LSTM projects its output to.").between(1, INT32_MAX);
    f("lstm_state_clip_min", lstm_state_clip_min, "The least value of an LSTM's cell state.");
    f("lstm_state_clip_max", lstm_state_clip_max, "Its greatest value.");
    f("lstm_state_clip_nan", lstm_state_clip_nan, "Clip NaN to the least value.");
    f("use_sequence_length", use_sequence_length,
      "Take each sequence's length as an input. Past it, outputs are 0 and states stay as they are.");
  }

  Dim parameter_count(const Rule& r, Dim features) const {
    const Dim all_inputs = features * directions() + (cells() - directions()) * directions() * width();
    const Dim per_gate = all_inputs + cells() * (width() + 2);
    return per_gate * gates() + r.product({cells(), projection_size.value_or(0), state_size});
  }

  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dim time = r.dim("time");
    const Dim batch = r.dim("batch");
    const Dim features = r.dim("features");
    const Dim count = r.dim("layers * directions", cells());
    const Pattern hidden{count, batch, r.dim(projection_size ? "projection_size" : "state_size", width())};
    const Pattern memory{count, batch, r.dim("state_size", state_size)};
    const auto begin_state = [&](const char* name, const Pattern& shape) {
      // Zeros are saved as float32, and must not keep the network from running in another dtype.
      const Type own = r.type(floating);
      r.input(name, own, shape);
      r.prefer(own, t);
    };
    r.input("data", t, {time, batch, features});
    r.parameter("parameters", t, {parameter_count(r, features)});
    begin_state("state", hidden);
    if (is_lstm()) begin_state("state_cell", memory);
    if (use_sequence_length) r.input("sequence_length", r.type(numeric), {batch});
    r.output(t, {time, batch, directions() * width()});
    if (state_outputs) r.output(t, hidden, "state_output");
    if (state_outputs && is_lstm()) r.output(t, memory, "statecell_output");

    require(is_lstm() || !(projection_size || lstm_state_clip_min), "only an LSTM can project or clip its state");
    require(lstm_state_clip_min.has_value() == lstm_state_clip_max.has_value() &&
                lstm_state_clip_min <= lstm_state_clip_max,
            "lstm_state_clip_min and lstm_state_clip_max must be given together, and in order");
  }
  std::vector<Symbol> expand(const Expansion& e) const { return LayerStack(*this, e).outputs(); }
  double flops(const std::vector<Shape>& inputs, const Shape& output) const {
    const int64_t weights = inputs[1][0] - 2 * cells() * gates();
    return 2.0 * static_cast<double>(weights) * static_cast<double>(output.sub(0, 2).elements());
  }
};

struct ParameterConcat {
  static constexpr std::string_view
      name = "_rnn_param_concat",
      doc =
          "Concat for an RNN's parameters. Two unknown extents are equal, as the input weights of two directions are.";
  int64_t num_args = 1;
  int64_t dim = 1;

  void fields(Fields& f) {
    f.input_count(num_args);
    f("dim", dim, "The axis.");
  }
  void relate(const Rule& r) const {
    const std::vector<Dim> extents = r.dims(num_args);
    const Dim total = core::relate_concat(r, extents, dim);
    r.finally([extents, total](const Rule& r) {
      std::vector<Dim> terms = extents;
      const auto open = std::ranges::partition(terms, [&](Dim extent) { return r.known(extent).has_value(); });
      if (open.size() != 2) return;
      r.same(open[0], open[1]);
      terms.pop_back();
      terms.back() = terms.back() * 2;
      r.same(total, r.sum(terms));
    });
  }
  Symbol expand(const Expansion& e) const { return concat(e.inputs(), dim); }
};

}  // namespace

Symbol rnn(const Inputs& inputs, const Rnn& attributes, Name name) {
  const RnnOp op{{attributes}};
  if (name.text.empty()) name.text = automatic_name(RnnOp::name);
  std::vector<Symbol> all = inputs;
  const size_t states = op.is_lstm() ? 2 : 1;
  all.resize(std::max(all.size(), 2 + states));
  if (!all[1].defined()) all[1] = variable({name.text + "_parameters", name.where});
  for (size_t i = 2; i < 2 + states; ++i) {
    if (!all[i].defined()) all[i] = zeros({.shape = Shape(3, unknown_extent)}, name.where);
  }
  return make(op, std::move(all), name);
}

void add_rnn_ops(Registry& ops) {
  ops.add<RnnOp>({"_npx_rnn"});
  ops.add<ParameterConcat>({"_npi_rnn_param_concat"});
}

}  // namespace symgraph

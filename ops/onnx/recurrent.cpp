// RNN, GRU and LSTM. The usual cells go to our recurrent kernel, and any other runs as a loop.

#include <strings.h>

#include <sstream>

#include "symgraph/ops/control.hpp"
#include "symgraph/ops/indexing.hpp"
#include "symgraph/ops/onnx/definition.hpp"
#include "symgraph/ops/sequence/recurrence.hpp"

namespace symgraph::onnx {
namespace {

enum Slot : uint8_t { data_slot, input_weight, state_weight, biases, lengths, first_hidden, first_memory, peepholes };

int64_t directions_of(const Settings& s) {
  return s.choice("direction", {"forward", "reverse", "bidirectional"}) == 2 ? 2 : 1;
}

template <CellKind cell>
void relate_recurrent(R r) {
  const Axes data = r.axes(data_slot, 3);
  const bool is_batch_first = r.flag("layout");
  const Dim steps = data[is_batch_first ? 1 : 0];
  const Dim batch = data[is_batch_first ? 0 : 1];
  const Dim directions = r.rule.dim("directions", directions_of(r));
  const Dim width = r.has("hidden_size") ? r.rule.dim("hidden_size", r.integer("hidden_size", 1)) : r.rule.dim();
  const Dim gates = width * gates_of(cell);
  const Pattern state = is_batch_first ? Pattern{batch, directions, width} : Pattern{directions, batch, width};
  const std::array<Pattern, 8> shapes{data,
                                      Pattern{directions, gates, data[2]},
                                      Pattern{directions, gates, width},
                                      Pattern{directions, gates * 2},
                                      Pattern{batch},
                                      state,
                                      state,
                                      Pattern{directions, width * 3}};
  for (const int64_t slot : r.application().slots()) r.rule.same_shape(r.shape(slot), shapes.at(slot));
  r.output(is_batch_first ? Pattern{batch, steps, directions, width} : Pattern{steps, directions, batch, width});
  r.output(state, 1);
  r.output(state, 2);
}

/// Sequences are (steps, batch, directions, width) here, and states (directions, batch, width).
class RecurrentCall {
 public:
  RecurrentCall(C c, CellKind cell)
      : c_(&c), cell_(cell), directions_(directions_of(c)), width_(c[state_weight].shape()[2]) {
    data_ = turned(time_first(c.wide(data_slot)));
    if (c.given(lengths)) {
      const int64_t steps = data_.shape()[0];
      const Symbol length = core::checked_index(c[lengths], steps + 1, "a sequence's length");
      within_ = turned(as(DType::boolean, less(positions({steps, 1}), length)));
    }
    read_activations();
  }

  Results results() const {
    require(data_.shape()[0] > 0, "the sequences have no steps");
    const Symbols sequences = is_usual() ? with_kernel() : with_loops();
    const Symbol output =
        turned(within_ ? masked(reshape_to(*within_, {data_.shape()[0], data_.shape()[1], 1, 1}), sequences[0])
                       : sequences[0]);
    Results all{permute(output, c_->flag("layout") ? AxisOrder{1, 0, 2, 3} : AxisOrder{0, 2, 1, 3})};
    for (size_t i = 0; i < (cell_ == CellKind::lstm ? 2 : 1); ++i) {
      // States pass through padding, so each direction's last step has them.
      Symbols last;
      for (int64_t direction = 0; direction < directions_; ++direction) {
        const Symbol step = slice_along(sequences[i], 0, direction == 0 ? data_.shape()[0] - 1 : 0, 1);
        last.push_back(merged(slice_along(step, 2, direction, 1), 2, 4));
      }
      all.push_back(time_first(concat(last, 0)));
    }
    return all;
  }

 private:
  Symbol time_first(const Symbol& x) const { return c_->flag("layout") ? permute(x, {1, 0, 2}) : x; }
  Symbol turned(const Symbol& x) const { return c_->text("direction") == "reverse" ? flipped(x, 0) : x; }
  Symbol given_or_zeros(size_t slot, const Shape& shape) const {
    return c_->given(slot) ? as(data_.dtype(), (*c_)[slot]) : full(shape, 0, data_.dtype());
  }
  Symbol first_state(size_t slot) const {
    const Symbol state = given_or_zeros(slot, {directions_, data_.shape()[1], width_});
    return c_->given(slot) ? time_first(state) : state;
  }
  Symbol bias(int64_t half) const {
    const int64_t all = gates_of(cell_) * width_;
    return slice_along(given_or_zeros(biases, {directions_, 2 * all}), 1, half * all, all);
  }

  /// The cell's functions for each direction, as forms, which take the alphas and betas in turn.
  void read_activations() {
    const std::string usual = cell_ == CellKind::lstm  ? "Sigmoid,Tanh,Tanh,"
                              : cell_ == CellKind::gru ? "Sigmoid,Tanh,"
                                                       : "Tanh,";
    std::istringstream names(c_->has("activations") ? c_->text("activations") : usual + usual);
    std::array<size_t, 2> taken{};
    for (std::string name; std::getline(names, name, ',');) {
      constexpr std::array known{"Relu",        "Tanh", "Sigmoid",  "LeakyRelu", "ThresholdedRelu",
                                 "HardSigmoid", "Elu",  "Softsign", "Softplus"};
      const auto* found =
          std::ranges::find_if(known, [&](const char* each) { return strcasecmp(each, name.c_str()) == 0; });
      require(found != known.end(), "the activation {} is not supported", name);
      Application& function = activations_.emplace_back(*find_schema(*found));
      for (const size_t i : {0, 1}) {
        const std::string parameter = i == 0 ? "alpha" : "beta";
        const std::vector<double> values = c_->reals("activation_" + parameter);
        if (function.schema().setting(parameter) != nullptr && taken.at(i) < values.size())
          function.set(parameter, values[taken.at(i)++]);
      }
      names_ += *found + std::string(",");
    }
    each_direction_ = std::ranges::count(usual, ',');
    require(std::ssize(activations_) >= directions_ * each_direction_, "there are too few activations");
    const auto repeats = [&](const std::string& one) { return names_.starts_with(directions_ == 1 ? one : one + one); };
    if (cell_ == CellKind::tanh && repeats("Relu,")) cell_ = CellKind::relu;
    has_usual_activations_ = repeats(usual) || cell_ == CellKind::relu;
  }

  bool is_usual() const {
    if (cell_ == CellKind::lstm && (c_->given(peepholes) || c_->flag("input_forget"))) return false;
    return has_usual_activations_ && !c_->has("clip") && (cell_ != CellKind::gru || c_->flag("linear_before_reset"));
  }

  /// From ONNX's order of the gates along axis 1 to ours.
  Symbol in_our_order(const Symbol& x) const {
    if (gates_of(cell_) == 1) return x;
    const Symbol gates = split(x, {.num_outputs = gates_of(cell_)});
    return concat(cell_ == CellKind::lstm ? Symbols{gates[0], gates[2], gates[3], gates[1]}
                                          : Symbols{gates[1], gates[0], gates[2]},
                  1);
  }

  /// The inputs' share of each gate, for all steps at once.
  Symbol gate_inputs(const Symbol& weight, const Symbol& offset) const {
    const Symbol rows = core::matmul(merged(data_, 0, 2), merged(weight, 0, 2), {.b = true}, merged(offset, 0, 2));
    return reshape_to(rows, {data_.shape()[0], data_.shape()[1], directions_, weight.shape()[1]});
  }

  Symbols with_kernel() const {
    const bool is_gru = cell_ == CellKind::gru;
    return core::recurrence(
        {.cell = cell_,
         .input = gate_inputs(in_our_order(c_->wide(input_weight)), in_our_order(is_gru ? bias(0) : bias(0) + bias(1))),
         .weight = in_our_order(c_->wide(state_weight)),
         .hidden = first_state(first_hidden),
         .memory = cell_ == CellKind::lstm ? std::optional(first_state(first_memory)) : std::nullopt,
         .bias = is_gru ? std::optional(in_our_order(bias(1))) : std::nullopt,
         .within = within_});
  }

  Symbols next_states(int64_t direction, const Symbol& input, const Symbols& states) const {
    const auto own = [&](const Symbol& x) { return merged(slice_along(x, 0, direction, 1), 0, 2); };
    const auto gate = [&](const Symbol& x, int64_t index) {
      return slice_along(x, x.rank() - 1, index * width_, width_);
    };
    const auto recurrent = [&](const Symbol& x, int64_t index) {
      const Symbol weight = slice_along(own(c_->wide(state_weight)), 0, index * width_, width_);
      return core::matmul(x, weight, {.b = true}, gate(own(bias(1)), index));
    };
    const auto activated = [&](int64_t function, const Symbol& x) {
      return activations_[direction * each_direction_ + function].apply({x});
    };
    const auto bounded = [&](const Symbol& x) {
      return c_->has("clip") ? clip(x, -c_->real("clip"), c_->real("clip")) : x;
    };
    const auto sum = [&](int64_t index) { return gate(input, index) + recurrent(states[0], index); };
    if (gates_of(cell_) == 1) return {activated(0, bounded(sum(0)))};
    if (cell_ == CellKind::gru) {
      const Symbol update = activated(0, bounded(sum(0)));
      const Symbol reset = activated(0, bounded(sum(1)));
      const Symbol past =
          c_->flag("linear_before_reset") ? reset * recurrent(states[0], 2) : recurrent(reset * states[0], 2);
      return {(1 - update) * activated(1, bounded(gate(input, 2) + past)) + update * states[0]};
    }
    const auto looking_at = [&](const Symbol& memory, int64_t index) {
      return activated(
          0, bounded(c_->given(peepholes) ? sum(index) + gate(own(c_->wide(peepholes)), index) * memory : sum(index)));
    };
    const Symbol in = looking_at(states[1], 0);
    const Symbol memory =
        (c_->flag("input_forget") ? 1 - in : looking_at(states[1], 2)) * states[1] + in * activated(1, bounded(sum(3)));
    return {looking_at(memory, 1) * activated(2, memory), memory};
  }

  Symbols with_loops() const {
    const Symbol inputs = gate_inputs(c_->wide(input_weight), bias(0));
    std::vector<Symbols> sequences(cell_ == CellKind::lstm ? 2 : 1);
    for (int64_t direction = 0; direction < directions_; ++direction) {
      const auto in_order = [&](const Symbol& x) { return direction == 1 ? flipped(x, 0) : x; };
      Symbols items{in_order(merged(slice_along(inputs, 2, direction, 1), 2, 4))};
      if (within_) items.push_back(in_order(*within_));
      Symbols first;
      for (size_t i = 0; i < sequences.size(); ++i)
        first.push_back(merged(slice_along(first_state(first_hidden + i), 0, direction, 1), 0, 2));
      const auto turn = [&](const Symbols& item, const Symbols& states) {
        Symbols next = next_states(direction, item[0], states);
        for (size_t i = 0; within_ && i < next.size(); ++i)
          next[i] = select(along_axis(item[1], 0, 2), next[i], states[i]);
        return LoopValues{next, next};
      };
      const Symbols stacks = scan(turn, items, first).outputs;
      for (size_t i = 0; i < sequences.size(); ++i)
        sequences[i].push_back(reshape_to(in_order(stacks[i]), {data_.shape()[0], data_.shape()[1], 1, width_}));
    }
    Symbols joined;
    for (const Symbols& both : sequences) joined.push_back(concat(both, 2));
    return joined;
  }

  const Call* c_;
  CellKind cell_;
  int64_t directions_;
  int64_t width_;
  Symbol data_;
  std::optional<Symbol> within_;
  std::vector<Application> activations_;
  std::string names_;
  int64_t each_direction_ = 0;
  bool has_usual_activations_ = false;
};

template <CellKind cell>
constexpr Form recurrent_form(std::string_view signature) {
  return {.signature = signature,
          .expand = [](C c) { return RecurrentCall(c, cell).results(); },
          .relate = relate_recurrent<cell>,
          .flops =
              [](const Settings&, const std::vector<Shape>& inputs, const Shape&) {
                return 2 * real(inputs[0].sub(0, 2).elements()) * real(inputs[1].elements() + inputs[2].elements());
              }};
}

}  // namespace

#define SYMGRAPH_CELL                                                                                               \
  "activation_alpha:reals activation_beta:reals activations:text clip:real direction:text=forward hidden_size:int " \
  "layout:int=0"

std::span<const Form> recurrent_forms() {
  static constexpr std::array forms{
      recurrent_form<CellKind::tanh>("RNN X W R B? sequence_lens? initial_h? | " SYMGRAPH_CELL " | Y Y_h"),
      recurrent_form<CellKind::gru>("GRU X W R B? sequence_lens? initial_h? | " SYMGRAPH_CELL
                                    " linear_before_reset:int=0 | Y Y_h"),
      recurrent_form<CellKind::lstm>("LSTM X W R B? sequence_lens? initial_h? initial_c? P? | " SYMGRAPH_CELL
                                     " input_forget:int=0 | Y Y_h Y_c"),
  };
  return forms;
}

#undef SYMGRAPH_CELL

}  // namespace symgraph::onnx

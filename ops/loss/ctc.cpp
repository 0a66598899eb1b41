#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/nn.hpp"
#include "symgraph/ops/sequence.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/loss/ctc.inl"
}

namespace symgraph {
namespace {

using core::as;
using core::reshape_to;

constexpr std::string_view ctc_source =
#include "symgraph/ops/loss/ctc.inl.text"
    ;

/// A pass over the paths of each label. It is in float64, where differences of long sums of logarithms stay accurate.
struct LatticePass {
  struct Shapes {
    Type real;
    Dims per_sequence;
    Dims table;
  };

  static Shapes relate_inputs(const Rule& r) {
    const Type index = r.type(DType::int64);
    const Dim batch = r.dim();
    const Dim states = r.dim();
    const Shapes shapes{r.type(DType::float64), r.join({batch}), r.join({batch, r.dim(), states})};
    r.input("emitted", shapes.real, shapes.table);
    r.input("symbols", index, {batch, states});
    r.input("steps", index, shapes.per_sequence);
    r.input("lengths", index, shapes.per_sequence);
    return shapes;
  }

  static std::vector<View> launch(const Binder& b, Functor functor, std::vector<View> results) {
    constexpr int64_t cost_of_state = 64;
    const Shape& table = b.input("emitted").shape;
    std::vector<View> reads;
    for (const View& input : b.inputs()) reads.push_back(b.program().plain(input));
    b.program().for_each(FunctorCall(std::move(functor), table[0], symgraph_kernel::Lattice{table[1], table[2]})
                             .costing(Shape{cost_of_state, table[1], table[2]}.elements()),
                         std::move(reads), results);
    return results;
  }
};

struct PathShares : LatticePass {
  static constexpr std::string_view name = "_ctc_shares",
                                    doc = "The part of a label's probability that passes each step and state.";

  static void relate(const Rule& r) {
    const Shapes shapes = relate_inputs(r);
    r.input("loss", shapes.real, shapes.per_sequence);
    r.input("reached", shapes.real, shapes.table);
    r.output(shapes.real, shapes.table);
  }
  static std::vector<View> prepare(const Binder& b) {
    return launch(b, SYMGRAPH_FUNCTOR(ctc_source, ctc_backward),
                  {b.program().allocate(DType::float64, b.input().shape)});
  }
};

struct PathSums : LatticePass {
  static constexpr std::string_view name = "_ctc_paths", doc = "Minus the log-probability of all a label's paths.";

  static void relate(const Rule& r) {
    const Shapes shapes = relate_inputs(r);
    r.output(shapes.real, shapes.per_sequence);
    r.hidden_output(shapes.real, shapes.table, "reached");
  }
  static std::vector<View> prepare(const Binder& b) {
    const auto result = [&](size_t index) { return b.program().allocate(DType::float64, b.output_type(index).shape); };
    return launch(b, SYMGRAPH_FUNCTOR(ctc_source, ctc_forward), {result(0), result(1)});
  }
  static void gradient(Backward& g) {
    std::vector<Symbol> inputs = g.inputs();
    inputs.insert(inputs.end(), {g.output(0), g.output(1)});
    g.set("emitted", make(PathShares{}, inputs) * core::along_axis(-g.output_grad(), 0, 3));
  }
};

struct CtcLossOp : CtcLoss {
  static constexpr std::string_view
      name = "CTCLoss",
      doc =
          "The connectionist temporal classification loss of each sequence of logits, (time, batch, classes); 0 "
          "for one that is too short for its label. It can be differentiated once.";

  void fields(Fields& f) {
    f("use_data_lengths", use_data_lengths, "Take each sequence's length as an input.");
    f("use_label_lengths", use_label_lengths, "Take each label's length as an input, rather than end it at padding.");
    f("blank_label", blank_label, {"first", "last"},
      "The blank's class. Labels are padded with 0 if it is the first, and with -1 if it is the last.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    r.input("data", t, {r.dim("time"), batch, r.dim("classes")});
    r.label("label", r.type(numeric), {batch, r.dim()});
    if (use_data_lengths) r.label("data_lengths", r.type(numeric), {batch});
    if (use_label_lengths) r.label("label_lengths", r.type(numeric), {batch});
    r.output(t, {batch});
  }

  Symbol label_lengths(const Expansion& e, const Symbol& label) const {
    const int64_t longest = label.shape()[1];
    if (use_label_lengths) return core::checked_index(e.input("label_lengths"), longest + 1, "a label's length");
    const Symbol whole = core::full({label.shape()[0], 1}, static_cast<double>(longest), DType::int64);
    const Symbol is_padding = equal(label, blank_label == BlankLabel::first ? 0 : -1);
    const Symbol ends = core::select(is_padding, core::positions({longest}), whole);
    return reshape_to(longest > 0 ? core::reduce(Reduction::min, ends, {1}) : whole, {label.shape()[0]});
  }

  /// The class of each state: the label, with blanks around each of its entries.
  Symbol symbols(const Symbol& label, const Symbol& lengths, int64_t classes) const {
    const int64_t longest = label.shape()[1];
    const Symbol within = less(core::positions({longest}), core::along_axis(lengths, 0, 2));
    const double blank = blank_label == BlankLabel::first ? 0 : static_cast<double>(classes - 1);
    const Symbol checked = core::checked_index(label * within, classes, "a label");
    return core::embed_along(checked - blank, 1, 2 * longest + 1, 1, 2) + blank;
  }

  Symbol expand(const Expansion& e) const {
    Symbol logits = core::widen(e.input("data"));
    const int64_t time = logits.shape()[0];
    const int64_t batch = logits.shape()[1];
    Symbol steps = core::full({batch}, static_cast<double>(time), DType::int64);
    if (use_data_lengths) {
      steps = core::checked_index(e.input("data_lengths"), time + 1, "a sequence's length");
      logits = sequence_mask(logits, steps);  // Padding that is not finite must not reach the gradient.
    }
    const Symbol label = as(DType::int64, e.input("label"));
    const Symbol lengths = label_lengths(e, label);
    const Symbol states = symbols(label, lengths, logits.shape()[2]);
    const Symbol emitted = core::gather(log_softmax(logits), reshape_to(states, {1, batch, states.shape()[1]}), 2);
    const Symbol loss = make(PathSums{}, {as(DType::float64, core::move_axis(emitted, 0, 1)), states, steps, lengths});
    return as(e.output_type().dtype, loss);
  }
};

}  // namespace

Symbol ctc_loss(const Inputs& inputs, const CtcLoss& attributes, Name name) {
  return make(CtcLossOp{attributes}, inputs, name);
}

void add_ctc_ops(Registry& ops) { ops.add<CtcLossOp>({"ctc_loss", "_contrib_CTCLoss", "_contrib_ctc_loss"}); }

}  // namespace symgraph

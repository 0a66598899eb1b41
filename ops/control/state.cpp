#include "symgraph/ops/state.hpp"

#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/graph/core/node.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/control/state.inl"
}

namespace symgraph {
namespace {

constexpr std::string_view state_source =
#include "symgraph/ops/control/state.inl.text"
    ;

struct ReplaceEntries {
  static constexpr std::string_view name = "_replace_entries", doc = "The whole, with a run of an axis replaced.";
  int64_t axis = 0;

  void fields(Fields& f) { f("axis", axis, "The axis, from 0."); }
  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Dims shape = r.dims();
    r.input("whole", t, shape);
    r.input("part", t, r.dims());
    r.input("position", r.type(DType::int64), r.dims());
    r.output(t, shape);
  }

  static Functor functor(DType dtype) {
    switch (size_of(dtype)) {
      case 1: return SYMGRAPH_FUNCTOR(state_source, replace_entries<uint8_t>);
      case 2: return SYMGRAPH_FUNCTOR(state_source, replace_entries<uint16_t>);
      case 4: return SYMGRAPH_FUNCTOR(state_source, replace_entries<int32_t>);
      default: return SYMGRAPH_FUNCTOR(state_source, replace_entries<int64_t>);
    }
  }
  View prepare(const Binder& b) const {
    Program& program = b.program();
    const View& whole = b.input("whole");
    if (b.input("part").elements() == 0) return whole;
    const View part = program.dense(b.input("part"));
    const View positions = program.dense(b.input("position"));
    const int along = static_cast<int>(axis);
    const int64_t entry = whole.shape.sub(along + 1, whole.rank()).elements();
    const symgraph_kernel::Replacement layout{whole.shape.sub(0, along).elements() / positions.elements(), entry,
                                              part.shape[along] * entry, whole.shape[along] * entry};
    View result = program.copy_to_change(whole);
    program.for_each(FunctorCall(functor(whole.dtype), part.elements(), layout), {part, positions}, {result});
    return result;
  }

  void gradient(Backward& g) const {
    const Symbol& part = g.input("part");
    const int along = static_cast<int>(axis);
    const Symbol entries = core::along_axis(core::positions({part.shape()[along]}), along, part.rank()) +
                           core::along_axis(g.input("position"), 0, part.rank());
    g.set("whole", make(*this, {g.output_grad(), core::full_like(part, 0), g.input("position")}));
    g.set("part", core::gather(g.output_grad(), entries, along));
  }
};

struct WriteState {
  static constexpr std::string_view
      name = "write_state",
      doc =
          "Overwrites the variable `state`, or some entries of one axis, and outputs all of it. A variable that "
          "`sg::state` made is written in inference too.";
  std::optional<int64_t> axis;

  void fields(Fields& f) { f("axis", axis, "If it is given, `position` says where along it the value goes."); }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims shape = r.dims();
    r.state("state", t, shape);
    r.output(t, shape);
    if (!axis) return r.input("value", t, shape);
    const auto [before, capacity, after] = r.around(shape, *axis);
    const Dim count = r.dim("count");
    const Type position = r.type(numeric);
    const Dims positions = r.dims();
    r.input("value", t, {before, count, after});
    r.input("position", position, positions);
    r.prefer(position, r.type(DType::int64));
    r.when_ranked(before, [positions](const Rule& r, const std::vector<Dim>& axes) {
      core::relate_broadcast_to(r, positions, r.join({axes.empty() ? Dim(1) : axes[0]}));
    });
    r.when_known({count, capacity}, [](const Rule&, const Shape& known) {
      require(known[0] <= known[1], "{} entries do not fit a state that has room for {}", known[0], known[1]);
    });
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    const Symbol& value = e.input("value");
    if (!axis) return {value, value};
    const int along = normalize_axis(*axis, value.rank());
    const int64_t places = e.input("state").shape()[along] - value.shape()[along] + 1;
    const Symbol position = core::checked_index(e.input("position"), places, "the position in the state");
    const Symbol written = make(ReplaceEntries{along}, {e.input("state"), value, position});
    return {written, written};
  }
};

Symbol written(const WriteState& op, const std::vector<Symbol>& inputs, const Name& name) {
  Symbol result = make(op, inputs, name);
  require(is_executor_state(inputs[0].node()), "{} can only write a variable that state() made, which \"{}\" is not",
          describe(result.node()), inputs[0].name());
  return result;
}

}  // namespace

Symbol state(Name name, const Variable& hints) {
  return variable(std::move(name), hints).with_attribute(executor_state_key, "1");
}

Symbol write_state(const Symbol& state, const Symbol& value, Name name) { return written({}, {state, value}, name); }

Symbol write_state(const Symbol& state, const Symbol& value, const Symbol& position, int64_t axis, Name name) {
  return written({axis}, {state, value, position}, name);
}

void add_state_ops(Registry& ops) { ops.add<WriteState>(); }

}  // namespace symgraph

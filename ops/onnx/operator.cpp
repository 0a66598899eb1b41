// Makes an Operator of a form.

#include "symgraph/graph/core/subgraph.hpp"
#include "symgraph/graph/infer/solution.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

class FormOp final : public Operator, public Application {
 public:
  explicit FormOp(Application application) : Application(std::move(application)) {}

  std::string_view name() const override { return schema().name; }
  std::string_view doc() const override { return "The operator of ONNX."; }
  Abilities abilities() const override { return {.expansion = true}; }
  std::unique_ptr<Operator> clone() const override { return std::make_unique<FormOp>(*this); }
  std::unique_ptr<Operator> defaults() const override { return std::make_unique<FormOp>(Application(schema())); }
  void fields(Fields& f) override { list_fields(f); }
  void gradient(Backward& /*g*/) const override {}
  void prepare(const Binder& /*b*/, std::vector<View>& /*outputs*/) const override {}
  double flops(const std::vector<Shape>& inputs, const Shape& output) const override {
    return form().flops != nullptr ? form().flops(Settings(*this), inputs, output) : 0;
  }
  void traits(Traits& t) const override {
    if (form().traits != nullptr) form().traits(Settings(*this), t);
  }

  void relate(const Rule& r) const override {
    const Axes ranks = declare_ports(r);
    if (form().relate == nullptr && !Settings(*this).is_settled()) return;
    r.when_known(ranks, [this](const Rule& r, const Shape& /*ranks*/) {
      if (form().relate == nullptr) return relate_by_expansion(r);
      const Relation relation(*this, r);
      form().relate(relation);
      if (form().fold != nullptr) fold(relation);
    });
  }

  std::vector<Symbol> expand(const Expansion& e) const override {
    const std::vector<TensorType>& types = e.node().types;
    const auto is_empty = [](const TensorType& type) { return type.shape.elements() == 0; };
    Symbols results;
    if (!types.empty() && std::ranges::all_of(types, is_empty)) {
      for (const auto& [shape, dtype] : types) results.push_back(full(shape, 0, dtype));
      return results;
    }
    results = form().expand(Call(*this, e));
    require(results.size() >= outputs(), "it has {} outputs, not {}", results.size(), outputs());
    results.resize(outputs());
    for (size_t i = 0; i < types.size(); ++i) {
      if (results[i].type() == types[i]) continue;
      const DType moved = types[i].dtype == DType::uint64 ? results[i].dtype() : types[i].dtype;
      results[i] = as(types[i].dtype, reshape_to(as(moved, results[i]), types[i].shape));
    }
    return results;
  }

 private:
  const Form& form() const { return *schema().form; }

  /// Returns the inputs' ranks.
  Axes declare_ports(const Rule& r) const {
    Axes ranks;
    require(std::ranges::adjacent_find(slots(), std::greater_equal()) == slots().end(), "its inputs are out of order");
    for (const int64_t slot : slots()) {
      const Parameter& input = schema().input(slot);
      require(input.is_tensor(), "{} is an attribute here", input.name);
      const Dims shape = r.dims();
      r.input(std::string(input.name), r.type(form().takes_uint64 ? every_dtype : any_dtype), shape);
      ranks.push_back(r.rank(shape));
    }
    const std::vector<Parameter>& ports = schema().outputs;
    require(outputs() <= ports.size() || ports.back().is_variadic, "it has {} outputs at most", ports.size());
    // A node is named after its first output.
    for (size_t i = 0; i < outputs(); ++i) {
      r.output(r.type(every_dtype), r.dims(),
               i == 0                     ? ""
               : ports.back().is_variadic ? std::to_string(i)
                                          : std::string(ports[i].name));
    }
    for (size_t slot = 0; slot < schema().inputs.size(); ++slot) {
      const Parameter& input = schema().inputs[slot];
      require(!input.is_required || !input.is_tensor() || Settings(*this).given(slot), "its input {} is missing",
              input.name);
    }
    return ranks;
  }

  void fold(const Relation& relation) const {
    Solver& solver = Solver::of(relation.rule);
    const auto& contents = solver.site().input_contents;
    if (contents.size() < slots().size() ||
        std::count(contents.begin(), contents.begin() + std::ssize(slots()), nullptr) > 0 || !relation.is_settled()) {
      return;
    }
    solver.propagate();
    const auto [unnamed, shape, dtype] = solver.inferred(solver.site().outputs[0]);
    if (dtype && shape && shape->complete() && shape->elements() <= Contents::most_elements)
      relation.set_contents(0, form().fold(relation, *shape));
  }

  void relate_by_expansion(const Rule& r) const {
    Solver& solver = Solver::of(r);
    Axes unknowns;
    for (size_t i = 0; i < slots().size(); ++i) {
      const Solver::Value input = solver.site().inputs[i];
      for (const int axis : solver.axes(input.shape)) unknowns.emplace_back(&solver, axis);
      unknowns.emplace_back(&solver, input.type.id);
    }
    r.when_known(unknowns, [this](const Rule& r, const Shape& /*values*/) { try_expansion(r); });
  }

  void try_expansion(const Rule& r) const {
    Solver& solver = Solver::of(r);
    Node trial(*solver.site().node);
    trial.types.clear();
    trial.inputs.resize(slots().size());
    const DefinitionScope scope(trial);
    for (size_t i = 0; i < slots().size(); ++i) {
      const auto [unnamed, shape, dtype] = solver.inferred(solver.site().inputs[i]);
      const std::optional<Contents> contents = solver.input_contents(i);
      trial.inputs[i] = contents && contents->is_known() ? constant_tensor(*contents, *dtype)
                                                         : placeholder(trial.name, TensorType{*shape, *dtype});
    }
    const Symbols results = expand(Expansion(trial, false));
    const bool waits = !std::ranges::all_of(results, &Node::is_typed, &Symbol::node);
    std::optional<Solution> partial;
    if (waits) partial.emplace(results, Known());
    if (waits) r.run_time_dim();
    for (size_t i = 0; i < results.size(); ++i) {
      const Inferred found = waits ? (*partial)[results[i]] : Inferred{{}, results[i].shape(), results[i].dtype()};
      const Solver::Value output = solver.site().outputs[i];
      if (found.dtype) r.same(output.type, r.type(*found.dtype));
      if (!found.shape) continue;
      Axes axes;
      for (const int64_t extent : *found.shape) axes.push_back(extent >= 0 ? Dim(extent) : r.dim());
      r.same_shape(output.shape, axes);
    }
  }
};

}  // namespace

const Application* Application::of(const Node& node) { return dynamic_cast<const FormOp*>(node.op.get()); }

std::unique_ptr<Operator> as_operator(Application application) {
  return std::make_unique<FormOp>(std::move(application));
}

void add_forms(Registry& ops) {
  for (const auto& [name, schema] : all_schemas()) ops.add_prototype(as_operator(Application(schema)), {});
}

}  // namespace symgraph::onnx

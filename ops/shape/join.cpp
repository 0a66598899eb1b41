#include <algorithm>

#include "symgraph/ops/axes.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

struct Concat {
  static constexpr std::string_view name = "Concat",
                                    doc = "Joins tensors along an axis; their other extents must agree.";
  int64_t num_args = 1;
  int64_t dim = 1;

  void fields(Fields& f) {
    f.input_count(num_args);
    f("dim", dim, "The axis.");
  }
  void relate(const Rule& r) const { core::relate_concat(r, r.dims(num_args), dim); }
  View prepare(const Binder& b) const {
    const int axis = normalize_axis(dim, b.input().rank());
    const View& largest = *std::ranges::max_element(b.inputs(), {}, &View::distinct_elements);
    View joined = b.program().allocate(largest.dtype, b.output_type().shape, largest.order());
    int64_t begin = 0;
    for (const View& part : b.inputs()) {
      b.program().store(part, joined.sliced(axis, begin, part.shape[axis]));
      begin += part.shape[axis];
    }
    return joined;
  }
  void gradient(Backward& g) const {
    const int axis = normalize_axis(dim, g.input().rank());
    int64_t begin = 0;
    for (size_t i = 0; i < g.inputs().size(); ++i) {
      g.set(i, core::slice_along(g.output_grad(), axis, begin, g.input(i).shape()[axis]));
      begin += g.input(i).shape()[axis];
    }
  }
};

struct NumpyConcatenate {
  static constexpr std::string_view name = "_npi_concatenate", doc = "Concat, with NumPy's choice of axis.";
  int64_t num_args = 1;
  std::optional<int64_t> axis = 0;
  std::optional<int64_t> dim;

  void fields(Fields& f) {
    f.input_count(num_args);
    f("axis", axis, "The axis; with None the inputs are flattened.");
    f("dim", dim, "An older name for axis.");
  }

  std::optional<int64_t> joined() const { return dim ? dim : axis; }

  void relate(const Rule& r) const {
    if (const std::optional<int64_t> along = joined()) {
      Concat{num_args, *along}.relate(r);
      return;
    }
    const Type t = r.type(any_dtype);
    std::vector<Dim> sizes;
    for (int64_t i = 0; i < num_args; ++i) {
      const Dims part = r.dims();
      r.input(fmt::format("arg{}", i), t, part);
      sizes.push_back(r.elements(part));
    }
    r.output(t, {r.sum(sizes)});
  }
  Symbol expand(const Expansion& e) const {
    std::vector<Symbol> parts = e.inputs();
    if (!joined()) {
      for (Symbol& part : parts) part = core::reshape_to(part, {part.shape().elements()});
    }
    return concat(parts, joined().value_or(0));
  }
};

struct Stack {
  static constexpr std::string_view name = "stack", doc = "Joins tensors of one shape along a new axis.";
  int64_t num_args = 1;
  int64_t axis = 0;

  void fields(Fields& f) {
    f.input_count(num_args);
    f("axis", axis, "The new axis.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims output = r.dims();
    r.output(t, output);
    const auto [before, count, after] = r.around(output, axis);
    const Dims part = r.join({before, after});
    for (int64_t i = 0; i < num_args; ++i) r.input(fmt::format("arg{}", i), t, part);
    r.same(count, r.dim("num_args", num_args));
  }
  Symbol expand(const Expansion& e) const {
    std::vector<Symbol> parts = e.inputs();
    for (Symbol& part : parts) part = expand_dims(part, axis);
    return concat(parts, axis);
  }
};

struct SplitOp : Split {
  static constexpr std::string_view name = "SliceChannel",
                                    doc = "Cuts an axis into equal consecutive parts, one output each.";

  void fields(Fields& f) {
    f("num_outputs", num_outputs, "The number of parts, which must divide the extent.")
        .required()
        .between(1, Fields::most_ports);
    f("axis", axis, "The axis.");
    f("squeeze_axis", squeeze_axis, "Remove the axis; the parts must have extent 1 there.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    const Dims part = r.dims();
    r.input("data", t, data);
    for (int64_t i = 0; i < num_outputs; ++i)
      r.output(t, part, num_outputs == 1 ? "output" : fmt::format("output{}", i));
    if (axis.fed) {
      r.same(r.rank(data), r.rank(part) + (squeeze_axis ? 1 : 0));
      return;
    }
    const auto [before, whole, after] = r.around(data, axis.value);
    const Dim each = squeeze_axis ? Dim(1) : r.dim();
    r.same(whole, each * r.dim("num_outputs", num_outputs));
    r.same_shape(part, squeeze_axis ? Pattern{before, after} : Pattern{before, each, after});
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    const int cut = normalize_axis(axis.value, e.input().rank());
    const int64_t each = e.input().shape()[cut] / num_outputs;
    std::vector<Symbol> parts;
    for (int64_t i = 0; i < num_outputs; ++i) {
      parts.push_back(core::reshape_to(core::slice_along(e.input(), cut, i * each, each), e.output_type().shape));
    }
    return parts;
  }
  /// One join, where the expansion's gradient would sum a padded copy of each part.
  void gradient(Backward& g) const {
    Shape part = g.input().shape();
    part[normalize_axis(axis.value, part.size())] /= num_outputs;
    std::vector<Symbol> parts;
    for (int64_t i = 0; i < num_outputs; ++i) parts.push_back(core::reshape_to(g.output_grad(i), part));
    g.set(0, concat(parts, axis.value));
  }
};

}  // namespace

Symbol concat(const std::vector<Symbol>& parts, int64_t axis, Name name) {
  return make(Concat{std::ssize(parts), axis}, parts, name);
}

Symbol stack(const std::vector<Symbol>& parts, int64_t axis, Name name) {
  return make(Stack{std::ssize(parts), axis}, parts, name);
}

Symbol split(const Symbol& data, const Split& attributes, Name name) { return make(SplitOp{attributes}, {data}, name); }

void add_join_ops(Registry& ops) {
  ops.add<Concat>({"concat"});
  ops.add<NumpyConcatenate>();
  ops.add<Stack>({"_npi_stack"});
  ops.add<SplitOp>({"split"});
}

}  // namespace symgraph

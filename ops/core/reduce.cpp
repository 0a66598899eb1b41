#include "symgraph/ops/core/core.hpp"

namespace symgraph::core {
namespace {

struct ReduceAxes {
  static constexpr std::string_view name = "_reduce", doc = "Reduces axes to an extent of 1.";
  Reduction reduction = Reduction::sum;
  std::vector<int64_t> axes;

  void fields(Fields& f) {
    f("reduction", reduction, {"none", "sum", "product", "max", "min"}, "How elements are combined.");
    f("axes", axes, "The axes, from 0.");
  }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    const Dims reduced = r.dims();
    r.input("data", t, data);
    r.output(t, reduced);
    r.when_ranked(data, [this, reduced](const Rule& r, std::vector<Dim> extents) {
      for (const int64_t axis : axes) extents.at(axis) = 1;
      r.same_shape(reduced, extents);
    });
  }
  View prepare(const Binder& b) const {
    return b.program().reduce(reduction, b.input(), {axes.begin(), axes.end()}, b.input().dtype);
  }
  void gradient(Backward& g) const {
    const Symbol x = g.input();
    const Symbol dy = g.output_grad();
    if (reduction == Reduction::sum) {
      g.set(0, broadcast_to(dy, x.shape()));
    } else if (reduction == Reduction::product) {
      // The product of the others, without dividing by a zero.
      const std::vector<int> over(axes.begin(), axes.end());
      const Symbol is_zero = equal(x, 0);
      const Symbol nonzero = x + is_zero;
      const Symbol others_nonzero = equal(sum_over(is_zero, over), is_zero);
      g.set(0, masked(others_nonzero, dy * reduce(reduction, nonzero, over) / nonzero));
    } else {
      g.set(0, masked(equal(x, g.output()), dy));  // Every tied element gets all of it, as in MXNet.
    }
  }
};

}  // namespace

Symbol reduce(Reduction reduction, const Symbol& x, const std::vector<int>& axes) {
  std::vector<int64_t> longer;
  for (const int axis : axes) {
    if (x.shape()[axis] != 1) longer.push_back(axis);
  }
  return longer.empty() ? x : make(ReduceAxes{reduction, longer}, {x});
}

double count_over(const Shape& shape, const std::vector<int>& axes) {
  double count = 1;
  for (const int axis : axes) count *= static_cast<double>(shape[axis]);
  return count;
}

Symbol mean_over(const Symbol& x, const std::vector<int>& axes) {
  return as(x.dtype(), sum_over(widen(x), axes) / count_over(x.shape(), axes));
}

Symbol sum_to(const Symbol& x, const Shape& shape) {
  const int extra = x.rank() - shape.rank();
  std::vector<int> axes;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (axis < extra || shape[axis - extra] == 1) axes.push_back(axis);
  }
  return reshape_to(sum_over(x, axes), shape);
}

std::vector<int> axes_except(int axis, int rank) {
  std::vector<int> axes = row_major(rank);
  axes.erase(axes.begin() + axis);
  return axes;
}

}  // namespace symgraph::core

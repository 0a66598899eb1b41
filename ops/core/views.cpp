#include <algorithm>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph::core {
namespace {

/// An operator on one tensor, whose output shape was worked out by its caller.
struct Reshaping {
  Shape shape;

  void fields(Fields& f) { f("shape", shape, "The output's shape."); }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    r.input("data", t, r.dims());
    r.output(t, shape);
  }
};

struct ReshapeTo : Reshaping {
  static constexpr std::string_view name = "_reshape_to", doc = "The same elements in another shape.";

  View prepare(const Binder& b) const { return b.program().reshape(b.input(), shape); }
  static void gradient(Backward& g) { g.set(0, reshape_to(g.output_grad(), g.input().shape())); }
};

struct BroadcastTo : Reshaping {
  static constexpr std::string_view name = "_broadcast_to", doc = "Repeats axes of extent 1.";

  View prepare(const Binder& b) const { return b.input().broadcast(shape); }
  static void gradient(Backward& g) { g.set(0, sum_to(g.output_grad(), g.input().shape())); }
};

struct Strided : Reshaping {
  int64_t axis = 0;
  int64_t begin = 0;
  int64_t step = 1;

  void fields(Fields& f) {
    Reshaping::fields(f);
    f("axis", axis, "The axis.");
    f("begin", begin, "The first entry.");
    f("step", step, "The distance between entries.");
  }
  View entries(const View& whole, int64_t count) const {
    return whole.sliced(static_cast<int>(axis), begin, count, step);
  }
};

struct SliceAlong : Strided {
  static constexpr std::string_view name = "_slice_along", doc = "Evenly spaced entries of an axis.";

  View prepare(const Binder& b) const { return entries(b.input(), shape[axis]); }
  void gradient(Backward& g) const {
    g.set(0, embed_along(g.output_grad(), static_cast<int>(axis), g.input().shape()[axis], begin, step));
  }
};

struct EmbedAlong : Strided {
  static constexpr std::string_view name = "_embed_along", doc = "Zeros, but for evenly spaced entries of an axis.";

  View prepare(const Binder& b) const {
    const View& data = b.input();
    View result = b.program().allocate(data.dtype, shape, data.order());
    b.program().store(0, result);
    b.program().store(data, entries(result, data.shape[axis]));
    return result;
  }
  void gradient(Backward& g) const {
    g.set(0, slice_along(g.output_grad(), static_cast<int>(axis), begin, g.input().shape()[axis], step));
  }
};

Strided strided(const Symbol& x, int axis, int64_t extent, int64_t begin, int64_t step) {
  Strided op{{x.shape()}, axis, begin, step};
  op.shape[axis] = extent;
  return op;
}

void check_entries(int64_t extent, int64_t begin, int64_t count, int64_t step) {
  const int64_t last = begin + (count - 1) * step;
  require(count == 0 || (std::min(begin, last) >= 0 && std::max(begin, last) < extent),
          "entries {} to {} lie outside an axis of extent {}", begin, last, extent);
}

AxisOrder moving(int from, int to, int rank) {
  AxisOrder axes = axes_except(from, rank);
  axes.insert(axes.begin() + to, from);
  return axes;
}

}  // namespace

Symbol reshape_to(const Symbol& x, const Shape& shape) {
  require(shape.elements() == x.shape().elements(), "cannot reshape {} to {}", x.shape(), shape);
  return x.shape() == shape ? x : make(ReshapeTo{{shape}}, {x});
}

Symbol broadcast_to(const Symbol& x, const Shape& shape) {
  require(broadcast_shapes(x.shape(), shape) == shape, "cannot broadcast {} to {}", x.shape(), shape);
  return x.shape() == shape ? x : make(BroadcastTo{{shape}}, {x});
}

Symbol permute(const Symbol& x, const AxisOrder& axes) {
  return std::ranges::is_sorted(axes) ? x : transpose(x, {axes.begin(), axes.end()});
}

Symbol move_axis(const Symbol& x, int from, int to) { return permute(x, moving(from, to, x.rank())); }

Symbol slice_along(const Symbol& x, int axis, int64_t begin, int64_t count, int64_t step) {
  if (count <= 1) step = 1;  // It is never taken then, and may be large enough to overflow a stride.
  check_entries(x.shape()[axis], begin, count, step);
  return count == x.shape()[axis] && step == 1 ? x : make(SliceAlong{strided(x, axis, count, begin, step)}, {x});
}

Symbol embed_along(const Symbol& x, int axis, int64_t extent, int64_t begin, int64_t step) {
  if (x.shape()[axis] <= 1) step = 1;
  check_entries(extent, begin, x.shape()[axis], step);
  return extent == x.shape()[axis] && step == 1 ? x : make(EmbedAlong{strided(x, axis, extent, begin, step)}, {x});
}

Symbol with_rank(const Symbol& x, int rank) {
  Shape shape = x.shape();
  shape.insert(shape.begin(), rank - x.rank(), 1);
  return reshape_to(x, shape);
}

Symbol along_axis(const Symbol& vector, int axis, int rank) {
  Shape shape(rank, 1);
  shape[axis] = vector.shape().elements();
  return reshape_to(vector, shape);
}

View as_matrix(Program& program, const View& view, int axis) {
  const View moved = view.transposed(moving(axis, view.rank() - 1, view.rank()));
  return program.reshape(moved, {moved.shape.sub(0, view.rank() - 1).elements(), view.shape[axis]});
}

View from_matrix(Program& program, const View& matrix, const Shape& shape, int axis) {
  const AxisOrder axes = moving(axis, shape.rank() - 1, shape.rank());
  return program.reshape(matrix, View::position(shape).transposed(axes).shape).transposed(inverse(axes));
}

}  // namespace symgraph::core

#include "symgraph/ops/nn/window.hpp"

#include "symgraph/engine/ir/functor.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/nn/window.inl"
}

namespace symgraph::core {
namespace {

constexpr std::string_view window_source =
#include "symgraph/ops/nn/window.inl.text"
    ;

struct Windowed {
  Window window;
  Shape data;
  double fill = 0;

  void fields(Fields& f) {
    window_fields(f, window);
    f("data", data, "The shape of the tensor that the windows slide over.");
    f("fill", fill, "What padding reads as.");
  }

  symgraph_kernel::WindowGeometry geometry() const {
    symgraph_kernel::WindowGeometry g{{1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {1, 1, 1}, {0, 0, 0}, fill};
    for (size_t axis = 0; axis < window.kernel.size(); ++axis) {
      const size_t slot = 3 - window.kernel.size() + axis;
      const int64_t padded = data[axis + 2] + window.pad_begin[axis] + window.pad_end[axis];
      g.input[slot] = data[axis + 2];
      g.output[slot] = (padded - span(window, axis)) / window.stride[axis] + 1;
      g.kernel[slot] = window.kernel[axis];
      g.stride[slot] = window.stride[axis];
      g.dilate[slot] = window.dilate[axis];
      g.pad[slot] = window.pad_begin[axis];
    }
    return g;
  }

  Shape columns() const {
    return {data[0], data[1], window.kernel.elements(), symgraph_kernel::volume(geometry().output)};
  }

  View run(const Binder& b, Functor functor, int64_t cost) const {
    const View input = b.program().plain(b.input());
    const View output = b.program().allocate(input.dtype, b.output_type().shape);
    b.program().for_each(FunctorCall(std::move(functor), output.elements(), geometry()).costing(cost), {input},
                         {output});
    return b.program().convert(output, b.input().dtype);
  }
};

struct Unfold : Windowed {
  static constexpr std::string_view name = "_unfold", doc = "Lays windows side by side.";

  void relate(const Rule& r) const {
    const Type t = r.type(numeric);
    r.input("data", t, data);
    r.output(t, columns());
  }
  View prepare(const Binder& b) const {
    return run(b, SYMGRAPH_TYPED_FUNCTOR(window_source, unfold, b.input().dtype), 1);
  }
  void gradient(Backward& g) const { g.set(0, fold(g.output_grad(), window, data)); }
};

struct Fold : Windowed {
  static constexpr std::string_view name = "_fold", doc = "Adds windows back into their places.";

  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    r.input("columns", t, columns());
    r.output(t, data);
  }
  View prepare(const Binder& b) const {
    return run(b, SYMGRAPH_REAL_FUNCTOR(window_source, fold, b.input().dtype), window.kernel.elements());
  }
  void gradient(Backward& g) const { g.set(0, unfold(g.output_grad(), window)); }
};

}  // namespace

Window make_window(const Shape& kernel, const Shape& stride, const Shape& dilate, const Shape& pad) {
  require(!kernel.empty() && kernel.size() <= 3, "kernel must have 1 to 3 entries, not {}", kernel.size());
  const auto complete = [&](const Shape& list, std::string_view name, int64_t otherwise) {
    require(list.empty() || list.size() == kernel.size(), "{} {} must be as long as kernel {}", name, list, kernel);
    return list.empty() ? Shape(kernel.size(), otherwise) : list;
  };
  return {kernel, complete(stride, "stride", 1), complete(dilate, "dilate", 1), complete(pad, "pad", 0),
          complete(pad, "pad", 0)};
}

std::vector<Dim> count_windows(const Rule& r, const std::vector<Dim>& extents, const Window& window, bool round_up) {
  std::vector<Dim> counts;
  counts.reserve(extents.size());
  for (size_t axis = 0; axis < extents.size(); ++axis) {
    const Dim padded = extents[axis] + (window.pad_begin[axis] + window.pad_end[axis]);
    counts.push_back(r.windows(padded, span(window, axis), window.stride[axis], round_up));
  }
  return counts;
}

void kernel_fields(Fields& f, std::vector<int64_t>& kernel, std::vector<int64_t>& stride,
                   std::vector<int64_t>& dilate) {
  f("kernel", kernel, "The window's size.").required().between(1, largest_window);
  f("stride", stride, "The distance between windows; empty means 1.").between(1, largest_window);
  f("dilate", dilate, "The distance between a window's elements; empty means 1.").between(1, largest_window);
}

void window_fields(Fields& f, Window& window) {
  f("kernel", window.kernel, "The window's size.");
  f("stride", window.stride, "The distance between windows.");
  f("dilate", window.dilate, "The distance between a window's elements.");
  f("pad_begin", window.pad_begin, "The padding before each axis.");
  f("pad_end", window.pad_end, "The padding after each axis.");
}

Symbol unfold(const Symbol& data, const Window& window, double fill) {
  return make(Unfold{{window, data.shape(), fill}}, {data});
}

Symbol fold(const Symbol& columns, const Window& window, const Shape& shape) {
  const Fold op{{window, shape}};
  return make(op, {reshape_to(columns, op.columns())});
}

}  // namespace symgraph::core

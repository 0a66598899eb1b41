#include "symgraph/ops/detection/regions.hpp"

#include "symgraph/engine/ir/functor.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/detection/regions.inl"
}

namespace symgraph::detection {
namespace {

constexpr std::string_view regions_source =
#include "symgraph/ops/detection/regions.inl.text"
    ;

/// A kernel between the data and the pooled bins, in either direction. regions.inl describes both layouts.
struct RegionKernel {
  Shape data;
  Shape pooled;
  int64_t sample_ratio = 0;

  void fields(Fields& f) {
    f("data", data, "The shape of the data.");
    f("pooled", pooled, "The shape of the pooled bins.");
    f("sample_ratio", sample_ratio, "The samples along each side of a bin.");
  }

  void relate_between(const Rule& r, const Shape& from, const Shape& to, std::optional<DType> result = {}) const {
    const Type t = r.type(floating);
    r.input("values", t, from);
    r.input("images", r.type(DType::int64), {pooled[0]});
    r.input("boxes", t, {pooled[0], 4});
    r.output(result ? r.type(*result) : t, to);
  }

  /// Runs the functor for each chunk of channels of each task: an index of the output's first three axes.
  View run(const Binder& b, Functor functor, int64_t pixels_per_task, double if_empty = 0) const {
    Program& program = b.program();
    const auto& [shape, dtype] = b.output_type();
    if (b.input().elements() == 0) return program.full(shape, if_empty, dtype);
    const symgraph_kernel::RegionGeometry g{pooled[0], data[1],     {data[3], data[2]}, {pooled[2], pooled[1]},
                                            data[4],   sample_ratio};
    View output = program.allocate(dtype, shape);
    program.for_each(FunctorCall(std::move(functor), shape.sub(0, 3).elements() * chunks(g), g)
                         .costing(pixels_per_task * std::min(g.channels, symgraph_kernel::chunk_channels)),
                     {program.plain(b.input(0)), program.plain(b.input(1)), program.plain(b.input(2))}, {output});
    return output;
  }
};

constexpr int64_t pixels_per_bin = 4;

struct AlignRegions : RegionKernel {
  static constexpr std::string_view name = "_align_regions", doc = "The mean of bilinear samples of each bin.";

  void relate(const Rule& r) const { relate_between(r, data, pooled); }
  View prepare(const Binder& b) const {
    return run(b, SYMGRAPH_REAL_FUNCTOR(regions_source, align_regions, b.input().dtype), pixels_per_bin);
  }
  void gradient(Backward& g) const;
};

struct SpreadRegions : RegionKernel {
  static constexpr std::string_view name = "_spread_regions", doc = "Adds each bin to the pixels that it sampled.";

  void relate(const Rule& r) const { relate_between(r, pooled, data); }
  View prepare(const Binder& b) const {
    return run(b, SYMGRAPH_REAL_FUNCTOR(regions_source, spread_regions, b.input().dtype), data[3] + pooled[0]);
  }
  void gradient(Backward& g) const { g.set(0, make(AlignRegions{*this}, {g.output_grad(), g.input(1), g.input(2)})); }
};

void AlignRegions::gradient(Backward& g) const {
  g.set(0, make(SpreadRegions{*this}, {g.output_grad(), g.input(1), g.input(2)}));
}

struct LocateMaxima : RegionKernel {
  static constexpr std::string_view name = "_locate_maxima", doc = "The position of the greatest pixel of each bin.";

  void relate(const Rule& r) const { relate_between(r, data, pooled, DType::int64); }
  View prepare(const Binder& b) const {
    return run(b, SYMGRAPH_REAL_FUNCTOR(regions_source, locate_maxima, b.input().dtype), pixels_per_bin, -1);
  }
};

struct PoolRegions : RegionKernel {
  static constexpr std::string_view name = "_pool_regions", doc = "The greatest pixel of each bin.";

  void relate(const Rule& r) const { relate_between(r, data, pooled); }
  View prepare(const Binder& b) const {
    return run(b, SYMGRAPH_REAL_FUNCTOR(regions_source, pool_regions, b.input().dtype), pixels_per_bin);
  }
  void gradient(Backward& g) const {
    const Shape rows{pooled.sub(0, 3).elements(), pooled[3]};
    const Symbol maxima = core::reshape_to(make(LocateMaxima{*this}, g.inputs()), rows);
    const Symbol sums =
        core::scatter_add(core::reshape_to(g.output_grad(), rows), maxima, 0, data.sub(0, 4).elements());
    g.set(0, core::reshape_to(sums, data));
  }
};

/// Takes a kernel's layouts from and to those with channels first. Bin i reads channel i of each run of `groups`.
template <class Kernel>
Symbol over_regions(const Symbol& data, const Symbol& images, const Boxes& boxes, const Shape& bins, int64_t groups,
                    int64_t sample_ratio) {
  const Shape& shape = data.shape();
  const int64_t channels = shape[1] / groups;
  const Symbol grouped = core::reshape_to(core::widen(data), {shape[0], channels, groups, shape[2], shape[3]});
  const Symbol planes = core::move_axis(grouped, 1, 4);
  const Kernel kernel{{planes.shape(), {images.shape()[0], bins[0], bins[1], channels}, sample_ratio}};
  return core::move_axis(make(kernel, {planes, images, stack_columns(boxes)}), 3, 1);
}

}  // namespace

Symbol align_regions(const Symbol& data, const Symbol& images, const Boxes& boxes, const RoiAlign& how) {
  const auto start = [&](int axis) { return how.aligned ? boxes[axis] - 0.5 : boxes[axis]; };
  const auto extent = [&](int axis) {
    const Symbol length = boxes[axis + 2] - boxes[axis];
    return how.aligned ? length : maximum(length, 1);
  };
  const Shape bins = how.pooled_size;
  return over_regions<AlignRegions>(data, images, {start(0), start(1), extent(0), extent(1)}, bins,
                                    how.position_sensitive ? bins.elements() : 1, how.sample_ratio);
}

Symbol pool_regions(const Symbol& data, const Symbol& images, const Boxes& boxes, const Shape& bins) {
  return over_regions<PoolRegions>(data, images, boxes, bins, 1, 0);
}

}  // namespace symgraph::detection

#include "symgraph/ops/image/sample.hpp"

#include "symgraph/engine/ir/functor.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/image/sample.inl"
}

namespace symgraph::core {
namespace {

constexpr std::string_view sample_source =
#include "symgraph/ops/image/sample.inl.text"
    ;

/// Sampling or its adjoint. The inputs are what is read, then the members of `Grids`.
struct Sampling {
  Shape images;
  Shape samples;
  double fill = 0;

  void fields(Fields& f) {
    f("images", images, "The shape of the images.");
    f("samples", samples, "The shape of the samples.");
    f("fill", fill, "What a point outside its image reads as.");
  }

  void relate_from(const Rule& r, const Shape& read, const Shape& written) const {
    const Type t = r.type(floating);
    r.input("data", t, read);
    r.input("images", r.type(DType::int64), {samples[0]});
    r.input("ys", r.type(DType::float64), {samples[0], samples[1]});
    r.input("xs", r.type(DType::float64), {samples[0], samples[2]});
    r.output(t, written);
  }

  /// A CPU thread works best along whole rows, and a GPU's threads on neighbouring elements.
  symgraph_kernel::SampleGeometry geometry(const Binder& b) const {
    const bool by_rows = b.backend().device() == cpu();
    return {.height = images[1],
            .width = images[2],
            .channels = images[3],
            .grids = samples[0],
            .rows = samples[1],
            .columns = samples[2],
            .column_run = by_rows ? samples[2] : 1,
            .channel_run = by_rows ? images[3] : 1,
            .fill = fill};
  }

  static View run(const Binder& b, FunctorCall&& call) {
    Program& program = b.program();
    std::vector<View> reads;
    for (const View& input : b.inputs()) reads.push_back(program.plain(input));
    const View written = program.allocate(reads[0].dtype, b.output_type().shape);
    program.for_each(std::move(call), reads, {written});
    return program.convert(written, b.input().dtype);
  }

  template <class Adjoint>
  void set_gradient(Backward& g) const {
    g.set(0, make(Adjoint{{images, samples}}, {g.output_grad(), g.input(1), g.input(2), g.input(3)}));
  }
};

struct SpreadBilinear;

struct SampleBilinear : Sampling {
  static constexpr std::string_view name = "_sample_bilinear", doc = "Interpolates images on grids of points.";

  void relate(const Rule& r) const { relate_from(r, images, samples); }
  View prepare(const Binder& b) const {
    const symgraph_kernel::SampleGeometry g = geometry(b);
    const int64_t each = g.column_run * g.channel_run;
    return run(b, FunctorCall(SYMGRAPH_REAL_FUNCTOR(sample_source, sample_bilinear, b.input().dtype),
                              samples.elements() / each, g)
                      .costing(each));
  }
  void gradient(Backward& g) const { set_gradient<SpreadBilinear>(g); }
};

struct SpreadBilinear : Sampling {
  static constexpr std::string_view name = "_spread_bilinear", doc = "Adds samples back to the pixels around them.";

  void relate(const Rule& r) const { relate_from(r, samples, images); }
  View prepare(const Binder& b) const {
    const symgraph_kernel::SampleGeometry g = geometry(b);
    const int64_t count = images.elements() / g.width / g.channel_run;
    return run(b, FunctorCall(SYMGRAPH_REAL_FUNCTOR(sample_source, spread_bilinear, b.input().dtype), count, g)
                      .costing((images.elements() + samples.elements()) / count));
  }
  void gradient(Backward& g) const { set_gradient<SampleBilinear>(g); }
};

}  // namespace

Symbol sample_bilinear(const Symbol& images, const Grids& grids, double fill) {
  const Shape samples{grids.images.shape()[0], grids.ys.shape()[1], grids.xs.shape()[1], images.shape()[3]};
  return make(SampleBilinear{{images.shape(), samples, fill}}, {images, grids.images, grids.ys, grids.xs});
}

}  // namespace symgraph::core

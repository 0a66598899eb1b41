#include "symgraph/engine/ir/functor.hpp"
#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/image.hpp"

namespace symgraph_kernel {
#include "symgraph/ops/image/draw.inl"
}

namespace symgraph {
namespace {

constexpr std::string_view draw_source =
#include "symgraph/ops/image/draw.inl.text"
    ;

struct DrawBoundingBoxes {
  static constexpr std::string_view
      name = "draw_bounding_boxes",
      doc =
          "Paints the one-pixel outline of each (y1, x1, y2, x2) box, with 0 and 1 at the outermost pixels, in the "
          "colours in turn. A box that is inverted or NaN is skipped. The gradient is zero.";

  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim channels = r.dim("channels");
    const std::vector<Dim> palette = r.dims(2);
    const Dims images = r.join({batch, r.dim(), r.dim(), channels});
    r.input("images", t, images);
    r.input("boxes", t, {batch, r.dim(), 4});
    r.input("colors", t, palette);
    r.output(t, images);
    r.when_known({palette[0], palette[1], channels}, [](const Rule&, const Shape& extents) {
      require(extents[0] > 0 && extents[1] >= extents[2], "colors of shape {} cannot paint {} channels",
              extents.sub(0, 2), extents[2]);
    });
  }
  static View prepare(const Binder& b) {
    Program& program = b.program();
    const View images = program.plain(b.input("images"));
    const View boxes = program.plain(b.input("boxes"));
    const View colors = program.plain(b.input("colors"));
    const Shape& shape = images.shape;
    const symgraph_kernel::Canvas canvas{shape[1],       shape[2],        shape[3],
                                         boxes.shape[1], colors.shape[0], colors.shape[1]};
    const View drawn = program.allocate(images.dtype, shape);
    program.for_each(
        FunctorCall(SYMGRAPH_REAL_FUNCTOR(draw_source, draw_row, images.dtype), shape[0] * shape[1], canvas)
            .costing(canvas.width * canvas.channels + canvas.boxes),
        {images, boxes, colors}, {drawn});
    return program.convert(drawn, b.input().dtype);
  }
  static void gradient(Backward& /*g*/) {}
};

}  // namespace

Symbol draw_bounding_boxes(const Symbol& images, const Symbol& boxes, const Symbol& colors, Name name) {
  return make(DrawBoundingBoxes{}, {images, boxes, colors}, name);
}

void add_draw_ops(Registry& ops) { ops.add<DrawBoundingBoxes>(); }

}  // namespace symgraph

// Operators that compare boxes, and turn them into offsets and back.

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/detection/boxes.hpp"

namespace symgraph {
namespace {

using namespace detection;
using core::widen;

struct BoxIou : NoGradient {
  static constexpr std::string_view name = "_contrib_box_iou", doc = "Intersection over union of every pair of boxes.";
  BoxFormat format = BoxFormat::corner;

  void fields(Fields& f) { format_field(f, "format", format, "The format of both inputs."); }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dims lhs = r.join({r.dim(), r.dims()});
    const Dims rhs = r.join({r.dim(), r.dims()});
    r.input("lhs", t, {lhs, 4});
    r.input("rhs", t, {rhs, 4});
    r.output(t, {lhs, rhs});
  }
  Symbol expand(const Expansion& e) const {
    const auto corners = [&](const Symbol& x, int new_axis) {
      const Symbol rows = core::reshape_to(widen(x), {x.shape().elements() / 4, 4});
      return reformat(columns(with_axis(rows, new_axis)), format, BoxFormat::corner);
    };
    return as_output(e, intersection_over_union(corners(e.input("lhs"), 1), corners(e.input("rhs"), 0)));
  }
};

struct BoxEncode : NoGradient {
  static constexpr std::string_view
      name = "_contrib_box_encode",
      doc =
          "The offsets of each anchor's matched box, less means and over stds, and a mask. Both are 0 unless the "
          "sample exceeds 0.5. Boxes are corners.";

  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim anchors = r.dim("anchors");
    r.input("samples", t, {batch, anchors});
    r.input("matches", t, {batch, anchors});
    r.input("anchors", t, {batch, anchors, 4});
    r.input("refs", t, {batch, r.dim(), 4});
    r.input("means", t, {4});
    r.input("stds", t, {4});
    r.output(t, {batch, anchors, 4}, "output0");
    r.output(t, {batch, anchors, 4}, "output1");
  }
  static std::vector<Symbol> expand(const Expansion& e) {
    const Symbol positive = greater(e.input("samples"), 0.5);
    const int64_t refs = e.input("refs").shape()[1];
    // With no boxes at all, only a positive sample is an error.
    const Symbol matches = refs > 0 ? core::checked_index(core::masked(positive, e.input("matches")), refs, "a match")
                                    : core::checked_index(positive, 1, "a sample with no box to match");
    const Symbol offsets = stack_columns(offsets_from(to_center(columns(widen(e.input("anchors")))),
                                                      to_center(columns(take_rows(widen(e.input("refs")), matches)))));
    const Symbol masks = core::broadcast_to(with_axis(positive, -1), offsets.shape());
    return {as_output(e, core::masked(masks, (offsets - widen(e.input("means"))) / widen(e.input("stds")))), masks};
  }
};

struct BoxDecodeOp : BoxDecode, NoGradient {
  static constexpr std::string_view name = "_contrib_box_decode", doc = "Corner boxes, from offsets and anchors.";

  void fields(Fields& f) {
    f("std0", std0, "Multiplies the horizontal shift.");
    f("std1", std1, "Multiplies the vertical shift.");
    f("std2", std2, "Multiplies the logarithm of the width's growth.");
    f("std3", std3, "Multiplies the logarithm of the height's growth.");
    f("clip", clip, "If positive, the most that those logarithms may be.");
    format_field(f, "format", format, "The format of the anchors.");
  }
  static void relate(const Rule& r) {
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim anchors = r.dim("anchors");
    r.input("data", t, {batch, anchors, 4});
    r.input("anchors", t, {1, anchors, 4});
    r.output(t, {batch, anchors, 4});
  }
  Symbol expand(const Expansion& e) const {
    const Boxes data = columns(widen(e.input("data")));
    const auto capped = [&](const Symbol& growth) { return clip > 0 ? minimum(growth, clip) : growth; };
    const Boxes offsets{data[0] * std0, data[1] * std1, capped(data[2] * std2), capped(data[3] * std3)};
    const Boxes anchors = reformat(columns(widen(e.input("anchors"))), format, BoxFormat::center);
    return as_output(e, stack_columns(to_corner(apply_offsets(anchors, offsets))));
  }
};

}  // namespace

Symbol box_iou(const Symbol& lhs, const Symbol& rhs, BoxFormat format, Name name) {
  return make(BoxIou{{}, format}, {lhs, rhs}, name);
}

Symbol box_encode(const Inputs& inputs, Name name) { return make(BoxEncode{}, inputs, name); }

Symbol box_decode(const Symbol& offsets, const Symbol& anchors, const BoxDecode& attributes, Name name) {
  return make(BoxDecodeOp{attributes}, {offsets, anchors}, name);
}

void add_box_geometry_ops(Registry& ops) {
  ops.add<BoxIou>();
  ops.add<BoxEncode>();
  ops.add<BoxDecodeOp>();
}

}  // namespace symgraph

// Operators that keep a region of a tensor, or extend it.

#include <algorithm>

#include "symgraph/ops/core/core.hpp"
#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/core/relations.hpp"
#include "symgraph/ops/shape.hpp"

namespace symgraph {
namespace {

/// Entry `index` of a list that must have `length` of them. All are fed if the list is.
Fed<int64_t> entry(std::string_view name, const FedList<int64_t>& list, size_t index, size_t length) {
  if (list.fed) return Symbol();
  require(list.entries.size() == length, "{} must have {} entries, not {}", name, length, list.entries.size());
  return list.entries[index];
}

struct CropTensorOp : CropTensor {
  static constexpr std::string_view
      name = "crop_tensor",
      doc = "A block of the data. An axis that is empty in the data stays empty, whatever is asked of it.";

  void fields(Fields& f) {
    f("shape", shape, "The block's extent on each axis; -1 reaches the end.").required().at_least(-1);
    f("offsets", offsets, "Where it begins on each axis; empty means zeros.").at_least(0);
  }

  Fed<int64_t> offset_of(size_t axis, size_t rank) const {
    return offsets.fed || !offsets.entries.empty() ? entry("offsets", offsets, axis, rank) : 0;
  }

  static Dim cropped(const Rule& r, Dim whole, const Fed<int64_t>& size, const Fed<int64_t>& offset) {
    const Dim kept = r.dim();
    if (size.fed || (size.value < 0 && offset.fed)) return kept;
    r.when_known({whole}, [kept, size = size.value, offset = offset.value](const Rule& r, const Shape& extent) {
      const int64_t room = extent[0] - offset;
      require(extent[0] == 0 || (room >= 0 && size <= room),
              "a size of {} at offset {} does not fit in an extent of {}", size, offset, extent[0]);
      r.same(kept, extent[0] == 0 ? 0 : (size < 0 ? room : size));
    });
    return kept;
  }

  void relate(const Rule& r) const {
    const Type t = r.type({DType::float32, DType::float64, DType::int32, DType::int64});
    const Dims data = r.join({r.dim(), r.dims()});
    const Dims output = r.dims();
    r.input("data", t, data);
    r.output(t, output);
    r.when_ranked(data, [this, output](const Rule& r, std::vector<Dim> axes) {
      for (size_t i = 0; i < axes.size(); ++i)
        axes[i] = cropped(r, axes[i], entry("shape", shape, i, axes.size()), offset_of(i, axes.size()));
      r.same_shape(output, axes);
    });
    if (!offsets.fed) return;
    // Once it is supplied, an empty tensor would pass for the default.
    const size_t feed = shape.fed ? 1 : std::ranges::count_if(shape.entries, &Fed<int64_t>::fed);
    r.when_known({r.rank(data), r.feed_size(feed)}, [](const Rule&, const Shape& lengths) {
      require(lengths[0] == lengths[1], "offsets must have {} entries, not {}", lengths[0], lengths[1]);
    });
  }
  Symbol expand(const Expansion& e) const {
    Symbol block = e.input();
    for (int axis = 0; axis < block.rank(); ++axis)
      block = core::slice_along(block, axis, offset_of(axis, block.rank()).value, e.output_type().shape[axis]);
    return block;
  }
};

struct MirrorPadOp : MirrorPad {
  static constexpr std::string_view name = "mirror_pad", doc = "Extends each axis with mirror images of its ends.";

  void fields(Fields& f) {
    f("paddings", paddings, "How much to add before and after each axis in turn.").required().at_least(0);
    f("mode", mode, {"reflect", "symmetric"}, "Whether the edge element is left out of the image, or repeated.");
  }

  /// How far from the edge the mirror image begins.
  int64_t skipped() const { return mode == MirrorMode::reflect ? 1 : 0; }

  Dim padding(const Rule& r, Dim extent, const Fed<int64_t>& amount) const {
    const Dim added = r.dim("paddings", amount);
    r.when_known({added, extent}, [this](const Rule&, const Shape& extents) {
      require(extents[0] == 0 || extents[0] <= extents[1] - skipped(),
              "an extent of {} is too small to mirror {} of it", extents[1], extents[0]);
    });
    return added;
  }

  void relate(const Rule& r) const {
    const auto [data, output] = core::relate_same_dtype(r);
    r.same(r.rank(data), r.rank(output));
    r.when_ranked(data, [this, output](const Rule& r, std::vector<Dim> axes) {
      require(!axes.empty() || paddings.entries.empty(), "a scalar has no axes to pad");
      for (size_t i = 0; i < axes.size(); ++i) {
        const auto side = [&](size_t index) {
          return padding(r, axes[i], entry("paddings", paddings, index, 2 * axes.size()));
        };
        axes[i] = r.sum({side(2 * i), axes[i], side(2 * i + 1)});
      }
      r.same_shape(output, axes);
    });
  }
  Symbol expand(const Expansion& e) const {
    const std::vector<int64_t> amounts = paddings.values();
    Symbol x = e.input();
    for (int axis = x.rank() - 1; axis >= 0; --axis) {
      const int64_t before = amounts[2 * axis];
      const int64_t after = amounts[2 * axis + 1];
      if (before == 0 && after == 0) continue;
      const auto backwards = [&](int64_t from, int64_t count) { return core::slice_along(x, axis, from, count, -1); };
      x = concat({backwards(before - 1 + skipped(), before), x, backwards(x.shape()[axis] - 1 - skipped(), after)},
                 axis);
    }
    return x;
  }
};

struct BandPartOp : BandPart {
  static constexpr std::string_view name = "matrix_band_part",
                                    doc = "Keeps a band of diagonals of the last two axes, and zeroes the rest.";

  void fields(Fields& f) {
    f("num_lower", num_lower, "How many diagonals to keep below the main one; all, if negative.").required();
    f("num_upper", num_upper, "How many to keep above it; all, if negative.").required();
  }
  static void relate(const Rule& r) {
    const Type t = r.type(any_dtype);
    const Dims shape = r.join({r.dims(), r.dim(), r.dim()});
    r.input("data", t, shape);
    r.output(t, shape);
  }
  Symbol expand(const Expansion& e) const {
    const int64_t rows = e.input().shape().end()[-2];
    const int64_t columns = e.input().shape().back();
    const Symbol diagonal = core::positions({columns}) - core::positions({rows, 1});
    const Symbol kept = logical_and(less_equal(-diagonal, static_cast<double>(num_lower < 0 ? rows : num_lower)),
                                    less_equal(diagonal, static_cast<double>(num_upper < 0 ? columns : num_upper)));
    return core::masked(core::as(DType::boolean, kept), e.input());
  }
};

struct BroadcastToShape {
  static constexpr std::string_view name = "broadcast_to_shape",
                                    doc = "Broadcasts the data to exactly this shape, adding leading axes as needed.";
  FedList<int64_t> shape;

  void fields(Fields& f) { f("shape", shape, "The output's shape.").required().at_least(0); }
  void relate(const Rule& r) const {
    const Type t = r.type(any_dtype);
    const Dims data = r.dims();
    std::vector<Dim> extents;
    for (const Fed<int64_t>& extent : shape.entries) extents.push_back(r.dim("shape", extent));
    const Dims output = shape.fed ? r.dims() : r.join(extents);
    r.input("data", t, data);
    r.output(t, output);
    if (shape.fed) {
      r.same(r.rank(output), r.feed_size(0));
    } else if (std::ranges::none_of(shape.entries, &Fed<int64_t>::fed)) {
      core::relate_broadcast_to(r, data, output);
    }
  }
  static Symbol expand(const Expansion& e) { return core::broadcast_to(e.input(), e.output_type().shape); }
};

}  // namespace

Symbol crop_tensor(const Symbol& data, const CropTensor& attributes, Name name) {
  return make(CropTensorOp{attributes}, {data}, name);
}

Symbol mirror_pad(const Symbol& data, const MirrorPad& attributes, Name name) {
  return make(MirrorPadOp{attributes}, {data}, name);
}

Symbol matrix_band_part(const Symbol& data, const BandPart& attributes, Name name) {
  return make(BandPartOp{attributes}, {data}, name);
}

Symbol broadcast_to_shape(const Symbol& data, const FedList<int64_t>& shape, Name name) {
  return make(BroadcastToShape{shape}, {data}, name);
}

void add_region_ops(Registry& ops) {
  ops.add<CropTensorOp>();
  ops.add<MirrorPadOp>();
  ops.add<BandPartOp>();
  ops.add<BroadcastToShape>();
}

}  // namespace symgraph

// The operators that cut regions of interest from feature maps and masks.

#include "symgraph/ops/core/families.hpp"
#include "symgraph/ops/detection/regions.hpp"
#include "symgraph/ops/math.hpp"
#include "symgraph/ops/reduce.hpp"

namespace symgraph {
namespace {

using namespace detection;
using core::as;
using core::reshape_to;
using core::widen;

void bins_field(Fields& f, std::string_view name, std::vector<int64_t>& bins) {
  f(name, bins, "The rows and columns of bins that a region is cut into.").required().between(1, most_entries);
}

void scale_field(Fields& f, double& scale) {
  f("spatial_scale", scale, "From the regions' coordinates to those of the data.").required();
}

void sampling_fields(Fields& f, int64_t& sample_ratio, bool& aligned) {
  constexpr double most_samples = 1024;
  f("sample_ratio", sample_ratio, "The samples along each side of a bin; unless positive, one for each pixel.")
      .between(-most_entries, most_samples);
  f("aligned", aligned, "Move regions back by half a pixel, and let them be smaller than one.");
}

void relate_regions(const Rule& r, const std::vector<int64_t>& bins, bool channels_for_each_bin) {
  require_entries("pooled_size", bins.size(), 2);
  const Type t = r.type(floating);
  const Dim channels = r.dim("channels");
  const Dim regions = r.dim("regions");
  r.input("data", t, {r.dim(), channels_for_each_bin ? channels * (bins[0] * bins[1]) : channels, r.dim(), r.dim()});
  r.input("rois", t, {regions, 5});
  r.output(t, {regions, channels, bins[0], bins[1]});
}

Boxes scaled_boxes(const Expansion& e, double scale) { return columns(widen(e.input("rois")) * scale, 1); }

struct RoiAlignOp : RoiAlign {
  static constexpr std::string_view
      name = "_contrib_ROIAlign",
      doc =
          "Cuts regions, rows of (image, x1, y1, x2, y2), into bins, and averages bilinear samples of each. A negative "
          "image gives zeros. The regions get no gradient.";

  void fields(Fields& f) {
    bins_field(f, "pooled_size", pooled_size);
    scale_field(f, spatial_scale);
    sampling_fields(f, sample_ratio, aligned);
    f("position_sensitive", position_sensitive, "Bin i of output channel c reads channel c * bins + i.");
  }
  void relate(const Rule& r) const { relate_regions(r, pooled_size, position_sensitive); }
  Symbol expand(const Expansion& e) const {
    const Symbol given = column(e.input("rois"), 0);
    const Symbol present = 1 - less_equal(given, -1);
    const Symbol images =
        core::checked_index(core::masked(present, given), e.input("data").shape()[0], "the image of a region");
    return as_output(
        e, align_regions(e.input("data"), keep_or(present, images, -1), scaled_boxes(e, spatial_scale), *this));
  }
};

struct RoiPoolingOp : RoiPooling {
  static constexpr std::string_view
      name = "ROIPooling",
      doc =
          "Cuts regions, rows of (image, x1, y1, x2, y2), into bins of whole pixels, and takes the maximum of each. An "
          "empty bin, or an image that is not there, gives 0. The regions get no gradient.";

  void fields(Fields& f) {
    bins_field(f, "pooled_size", pooled_size);
    scale_field(f, spatial_scale);
  }
  void relate(const Rule& r) const { relate_regions(r, pooled_size, false); }
  Symbol expand(const Expansion& e) const {
    const Symbol given = widen(column(e.input("rois"), 0));
    const Symbol images = as(DType::int64, keep_or(greater(given, -1), given, -1));
    const Symbol present = less(images, static_cast<double>(e.input("data").shape()[0]));
    return as_output(
        e, pool_regions(e.input("data"), keep_or(present, images, -1), scaled_boxes(e, spatial_scale), pooled_size));
  }
};

struct PsroiPooling {
  static constexpr std::string_view
      name = "_contrib_PSROIPooling",
      doc =
          "Cuts regions, rows of (image, x1, y1, x2, y2), into bins of whole pixels, and averages each in a channel of "
          "its own, as R-FCN does. An empty bin gives 0. The regions get no gradient.";
  double spatial_scale = 1;
  int64_t output_dim = 0;
  int64_t pooled_size = 0;
  int64_t group_size = 0;

  void fields(Fields& f) {
    constexpr double most_bins = 1024;
    scale_field(f, spatial_scale);
    f("output_dim", output_dim, "The output's channels.").required().between(1, most_entries);
    f("pooled_size", pooled_size, "The bins along each side of a region.").required().between(1, most_bins);
    f("group_size", group_size, "The parts along each side that have channels of their own; 0 means pooled_size.")
        .between(0, most_bins);
  }
  int64_t groups() const { return group_size > 0 ? group_size : pooled_size; }
  void relate(const Rule& r) const {
    const Type t = r.type(floating);
    const Dim regions = r.dim("regions");
    r.input("data", t, {r.dim(), r.dim("channels", output_dim * groups() * groups()), r.dim(), r.dim()});
    r.input("rois", t, {regions, 5});
    r.output(t, {regions, output_dim, pooled_size, pooled_size});
  }

  Symbol bins_along(int axis) const { return core::along_axis(core::positions({pooled_size}), axis, 4); }
  /// The first pixel of each bin along axis 2 or 3, and the one that it stops short of.
  std::array<Symbol, 2> edges(const Symbol& rois, int axis, int64_t pixels) const {
    const auto corner = [&](int entry) { return core::along_axis(round(column(rois, entry + 3 - axis)), 0, 4); };
    const Symbol start = corner(1) * spatial_scale;
    const Symbol step = maximum((corner(3) + 1) * spatial_scale - start, 0.1) / static_cast<double>(pooled_size);
    const Symbol bin = as(rois.dtype(), bins_along(axis));
    const auto pixel = [&](const Symbol& x) { return as(DType::int64, clip(x, 0, static_cast<double>(pixels))); };
    return {pixel(floor(bin * step + start)), pixel(ceil((bin + 1) * step + start))};
  }
  /// A bin's sum is read from the four corners of a table of running sums, which is float64 because they cancel.
  Symbol expand(const Expansion& e) const {
    const Shape& shape = e.input("data").shape();
    Symbol table = as(DType::float64, e.input("data"));
    for (const int axis : {2, 3}) table = core::embed_along(cumsum(table, {.axis = axis}), axis, shape[axis] + 1, 1);
    table = reshape_to(table, {table.shape().elements()});

    const Symbol rois = widen(stop_gradient(e.input("rois")));
    const auto parts = static_cast<double>(groups());
    const auto part = [&](int axis) { return bins_along(axis) * parts / static_cast<double>(pooled_size); };
    const Symbol image =
        core::along_axis(core::checked_index(column(rois, 0), shape[0], "the image of a region"), 0, 4);
    const Symbol channel = image * static_cast<double>(output_dim) + core::positions({output_dim, 1, 1});
    const Symbol plane = (channel * parts + part(2)) * parts + part(3);
    const auto sum_before = [&](const Symbol& y, const Symbol& x) {
      const Symbol place = (plane * static_cast<double>(shape[2] + 1) + y) * static_cast<double>(shape[3] + 1) + x;
      return reshape_to(core::gather(table, reshape_to(place, {place.shape().elements()}), 0), place.shape());
    };
    const auto [top, bottom] = edges(rois, 2, shape[2]);
    const auto [left, right] = edges(rois, 3, shape[3]);
    const Symbol sums =
        (sum_before(bottom, right) - sum_before(bottom, left)) - (sum_before(top, right) - sum_before(top, left));
    return as_output(e, sums / as(DType::float64, maximum((bottom - top) * (right - left), 1)));
  }
};

struct MrcnnMaskTargetOp : MrcnnMaskTarget, NoGradient {
  static constexpr std::string_view
      name = "_contrib_mrcnn_mask_target",
      doc =
          "Outputs each region's part of its matched mask, sampled as by _contrib_ROIAlign and repeated for each "
          "class, and a tensor of that shape that is 1 at the region's class.";

  void fields(Fields& f) {
    f("num_rois", num_rois, "The regions of each image.").required().at_least(0);
    f("num_classes", num_classes, "The number of classes.").required().between(0, most_entries);
    bins_field(f, "mask_size", mask_size);
    sampling_fields(f, sample_ratio, aligned);
  }
  void relate(const Rule& r) const {
    require_entries("mask_size", mask_size.size(), 2);
    const Type t = r.type(floating);
    const Dim batch = r.dim("batch");
    const Dim regions = r.dim("num_rois", num_rois);
    r.input("rois", t, {batch, regions, 4});
    r.input("gt_masks", t, {batch, r.dim(), r.dim(), r.dim()});
    r.input("matches", t, {batch, regions});
    r.input("cls_targets", t, {batch, regions});
    for (const char* output : {"output0", "output1"})
      r.output(t, {batch, regions, num_classes, mask_size[0], mask_size[1]}, output);
  }
  std::vector<Symbol> expand(const Expansion& e) const {
    const Shape& given = e.input("gt_masks").shape();
    const int64_t batch = given[0];
    const Symbol mask = core::positions({batch, 1}) * static_cast<double>(given[1]) +
                        core::checked_index(e.input("matches"), given[1], "a match");
    const Symbol parts = align_regions(
        reshape_to(e.input("gt_masks"), {given.sub(0, 2).elements(), 1, given[2], given[3]}),
        reshape_to(mask, {batch * num_rois}), columns(reshape_to(widen(e.input("rois")), {batch * num_rois, 4})),
        {.pooled_size = mask_size, .sample_ratio = sample_ratio, .aligned = aligned});
    const Symbol classes = reshape_to(widen(e.input("cls_targets")), {batch, num_rois, 1, 1, 1});
    const auto repeated = [&](const Symbol& x) {
      return core::broadcast_to(as(e.output_type().dtype, x), e.output_type().shape);
    };
    return {repeated(reshape_to(parts, {batch, num_rois, 1, mask_size[0], mask_size[1]})),
            repeated(equal(classes, as(classes.dtype(), core::positions({num_classes, 1, 1}))))};
  }
};

}  // namespace

Symbol roi_align(const Symbol& data, const Symbol& regions, const RoiAlign& attributes, Name name) {
  return make(RoiAlignOp{attributes}, {data, regions}, name);
}

Symbol roi_pooling(const Symbol& data, const Symbol& regions, const RoiPooling& attributes, Name name) {
  return make(RoiPoolingOp{attributes}, {data, regions}, name);
}

Symbol mrcnn_mask_target(const Inputs& inputs, const MrcnnMaskTarget& attributes, Name name) {
  return make(MrcnnMaskTargetOp{attributes}, inputs, name);
}

void add_roi_ops(Registry& ops) {
  ops.add<RoiAlignOp>();
  ops.add<RoiPoolingOp>({"_npx_roi_pooling"});
  ops.add<PsroiPooling>();
  ops.add<MrcnnMaskTargetOp>();
}

}  // namespace symgraph

// Resizing, regions of interest and non-maximum suppression.

#include "symgraph/graph/core/constant.hpp"
#include "symgraph/io/onnx/export.hpp"

namespace symgraph::onnx {
namespace {

Translation upsampling_of(S s) {
  if (s.text("sample_type") != "nearest") return {};
  const auto scale = static_cast<double>(s.integer("scale"));
  Application resize(*find_schema("Resize"));
  resize.set("coordinate_transformation_mode", "asymmetric").set("nearest_mode", "floor");
  Symbols parts{Application(resize).set("scales", std::vector{1.0, 1.0, scale, scale}).apply({s[0]}, 1, s.node.name)};
  for (const Symbol& other : std::span(s.inputs).subspan(1)) {
    const Symbol sizes = s.op(
        "Concat", {s.op("Shape", {other}, {{"end", 2}}), s.op("Shape", {parts[0]}, {{"start", 2}})}, {{"axis", 0}});
    parts.push_back(resize.apply({other, {}, {}, sizes}, 1, s.node.name));
  }
  if (parts.size() == 1) return parts[0];
  return s.text("multi_input_mode") == "sum" ? s.op("Sum", parts) : s.op("Concat", parts, {{"axis", 1}});
}

Translation bilinear_resize_of(S s) {
  const Shape plane = s.result_shape().sub(2, 4);
  const auto height = s.get<std::optional<double>>("scale_height");
  const auto width = s.get<std::optional<double>>("scale_width");
  Symbol sizes;
  if (plane.complete()) {
    sizes = constant_tensor(Tensor::from<int64_t>({2}, plane));
  } else if (s.text("mode") == "like") {
    sizes = s.op("Shape", {s[1]}, {{"start", 2}});
  } else if (s.text("mode") == "size" && height && width) {
    const Symbol scales = constant_tensor(Tensor::from({2}, {*height, *width}).to(DType::float32));
    sizes = s.cast(s.op("Mul", {s.cast(s.op("Shape", {s[0]}, {{"start", 2}}), DType::float32), scales}), DType::int64);
  } else {
    return {};
  }
  return s.op("Resize", {s[0], {}, {}, s.op("Concat", {s.op("Shape", {s[0]}, {{"end", 2}}), sizes}, {{"axis", 0}})},
              {{"mode", "linear"},
               {"coordinate_transformation_mode", s.flag("align_corners") ? "align_corners" : "pytorch_half_pixel"}});
}

Translation roi_align_of(S s) {
  if (s.flag("position_sensitive")) return {};
  const auto columns = [&](int64_t begin, int64_t end) {
    return s.op("Slice", {s[1]}, {{"starts", begin}, {"ends", end}, {"axes", 1}});
  };
  return s.op("RoiAlign", {s[0], columns(1, 5), s.cast(s.op("Squeeze", {columns(0, 1)}, {{"axes", 1}}), DType::int64)},
              {{"output_height", s.list("pooled_size")[0]},
               {"output_width", s.list("pooled_size")[1]},
               {"sampling_ratio", std::max<int64_t>(s.integer("sample_ratio"), 0)},
               {"spatial_scale", s.real("spatial_scale")},
               {"coordinate_transformation_mode", s.flag("aligned") ? "half_pixel" : "output_half_pixel"}});
}

Translation channels_last_resize_of(S s) {
  const int64_t axis = s.rank() - 3;
  const char* mode = s.flag("half_pixel_centers") ? "half_pixel" : "asymmetric";
  return s.op("Resize", {s.as(s.result_dtype(), 0)},
              {{"sizes", s.result_shape().sub(axis, axis + 2)},
               {"axes", Integers{axis, axis + 1}},
               {"mode", "linear"},
               {"coordinate_transformation_mode", s.flag("align_corners") ? "align_corners" : mode}});
}

/// ONNX's suppression takes a score for each class and box, and lists the survivors of all images by class. So each
/// candidate's score is its place in the ranking, and the list is turned back into a ranking for each image.
Translation suppression_of(S s) {
  if (s.real("threshold") < 0 || s.real("threshold") > 1 || s.dtype(1) != DType::float32) return {};
  const auto integer = [&](int64_t value) { return s.number(static_cast<double>(value), DType::int64); };
  const auto with_axis = [&](const Symbol& x, int64_t axis) { return s.op("Unsqueeze", {x}, {{"axes", axis}}); };
  const auto columns = [&](const Symbol& x, int64_t begin, int64_t end, int64_t step = 1) {
    return s.op("Slice", {x}, {{"starts", begin}, {"ends", end}, {"axes", -1}, {"steps", step}});
  };
  const Symbol ranking = s.op("Max", {s[0], integer(0)});
  const Symbol ranked = s.op("GatherND", {s[1], with_axis(ranking, 2)}, {{"batch_dims", 1}});
  // ONNX would swap the corners of a box that is inside out, where ours is empty.
  const Symbol low = columns(ranked, 0, 2);
  const Symbol boxes = s.op("Concat", {low, s.op("Max", {low, columns(ranked, 2, 4)})}, {{"axis", 2}});

  const Symbol classes = s.op("GatherElements", {s[2], ranking}, {{"axis", 1}});
  const Symbol is_of_class = s.op("Equal", {with_axis(classes, 1), with_axis(s.op("Unique", {classes}), 1)});
  const Symbol merit = s.op("Range", {integer(s.shape()[1]), integer(0), integer(-1)});
  const Symbol eligible = s.op("Where", {s.op("Less", {s[0], integer(0)}), integer(0), merit});
  const Symbol scores = s.cast(s.op("Where", {is_of_class, with_axis(eligible, 1), integer(0)}), DType::float32);
  const Symbol listed = s.op("NonMaxSuppression", {boxes, scores},
                             {{"max_output_boxes_per_class", s.integer("limit")},
                              {"iou_threshold", s.real("threshold")},
                              {"score_threshold", 0.5}});

  const Symbol places = columns(listed, 0, 3, 2);
  const Symbol surviving =
      s.op("ScatterND", {s.op("Mul", {eligible, integer(0)}), places, s.op("GatherND", {eligible, places})});
  const Symbol best = s.op("TopK", {surviving}, {{"k", s.integer("limit")}}, 2);
  return s.op("Where", {s.op("Greater", {best[0], integer(0)}), s.op("GatherElements", {s[0], best[1]}, {{"axis", 1}}),
                        integer(-1)});
}

}  // namespace

std::span<const Translator> vision_translators() {
  using T = Translation;
  static constexpr auto all = std::to_array<Translator>({
      {" UpSampling ", upsampling_of},
      {" _contrib_BilinearResize2D ", bilinear_resize_of},
      {" _contrib_AdaptiveAvgPooling2D ",
       [](S s) -> T { return s.result_shape().sub(2, 4) == Shape{1, 1} ? T(s.op("GlobalAveragePool", {s[0]})) : T(); }},
      {" _contrib_ROIAlign ", roi_align_of},
      {" ROIPooling ",
       [](S s) -> T {
         return s.op("MaxRoiPool", s.inputs,
                     {{"pooled_shape", s.list("pooled_size")}, {"spatial_scale", s.real("spatial_scale")}});
       }},
      {" resize_bilinear ", channels_last_resize_of},
      {" _suppress_boxes ", suppression_of},
  });
  return all;
}

}  // namespace symgraph::onnx

// Quantised tensors. Their products are taken in float64, which holds every sum exactly.

#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

Symbol saturated(const Symbol& x, DType dtype) {
  require(integral.contains(dtype), "it cannot quantise to {}", dtype);
  return as(dtype, clip(x, lowest_integer(dtype), highest_integer(dtype)));
}

/// A scale or a zero point, which is for the whole tensor, for each entry of an axis, or for each block of one.
Symbol for_each_element(C c, size_t slot, DType dtype) {
  const Symbol x = as(dtype, c[slot]);
  const int rank = c[0].rank();
  if (x.shape().elements() == 1) return as_scalar(x);
  const int axis = c.axis(rank);
  if (!c.flag("block_size")) return along_axis(x, axis, rank);
  const int64_t block = c.integer("block_size", 1);
  const int64_t extent = c.shape()[axis];
  require(c.input(slot, rank).shape()[axis] == (extent + block - 1) / block, "blocks of {} do not fit the scales",
          block);
  return gather(x, counting(extent, axis, rank) / real(block), axis);
}

Results quantized(C c) {
  const DType precision = c.dtype("precision", c[1].dtype());
  require(is_floating(precision), "the scale must be a float");
  const Symbol levels = round_to_even(widen(as(precision, c[0]) / for_each_element(c, 1, precision)));
  return saturated(c.given(2) ? levels + for_each_element(c, 2, levels.dtype()) : levels, c.result_dtype());
}

void relate_quantized(R r) {
  r.output(r.given(2) ? r.type(2) : r.rule.type(r.dtype("output_dtype", DType::uint8)), r.shape(0));
}

Results dequantized(C c) {
  const DType wide = compute_type(c[1].dtype());
  const Symbol x = as(wide, c[0]);
  return (c.given(2) ? x - for_each_element(c, 2, wide) : x) * for_each_element(c, 1, wide);
}

void relate_dequantized(R r) {
  r.output(r.flag("output_dtype") ? r.rule.type(r.dtype("output_dtype")) : r.type(1), r.shape(0));
}

Results dynamically_quantized(C c) {
  const Symbol x = stop_gradient(c[0]);
  const Symbol low = minimum(core::reduce(Reduction::min, x, row_major(x.rank())), 0);
  const Symbol range = maximum(core::reduce(Reduction::max, x, row_major(x.rank())), 0) - low;
  const Symbol scale = range / 255 + equal(range, 0);
  const Symbol zero = clip(round_to_even(-low / scale), 0, 255);
  return {saturated(round_to_even(x / scale) + zero, DType::uint8), scale, zero};
}

void relate_dynamically_quantized(R r) {
  r.output(DType::uint8, r.shape(0));
  r.output(Shape(), 1);
  r.output(DType::uint8, Shape(), 2);
}

/// A vector lies along an axis that counts from the end, and anything else broadcasts.
Symbol by_channel(const Symbol& x, int axis_from_end) {
  if (x.shape().elements() == 1) return as_scalar(x);
  return x.rank() == 1 ? along_axis(x, 0, axis_from_end) : x;
}

Symbol less_zero_point(C c, size_t slot, size_t zero_point, int axis_from_end) {
  const Symbol x = as(DType::float64, c[slot]);
  return c.given(zero_point) ? x - by_channel(as(DType::float64, c[zero_point]), axis_from_end) : x;
}

/// The inputs of both QLinear operators are two operands and the result, each with a scale and a zero point.
Symbol requantized(C c, const Symbol& sums, int first_axis, int second_axis) {
  const Symbol scale =
      by_channel(c.floats(1), first_axis) * by_channel(c.floats(4), second_axis) / as_scalar(c.floats(6));
  return saturated(round_to_even(as(scale.dtype(), sums) * scale) + as(scale.dtype(), as_scalar(c[7])),
                   c.result_dtype());
}

Results quantized_convolution(C c) {
  const int rank = c[0].rank();
  const Symbol bias = c.given(8) ? as(DType::float64, c[8]) : Symbol();
  return requantized(c, convolution_of(c, less_zero_point(c, 0, 2, rank - 1), less_zero_point(c, 3, 5, rank), bias), 1,
                     rank - 1);
}

Results integer_convolution(C c) {
  return convolution_of(c, less_zero_point(c, 0, 2, c[0].rank() - 1), less_zero_point(c, 1, 3, c[0].rank()), {});
}

}  // namespace

std::span<const Form> quantized_forms() {
  static constexpr auto forms = std::to_array<Form>({
      {"QuantizeLinear x y_scale y_zero_point? | axis:int=1 block_size:int=0@21 output_dtype:dtype=0@21 "
       "precision:dtype=0@23 saturate:int=1 | y",
       quantized, relate_quantized},
      {"DequantizeLinear x x_scale x_zero_point? | axis:int=1 block_size:int=0@21 output_dtype:dtype=0@23 | y",
       dequantized, relate_dequantized},
      {"DynamicQuantizeLinear x | | y y_scale y_zero_point", dynamically_quantized, relate_dynamically_quantized},
      {"MatMulInteger A B a_zero_point? b_zero_point? | | Y",
       [](C c) -> Results { return matrix_product(less_zero_point(c, 0, 2, 2), less_zero_point(c, 1, 3, 1)); },
       [](R r) { relate_matrix_product(r, 0, 1, r.rule.type(DType::int32)); }},
      {"QLinearMatMul a a_scale a_zero_point b b_scale b_zero_point y_scale y_zero_point | | y",
       [](C c) -> Results {
         return requantized(c, matrix_product(less_zero_point(c, 0, 2, 2), less_zero_point(c, 3, 5, 1)), 2, 1);
       },
       [](R r) { relate_matrix_product(r, 0, 3, r.type(7)); }},
      {"ConvInteger x w x_zero_point? w_zero_point? | " SYMGRAPH_CONVOLUTION " | y", integer_convolution,
       [](R r) { relate_convolution(r, 0, 1, r.rule.type(DType::int32)); }},
      {"QLinearConv x x_scale x_zero_point w w_scale w_zero_point y_scale y_zero_point B? | " SYMGRAPH_CONVOLUTION
       " | y",
       quantized_convolution, [](R r) { relate_convolution(r, 0, 3, r.type(7)); }},
  });
  return forms;
}

}  // namespace symgraph::onnx

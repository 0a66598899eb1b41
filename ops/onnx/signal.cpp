// Fourier transforms, as products with their matrices in float64, and the windows and filters that go with them.

#include <numbers>

#include "symgraph/ops/axes.hpp"
#include "symgraph/ops/onnx/definition.hpp"

namespace symgraph::onnx {
namespace {

constexpr double full_turn = 2 * std::numbers::pi;

Symbol counted(int64_t count, int axis) { return as(DType::float64, counting(count, axis, 2)); }

/// Along the last axis but one. The last holds a real part, and perhaps an imaginary one.
Symbol fourier_transform(const Symbol& signal, int64_t length, bool is_inverse, bool is_onesided) {
  constexpr int64_t longest = 1 << 13;
  const int last = signal.rank() - 1;
  require(signal.shape()[last] == 1 || signal.shape()[last] == 2, "the last axis must have 1 or 2 entries");
  require(length > 0 && length <= longest, "a transform's length must be from 1 to {}, not {}", longest, length);
  const bool gives_real = is_inverse && is_onesided;
  const int64_t terms = std::min(signal.shape()[last - 1], gives_real ? length / 2 + 1 : length);
  const int64_t results = is_onesided && !is_inverse ? length / 2 + 1 : length;
  const Symbol phase =
      mod(counted(terms, 0) * counted(results, 1), real(length)) * (full_turn / real(is_inverse ? length : -length));
  // Each term of half a spectrum stands for its mirror image too, unless it is its own.
  const Symbol copies = 1 + not_equal(mod(counted(terms, 0) * 2, real(length)), 0) * (gives_real ? 1 : 0);
  const Symbol weight = copies / (is_inverse ? real(length) : 1);
  const auto part = [&](int64_t index, const Symbol& basis) {
    const Symbol values = slice_along(slice_along(as(DType::float64, signal), last, index, 1), last - 1, 0, terms);
    return matrix_product(merged(merged(values, last - 1, last + 1), 0, last - 1), basis * weight);
  };
  const bool is_complex = signal.shape()[last] == 2;
  Symbols parts{is_complex ? part(0, cos(phase)) - part(1, sin(phase)) : part(0, cos(phase))};
  if (!gives_real) parts.push_back(is_complex ? part(0, sin(phase)) + part(1, cos(phase)) : part(0, sin(phase)));
  Shape shape = signal.shape().sub(0, last - 1);
  shape.insert(shape.end(), {results, std::ssize(parts)});
  return as(signal.dtype(), reshape_to(stack(parts, 2), shape));
}

Results transformed(C c) {
  const int rank = c.input(0, at_least(2)).rank();
  const int axis = c.has("axis") ? c.axis(rank) : rank - 2;
  require(axis < rank - 1, "the last axis holds the parts of a number");
  const int64_t extent = c[0].shape()[axis];
  const int64_t length = c.has("dft_length")                       ? c.integer("dft_length")
                         : c.flag("inverse") && c.flag("onesided") ? 2 * (extent - 1)
                                                                   : extent;
  return move_axis(fourier_transform(move_axis(c[0], axis, rank - 2), length, c.flag("inverse"), c.flag("onesided")),
                   rank - 2, axis);
}

Results spectrogram(C c) {
  const Symbol signal = c[0].rank() == 2 ? reshape_to(c[0], {c[0].shape()[0], c[0].shape()[1], 1}) : c.input(0, 3);
  const Shape& shape = signal.shape();
  const int64_t length = c.has("frame_length") ? c.integer("frame_length", 1)
                         : c.given(2)          ? c[2].shape().elements()
                                               : shape[1];
  require(length <= shape[1], "a frame of {} does not fit in a signal of {}", length, shape[1]);
  const int64_t step = c.integer("frame_step", 1);
  const int64_t count = (shape[1] - length) / step + 1;
  const Symbol index = along_axis(positions({count, 1}) * real(step) + positions({length}), 1, 3);
  const Symbol frames = reshape_to(gather(signal, index, 1), {shape[0], count, length, shape[2]});
  return fourier_transform(c.given(2) ? frames * reshape_to(c[2], {length, 1}) : frames, length, false,
                           c.flag("onesided"));
}

/// a0 - a1 cos(x) + a2 cos(2 x)
Symbol cosine_window(C c, double a0, double a1, double a2) {
  const int64_t size = c.integer("size", 0);
  const Symbol x = as(DType::float64, positions({size})) * (full_turn / real(c.flag("periodic") ? size : size - 1));
  return as(c.dtype("output_datatype"), a0 - cos(x) * a1 + cos(x * 2) * a2);
}

/// A triangle for each band, from the centre of the band before to that of the next.
Results mel_filters(C c) {
  const int64_t bands = c.integer("num_mel_bins", 0);
  const int64_t length = c.integer("dft_length", 0);
  const auto mel = [&](std::string_view name) { return std::log10(1 + c.real(name) / 700); };
  const double step = (mel("upper_edge_hertz") - mel("lower_edge_hertz")) / real(bands + 2);
  const auto centre = [&](double offset) {
    const Symbol hertz = (power(10, (counted(bands, 1) + offset) * step + mel("lower_edge_hertz")) - 1) * 700;
    return floor(hertz * real(length + 1) / real(c.integer("sample_rate", 1)));
  };
  const Symbol bin = counted(length / 2 + 1, 0);
  const auto side = [&](const Symbol& edge) { return maximum((bin - edge) / (centre(1) - edge), 0); };
  const Symbol slopes = select(less(bin, centre(1)), masked(greater(bin, centre(0)), side(centre(0))),
                               masked(less(bin, centre(2)), side(centre(2))));
  return as(c.dtype("output_datatype"), select(equal(bin, centre(1)), scalar(1, DType::float64), slopes));
}

}  // namespace

std::span<const Form> signal_forms() {
  static constexpr auto forms = std::to_array<Form>({
      {"DFT@20 input dft_length:int? axis:int? | inverse:int=0 onesided:int=0 | output", transformed},
      {"STFT signal frame_step:int window? frame_length:int? | onesided:int=1 | output", spectrogram},
      {"HannWindow size:int | output_datatype:dtype=1 periodic:int=1 | output",
       [](C c) -> Results { return cosine_window(c, 0.5, 0.5, 0); }},
      {"HammingWindow@29 size:int | alpha:real=0.54 beta:real=0.46 output_datatype:dtype=1 periodic:int=1 | output",
       [](C c) -> Results { return cosine_window(c, c.real("alpha"), c.real("beta"), 0); }},
      {"BlackmanWindow size:int | output_datatype:dtype=1 periodic:int=1 | output",
       [](C c) -> Results { return cosine_window(c, 0.42, 0.5, 0.08); }},
      {"MelWeightMatrix num_mel_bins:int dft_length:int sample_rate:int lower_edge_hertz:real upper_edge_hertz:real | "
       "output_datatype:dtype=1 | output",
       mel_filters},
  });
  return forms;
}

}  // namespace symgraph::onnx

// What cuDNN's operations compute, as plain loops in float64.

#include <algorithm>
#include <cmath>

#include "tests/stand_in/cudnn_descriptor.hpp"

namespace stand_in {
namespace {

using symgraph::DType;
using Name = Descriptor::Name;
using List = std::vector<int64_t>;
using Values = std::vector<double>;

/// A window that slides over the spatial axes, which follow the batch and the channels.
struct Window {
  /// One element under the window, by the row-major positions in the three planes.
  struct Tap {
    int64_t output = 0;
    int64_t input = 0;
    int64_t kernel = 0;
  };

  List kernel, stride, dilation, before, after;

  /// Those that are not in the padding.
  std::vector<Tap> taps(const List& input, const List& output) const {
    std::vector<Tap> taps(1);
    for (size_t axis = 0; axis < kernel.size(); ++axis) {
      const int64_t from = input.at(axis + 2);
      const int64_t to = output.at(axis + 2);
      const int64_t room = from + before[axis] + after[axis] - (kernel[axis] - 1) * dilation[axis] - 1;
      expect(to == room / stride[axis] + 1, "a window over {} elements does not give {}", from, to);
      std::vector<Tap> inner;
      for (const Tap& tap : taps) {
        for (int64_t i = 0; i < to * kernel[axis]; ++i) {
          const auto [place, offset] = std::div(i, kernel[axis]);
          const int64_t at = place * stride[axis] + offset * dilation[axis] - before[axis];
          if (at >= 0 && at < from)
            inner.push_back({tap.output * to + place, tap.input * from + at, tap.kernel * kernel[axis] + offset});
        }
      }
      taps = std::move(inner);
    }
    return taps;
  }
};

int64_t plane_of(const Array& array) { return array.elements() / (array.extents[0] * array.extents[1]); }

/// For each element of `whole`, its place in `part`, whose extents divide its own: an extent of 1 broadcasts, and
/// neighbouring heads share a group.
List places_in(const List& part, const List& whole) {
  List places{0};
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    const int64_t extent = axis < part.size() ? part[axis] : 1;
    expect(whole[axis] % extent == 0 && (axis == 1 || extent == 1 || extent == whole[axis]),
           "two tensors do not broadcast");
    List inner;
    for (const int64_t place : places) {
      for (int64_t i = 0; i < whole[axis]; ++i) inner.push_back(place * extent + i / (whole[axis] / extent));
    }
    places = std::move(inner);
  }
  return places;
}

double apply_pointwise(int64_t mode, double x, double b, double condition) {
  switch (mode) {
    case CUDNN_POINTWISE_IDENTITY: return x;
    case CUDNN_POINTWISE_ADD: return x + b;
    case CUDNN_POINTWISE_SUB: return x - b;
    case CUDNN_POINTWISE_MUL: return x * b;
    case CUDNN_POINTWISE_DIV: return x / b;
    case CUDNN_POINTWISE_EXP: return std::exp(x);
    case CUDNN_POINTWISE_LOG: return std::log(x);
    case CUDNN_POINTWISE_RELU_FWD: return x < 0 ? 0 : x;
    case CUDNN_POINTWISE_CMP_GE: return x >= b ? 1 : 0;
    case CUDNN_POINTWISE_BINARY_SELECT: return condition != 0 ? x : b;
    default: misuse("a pointwise mode is not modelled");
  }
}

class Interpreter {
 public:
  Interpreter(const std::map<int64_t, void*>& addresses, bool tf32, Access& access)
      : addresses_(&addresses), tf32_(tf32), access_(&access) {}

  void run(const Descriptor& operation) {
    operation_ = &operation;
    switch (operation.type) {
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR:
        return convolve(CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, 2,
                        {CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y});
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR:
        return convolve(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, 0,
                        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY});
      case CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR:
        return convolve(CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, 1,
                        {CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW,
                         CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY});
      case CUDNN_BACKEND_OPERATION_POINTWISE_DESCRIPTOR: return pointwise();
      case CUDNN_BACKEND_OPERATION_RESAMPLE_FWD_DESCRIPTOR: return pool();
      case CUDNN_BACKEND_OPERATION_MATMUL_DESCRIPTOR: return multiply();
      case CUDNN_BACKEND_OPERATION_REDUCTION_DESCRIPTOR: return reduce();
      case CUDNN_BACKEND_OPERATION_RESHAPE_DESCRIPTOR: return reshape();
      default: misuse("one of a cuDNN graph's operations is not modelled");
    }
  }

 private:
  int64_t id_of(Name name) const { return operation_->child(name).number(CUDNN_ATTR_TENSOR_UNIQUE_ID); }

  /// A virtual one has no address.
  Array array(Name name) const {
    static const std::map<int64_t, DType> dtypes{{CUDNN_DATA_HALF, DType::float16},
                                                 {CUDNN_DATA_BFLOAT16, DType::bfloat16},
                                                 {CUDNN_DATA_FLOAT, DType::float32},
                                                 {CUDNN_DATA_INT32, DType::int32},
                                                 {CUDNN_DATA_BOOLEAN, DType::boolean}};
    const Descriptor& tensor = operation_->child(name);
    Array array{dtypes.at(tensor.number(CUDNN_ATTR_TENSOR_DATA_TYPE)), tensor.numbers.at(CUDNN_ATTR_TENSOR_DIMENSIONS),
                tensor.numbers.at(CUDNN_ATTR_TENSOR_STRIDES)};
    if (tensor.number(CUDNN_ATTR_TENSOR_IS_VIRTUAL) != 0) return array;
    array.address = addresses_->at(id_of(name));
    if (tensor.number(CUDNN_ATTR_TENSOR_IS_BY_VALUE) == 0)
      access_->open(array.address, array.bytes(), tensor.number(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT));
    return array;
  }

  Values read(Name name, bool as_tf32 = false) {
    const Array source = array(name);
    return source.address == nullptr ? virtuals_.at(id_of(name)) : reads_.emplace_back(source).load(as_tf32);
  }

  void write(Name name, const Values& values) {
    const Array target = array(name);
    if (target.address == nullptr) {
      virtuals_[id_of(name)] = values;
      return;
    }
    for (const Array& source : reads_) expect(!target.overlaps(source), "a cuDNN graph writes over what it reads");
    target.store(values);
  }

  /// Each of the data, the weight and the output is a sum of products of the other two.
  void convolve(Name settings_name, size_t result, const std::array<Name, 3>& names) {
    const Descriptor& settings = operation_->child(settings_name);
    expect(settings.number(CUDNN_ATTR_CONVOLUTION_CONV_MODE) == CUDNN_CROSS_CORRELATION, "the kernel is flipped");
    const std::array arrays{array(names[0]), array(names[1]), array(names[2])};
    const auto& [x, w, y] = arrays;
    const Window window{
        List(w.extents.begin() + 2, w.extents.end()), settings.numbers.at(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES),
        settings.numbers.at(CUDNN_ATTR_CONVOLUTION_DILATIONS), settings.numbers.at(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS),
        settings.numbers.at(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS)};
    const std::vector<Window::Tap> taps = window.taps(x.extents, y.extents);
    std::array<Values, 3> values;
    for (size_t i = 0; i < 3; ++i)
      values.at(i) = i == result ? Values(arrays.at(i).elements()) : read(names.at(i), tf32_);
    const int64_t filters = w.extents[0];
    const int64_t channels = w.extents[1];
    const int64_t filters_per_group = filters * channels / x.extents[1];
    for (int64_t i = 0; i < x.extents[0] * filters * channels; ++i) {
      const auto [sample, filter] = std::div(i / channels, filters);
      const int64_t channel = filter / filters_per_group * channels + i % channels;
      double* data = &values[0][(sample * x.extents[1] + channel) * plane_of(x)];
      double* weight = &values[1][i % (filters * channels) * plane_of(w)];
      double* output = &values[2][i / channels * plane_of(y)];
      for (const Window::Tap& tap : taps) {
        if (result == 0) data[tap.input] += weight[tap.kernel] * output[tap.output];
        if (result == 1) weight[tap.kernel] += data[tap.input] * output[tap.output];
        if (result == 2) output[tap.output] += data[tap.input] * weight[tap.kernel];
      }
    }
    write(names.at(result), values.at(result));
  }

  void pointwise() {
    const Descriptor& settings = operation_->child(CUDNN_ATTR_OPERATION_POINTWISE_PW_DESCRIPTOR);
    const int64_t mode = settings.number(CUDNN_ATTR_POINTWISE_MODE);
    const Array y = array(CUDNN_ATTR_OPERATION_POINTWISE_YDESC);
    const auto operand = [&](Name name) {
      Values spread(y.elements());
      if (!operation_->children.contains(name)) return spread;
      const Values values = read(name);
      std::ranges::transform(places_in(array(name).extents, y.extents), spread.begin(),
                             [&](int64_t place) { return values[place]; });
      return spread;
    };
    Values x = operand(CUDNN_ATTR_OPERATION_POINTWISE_XDESC);
    if (mode == CUDNN_POINTWISE_GEN_INDEX) {
      List steps(y.extents.size());
      steps.at(settings.number(CUDNN_ATTR_POINTWISE_AXIS)) = 1;
      std::ranges::copy(offsets_of(y.extents, steps), x.begin());
    } else {
      const Values b = operand(CUDNN_ATTR_OPERATION_POINTWISE_BDESC);
      const Values condition = operand(CUDNN_ATTR_OPERATION_POINTWISE_TDESC);
      for (size_t i = 0; i < x.size(); ++i) x[i] = apply_pointwise(mode, x[i], b[i], condition[i]);
    }
    write(CUDNN_ATTR_OPERATION_POINTWISE_YDESC, x);
  }

  void multiply() {
    const Array c = array(CUDNN_ATTR_OPERATION_MATMUL_CDESC);
    const List left = array(CUDNN_ATTR_OPERATION_MATMUL_ADESC).extents;
    const List right = array(CUDNN_ATTR_OPERATION_MATMUL_BDESC).extents;
    const int64_t rows = left.at(2);
    const int64_t depth = left.at(3);
    const int64_t columns = right.at(3);
    expect(right[2] == depth && c.extents == List{left[0], left[1], rows, columns}, "two matrices do not multiply");
    const List partners = places_in({right[0], right[1]}, {left[0], left[1]});
    const Values a = read(CUDNN_ATTR_OPERATION_MATMUL_ADESC);
    const Values b = read(CUDNN_ATTR_OPERATION_MATMUL_BDESC);
    Values product(c.elements());
    for (int64_t i = 0; i < c.elements(); ++i) {
      const auto [row, column] = std::div(i, columns);
      for (int64_t k = 0; k < depth; ++k)
        product[i] += a[row * depth + k] * b[(partners[row / rows] * depth + k) * columns + column];
    }
    write(CUDNN_ATTR_OPERATION_MATMUL_CDESC, product);
  }

  void reduce() {
    const int64_t mode = operation_->child(CUDNN_ATTR_OPERATION_REDUCTION_DESC).number(CUDNN_ATTR_REDUCTION_OPERATOR);
    const bool adds = mode == CUDNN_REDUCE_TENSOR_ADD;
    expect(adds || mode == CUDNN_REDUCE_TENSOR_MAX, "reduction {} is not modelled", mode);
    const Array y = array(CUDNN_ATTR_OPERATION_REDUCTION_YDESC);
    const List places = places_in(y.extents, array(CUDNN_ATTR_OPERATION_REDUCTION_XDESC).extents);
    Values result(y.elements(), adds ? 0 : -INFINITY);
    for (size_t i = 0; const double value : read(CUDNN_ATTR_OPERATION_REDUCTION_XDESC)) {
      double& total = result[places[i++]];
      total = adds ? total + value : std::max(total, value);
    }
    write(CUDNN_ATTR_OPERATION_REDUCTION_YDESC, result);
  }

  /// The same memory, by other extents and strides.
  void reshape() {
    const Array x = array(CUDNN_ATTR_OPERATION_RESHAPE_XDESC);
    const Array y = array(CUDNN_ATTR_OPERATION_RESHAPE_YDESC);
    const List offsets = offsets_of(x.extents, x.strides);
    Values memory(x.elements());
    for (size_t i = 0; const double value : read(CUDNN_ATTR_OPERATION_RESHAPE_XDESC)) memory.at(offsets[i++]) = value;
    Values result;
    for (const int64_t offset : offsets_of(y.extents, y.strides)) result.push_back(memory.at(offset));
    write(CUDNN_ATTR_OPERATION_RESHAPE_YDESC, result);
  }

  void pool() {
    const Descriptor& settings = operation_->child(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_DESC);
    const List& kernel = settings.numbers.at(CUDNN_ATTR_RESAMPLE_WINDOW_DIMS);
    const Window window{kernel, settings.numbers.at(CUDNN_ATTR_RESAMPLE_STRIDES), List(kernel.size(), 1),
                        settings.numbers.at(CUDNN_ATTR_RESAMPLE_PRE_PADDINGS),
                        settings.numbers.at(CUDNN_ATTR_RESAMPLE_POST_PADDINGS)};
    const Array x = array(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC);
    const Array y = array(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC);
    const std::vector<Window::Tap> taps = window.taps(x.extents, y.extents);
    const int64_t mode = settings.number(CUDNN_ATTR_RESAMPLE_MODE);
    const bool keeps_nan = settings.number(CUDNN_ATTR_RESAMPLE_NAN_PROPAGATION) == CUDNN_PROPAGATE_NAN;
    Values counts(plane_of(y));
    for (const Window::Tap& tap : taps) ++counts[tap.output];
    if (mode == CUDNN_RESAMPLE_AVGPOOL_INCLUDE_PADDING)
      std::ranges::fill(counts, static_cast<double>(Array{.extents = kernel}.elements()));
    const Values data = read(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_XDESC);
    Values result(y.elements(), mode == CUDNN_RESAMPLE_MAXPOOL ? -INFINITY : 0);
    for (int64_t plane = 0; plane < x.extents[0] * x.extents[1]; ++plane) {
      const double* input = &data[plane * plane_of(x)];
      double* output = &result[plane * plane_of(y)];
      for (const Window::Tap& tap : taps) {
        const double value = input[tap.input];
        if (mode != CUDNN_RESAMPLE_MAXPOOL) {
          output[tap.output] += value / counts[tap.output];
        } else if (value > output[tap.output] || (keeps_nan && std::isnan(value))) {
          output[tap.output] = value;
        }
      }
    }
    write(CUDNN_ATTR_OPERATION_RESAMPLE_FWD_YDESC, result);
  }

  const std::map<int64_t, void*>* addresses_;
  bool tf32_;
  Access* access_;
  const Descriptor* operation_ = nullptr;
  std::map<int64_t, Values> virtuals_;
  std::vector<Array> reads_;
};

}  // namespace

void run_operations(const Descriptor& graph, const std::map<int64_t, void*>& addresses, bool tf32, Access& access) {
  Interpreter interpreter(addresses, tf32, access);
  for (const auto& operation : graph.children.at(CUDNN_ATTR_OPERATIONGRAPH_OPS)) interpreter.run(*operation);
}

}  // namespace stand_in

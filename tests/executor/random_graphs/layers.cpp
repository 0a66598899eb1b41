// The chains of operators that fusion, epilogues, rematerialisation and chaining work on.

#include <cmath>

#include "tests/executor/random_graphs/builder.hpp"

namespace testing {
namespace {

using In = const sg::Symbol&;

class Layers {
 public:
  Layers(Builder& builder, const sg::Shape& shape)
      : b_(&builder), shape_(shape), c_(shape[1]), h_(shape[2]), w_(shape[3]) {}

  sg::Symbol draw(In x, In y) {
    const int64_t axis = b_->below(4);
    switch (b_->below(20)) {
      case 0: return activate(normalize(convolve(x, 1, c_, c_), 1));
      case 1: return activate(convolve(x, b_->among({3, 5}), c_, c_, c_));
      case 2: return activate(convolve(x, 3, c_, c_) + y);
      case 3: return activate(normalize(convolve(x, b_->among({1, 3}), c_, c_), 1) + y);
      case 4: return convolve(activate(normalize(x, 1)), 1, c_, c_) + y;
      case 5: return activate(dense(x) + y);
      case 6: return attend(x, y);
      case 7: return rotate(activate(x), y, axis);
      case 8: return branch(x, y);
      case 9: return sg::broadcast_mul(x, sg::sigmoid(sg::sum(y, {{axis}, true, b_->one_in(2)}) / 64));
      case 10: return sg::broadcast_sub(x, sg::mean(y, {{axis % 2, 2}, true}));
      case 11: return activate(down_and_up(x) + y);
      case 12: return sg::layer_norm({x, b_->weight({shape_[axis]}), b_->weight({shape_[axis]})}, {axis, 0.1});
      case 13: return normalize(x, axis);
      case 14: return sg::softmax(x, {.axis = axis}) * 4;
      case 15: return sg::dropout(activate(x), {.p = 0.2});
      case 16: return pool(x);
      case 17: return sg::softsign(x * y) + sg::reverse(x, {axis});
      case 18: return activate(sg::broadcast_add(sg::broadcast_mul(x, broadcast_weight()), broadcast_weight())) * y;
      default: return sg::transpose(convolve(sg::transpose(x, {0, 1, 3, 2}), b_->among({1, 3}), c_, c_), {0, 1, 3, 2});
    }
  }

 private:
  sg::Symbol activate(In x) {
    switch (b_->below(8)) {
      case 0: return sg::softsign(x);
      case 1: return sg::tanh(x);
      case 2: return x * 0.5 + 0.1;
      case 3: return sg::clip(x, -0.5, 1);
      case 4: return sg::leaky_relu(x, {.slope = 0.1});
      case 5: return x;
      default: return sg::relu(x);
    }
  }

  /// Of a size that keeps the variance of a sum over `terms`.
  sg::Symbol weight(const sg::Shape& shape, int64_t terms) {
    return b_->weight(shape, std::sqrt(3.0 / static_cast<double>(terms)));
  }

  sg::Symbol broadcast_weight() {
    sg::Shape shape = shape_;
    for (int64_t& extent : shape) extent = b_->one_in(3) ? extent : 1;
    return b_->weight(shape.sub(static_cast<int>(b_->below(4)), 4));
  }

  sg::Symbol convolve(In x, int64_t size, int64_t channels, int64_t filters, int64_t groups = 1, int64_t stride = 1) {
    const int64_t dilate = stride == 1 && b_->one_in(5) ? 2 : 1;
    const int64_t pad = size / 2 * dilate;
    Symbols inputs{x, weight({filters, channels / groups, size, size}, channels / groups * size * size)};
    if (b_->one_in(2)) inputs.push_back(b_->weight({filters}));
    return sg::convolution(
        inputs, {{size, size}, filters, {stride, stride}, {dilate, dilate}, {pad, pad}, groups, inputs.size() == 2});
  }

  sg::Symbol down_and_up(In x) {
    const int64_t size = b_->among({1, 3});
    const int64_t stride = b_->among({2, 3});
    const sg::Symbol small = activate(convolve(x, size, c_, c_, b_->among({1, c_}), stride));
    return sg::deconvolution({small, weight({c_, c_, size, size}, c_ * size)},
                             {.kernel = {size, size},
                              .num_filter = c_,
                              .stride = {stride, stride},
                              .pad = {size / 2, size / 2},
                              .adj = {(h_ - 1) % stride, (w_ - 1) % stride}});
  }

  sg::Symbol normalize(In x, int64_t axis) {
    const sg::Shape channels{shape_[axis]};
    return sg::batch_norm({b_->rounded(x), b_->weight(channels), b_->weight(channels),
                           b_->discrete(b_->uniform(channels, -1, 1)), b_->discrete(b_->uniform(channels, 0.5, 1))},
                          {.eps = 0.1, .fix_gamma = b_->one_in(5), .use_global_stats = b_->one_in(5), .axis = axis});
  }

  /// One weight, used twice.
  sg::Symbol dense(In x) {
    const sg::Symbol tied = weight({w_, w_}, w_);
    const sg::Symbol hidden = sg::fully_connected({x, tied, b_->weight({w_})}, {.num_hidden = w_, .flatten = false});
    return b_->one_in(2) ? hidden : sg::dot(activate(hidden), tied);
  }

  sg::Symbol attend(In x, In y) {
    const sg::Reshape rows{{0, c_, h_ * w_}};
    const sg::Symbol values = sg::reshape(y, rows);
    const sg::Symbol scores = sg::batch_dot(sg::reshape(x, rows), values, {.transpose_b = true});
    const sg::Symbol weights = sg::softmax(scores / static_cast<double>(h_ * w_));
    return sg::reshape(sg::batch_dot(weights, values, {.transpose_a = b_->one_in(2)}), {{0, c_, h_, w_}});
  }

  /// The end of one value before the start of another. Either part may be empty.
  sg::Symbol rotate(In x, In y, int64_t axis) {
    const auto cut = [&](In whole, int64_t place) { return sg::split_at(whole, {place}, axis); };
    const int64_t place = b_->below(shape_[axis] + 1);
    return sg::concat({cut(x, place)[1], cut(y, place)[0]}, axis);
  }

  sg::Symbol branch(In x, In y) {
    if (c_ == 1) return x - y;
    const int64_t some = 1 + b_->below(c_ - 1);
    const sg::Symbol narrow = sg::slice_axis(x, {1, some, c_});
    return sg::concat({activate(convolve(narrow, 1, c_ - some, some)), activate(convolve(y, 3, c_, c_ - some))});
  }

  sg::Symbol pool(In x) {
    const sg::PoolType type = b_->one_in(2) ? sg::PoolType::avg : sg::PoolType::max;
    return sg::pooling(x, {.kernel = {3, 3}, .pool_type = type, .stride = {1, 1}, .pad = {1, 1}});
  }

  Builder* b_;
  sg::Shape shape_;
  int64_t c_, h_, w_;
};

}  // namespace

void add_layer(Builder& builder, const sg::Shape& shape) {
  const sg::Symbol x = builder.fit(builder.newest(), shape);
  const sg::Symbol y = builder.fit(builder.any(), shape);
  builder.keep({Layers(builder, shape).draw(x, y), shape});
}

}  // namespace testing

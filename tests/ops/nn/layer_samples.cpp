#include <algorithm>
#include <numbers>

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using In = const Symbols&;
using A = const Arrays&;

/// The mean and the biased variance of the elements for which `belongs` is true.
std::pair<double, double> moments(const Array& x, const std::function<bool(const Index&)>& belongs) {
  std::vector<double> members;
  for_each_index(x.shape, [&](const Index& i) {
    if (belongs(i)) members.push_back(x.at(i));
  });
  const auto count = static_cast<double>(members.size());
  double mean = 0;
  double variance = 0;
  for (const double member : members) mean += member / count;
  for (const double member : members) variance += (member - mean) * (member - mean) / count;
  return {mean, variance};
}

Array batch_normalized(A x, const sg::BatchNorm& attributes, size_t axis, bool uses_batch) {
  return generate(x[0].shape, [&](const Index& i) {
    const int64_t c = i[axis];
    const auto [mean, variance] = uses_batch ? moments(x[0], [&](const Index& j) { return j[axis] == c; })
                                             : std::pair(x[3].values[c], x[4].values[c]);
    return (x[0].at(i) - mean) / std::sqrt(variance + attributes.eps) * (attributes.fix_gamma ? 1 : x[1].values[c]) +
           x[2].values[c];
  });
}

SAMPLE_FAMILY("normalization", [](Samples& s) {
  const auto inputs = [](const sg::Shape& shape, int64_t channels) {
    return std::vector{random(shape, -1, 2), random({channels}), random({channels}), random({channels}),
                       random({channels}, 0.5, 2)};
  };
  const auto add = [&](const sg::Shape& shape, sg::BatchNorm attributes, size_t axis, const char* in_mxnet = "") {
    const Build build = [=](In x) { return sg::batch_norm(x, attributes); };
    s.check(build, inputs(shape, shape[axis]), [=](A x) { return batch_normalized(x, attributes, axis, false); })
        .wide({1, 2, 3, 4})
        .unlike_mxnet(in_mxnet);
    s.check(build, inputs(shape, shape[axis]),
            [=](A x) { return batch_normalized(x, attributes, axis, !attributes.use_global_stats); })
        .wide({1, 2, 3, 4})
        .training()
        .unlike_mxnet(in_mxnet);
  };
  add({3, 4, 2, 3}, {}, 1);
  add({17, 3}, {.eps = 0.1, .fix_gamma = true}, 1);
  add({2, 3, 5}, {.axis = -1}, 2);
  add({2, 3, 2}, {.use_global_stats = true}, 1);
  add({1, 3}, {.eps = 0.1}, 1, "the gradient of a batch of one is 0, so our rounding error is all there is");
  add({0, 3, 2}, {}, 1, "its gradient of gamma for an empty batch is NaN");
  s.check(op("BatchNorm"), inputs({4, 3}, 3), [](A x) {
     return batch_normalized(x, {.eps = 1e-3, .fix_gamma = true}, 1, false);
   }).wide({1, 2, 3, 4});
  s.exact([](In x) { return sg::batch_norm(x, {.eps = 0, .output_mean_var = true}); },
          {tensor({2, 1}, {1, 5}), tensor({1}, {2}), tensor({1}, {1}), tensor({1}, {0}), tensor({1}, {1})},
          {{{2, 1}, {-1, 3}}, {{1}, {3}}, {{1}, {0.5}}})
      .wide({1, 2, 3, 4})
      .training()
      .unlike_mxnet("it gives the statistics no gradient");
  s.rejects(op("BatchNorm", {{"axis", "2"}}), inputs({4, 3}, 3), "axis 2 is out of range for rank 2");

  for (const size_t axis : {1, 2}) {
    const sg::Shape shape{2, 5, 19};
    const Reference expected = [=](A x) {
      return generate(shape, [&](const Index& i) {
        const auto [mean, variance] =
            moments(x[0], [&](const Index& j) { return j[0] == i[0] && j[3 - axis] == i[3 - axis]; });
        return (x[0].at(i) - mean) / std::sqrt(variance + 1e-5) * x[1].values[i[axis]] + x[2].values[i[axis]];
      });
    };
    s.check([=](In x) { return sg::layer_norm(x, {.axis = axis == 2 ? -1 : 1}); },
            {random(shape), random({shape[axis]}), random({shape[axis]})}, expected);
  }
  s.exact([](In x) { return sg::layer_norm(x, {.eps = 0, .output_mean_var = true}); },
          {tensor({1, 2}, {1, 5}), tensor({2}, {2, 2}), tensor({2}, {0, 1})},
          {{{1, 2}, {-2, 3}}, {{1, 1}, {3}}, {{1, 1}, {2}}})
      .unlike_mxnet("it gives the statistics no gradient");
});

Array group_normalized(A x, int64_t groups, double eps) {
  const int64_t each = x[0].shape[1] / groups;
  return generate(x[0].shape, [&](const Index& i) {
    const auto [mean, variance] =
        moments(x[0], [&](const Index& j) { return j[0] == i[0] && j[1] / each == i[1] / each; });
    const int64_t c = x[1].shape[0] == groups ? i[1] / each : i[1];
    return (x[0].at(i) - mean) / std::sqrt(variance + eps) * x[1].values[c] + x[2].values[c];
  });
}

/// Each element times a function of the sum of the squares of the elements that are `near` it.
Reference scaled_by_squares(const std::function<bool(const Index&, const Index&)>& near,
                            const std::function<double(double)>& factor) {
  return [=](A x) {
    return generate(x[0].shape, [&](const Index& i) {
      double total = 0;
      for_each_index(x[0].shape,
                     [&](const Index& j) { total += j[0] == i[0] && near(i, j) ? std::pow(x[0].at(j), 2) : 0; });
      return x[0].at(i) * factor(total);
    });
  };
}

SAMPLE_FAMILY("other normalizations", [](Samples& s) {
  s.check(op("InstanceNorm"), {random({2, 3, 2, 4}), random({3}), random({3})},
          [](A x) { return group_normalized(x, 3, 1e-3); });
  s.check([](In x) { return sg::instance_norm(x); }, {random({0, 2, 5}), random({2}), random({2})},
          [](A x) { return group_normalized(x, 2, 1e-5); });
  const Build two_groups = [](In x) { return sg::group_norm(x, {.num_groups = 2}); };
  for (const int64_t length : {2, 6}) {
    s.check(two_groups, {random({2, 6, 3}), random({length}), random({length})},
            [](A x) { return group_normalized(x, 2, 1e-5); });
  }
  s.exact([](In x) { return sg::group_norm(x, {.eps = 0, .output_mean_var = true}); },
          {tensor({1, 2}, {1, 5}), tensor({1}, {2}), tensor({1}, {1})},
          {{{1, 2}, {-1, 3}}, {{1, 1}, {3}}, {{1, 1}, {2}}});
  s.rejects(two_groups, {random({1, 5})}, "5 is not divisible by 2");
  s.rejects(two_groups, {random({1, 6}), random({3}), random({3})}, "cannot be both");

  s.exact(op("_contrib_SyncBatchNorm", {{"key", "bn"}, {"ndev", "4"}, {"eps", "0"}, {"output_mean_var", "1"}}, 3),
          {tensor({2, 1}, {1, 5}), tensor({1}, {2}), tensor({1}, {1}), tensor({1}, {0}), tensor({1}, {1})},
          {{{2, 1}, {0, 2}}, {{1}, {3}}, {{1}, {4}}})
      .wide({1, 2, 3, 4})
      .training()
      .unlike_mxnet("in inference it leaves the statistics unwritten");

  using I = const Index&;
  const auto l2 = [&](sg::L2Mode mode, bool (*near)(I, I)) {
    s.check([=](In x) { return sg::l2_normalization(x[0], {mode, 0.01}); }, {random({2, 3, 4})},
            scaled_by_squares(near, [](double total) { return 1 / std::sqrt(total + 0.01); }));
  };
  l2(sg::L2Mode::instance, [](I, I) { return true; });
  l2(sg::L2Mode::channel, [](I i, I j) { return i[2] == j[2]; });
  l2(sg::L2Mode::spatial, [](I i, I j) { return i[1] == j[1]; });

  for (const sg::LRN a : {sg::LRN{3, 0.5}, sg::LRN{9, 2, 0.4, 1}}) {
    s.check([=](In x) { return sg::lrn(x[0], a); }, {random({2, 4, 1, 3})},
            scaled_by_squares([=](I i, I j) { return i[3] == j[3] && std::abs(i[1] - j[1]) <= a.nsize / 2; },
                              [=](double total) {
                                return std::pow(a.knorm + a.alpha * total / static_cast<double>(a.nsize), -a.beta);
                              }));
  }
  s.rejects(op("LRN", {{"nsize", "2"}}), {random({1, 2, 1, 1})}, "nsize must be odd");
});

SAMPLE_FAMILY("activations", [](Samples& s) {
  const auto add = [&](const Build& build, double (*reference)(double)) -> Sample& {
    return s.check(build, {random({3, 6}, -3, 3)}, [=](A x) { return map(x[0], reference); });
  };
  const auto activation = [](sg::ActivationType type) { return [=](In x) { return sg::activation(x[0], type); }; };
  add(activation(sg::ActivationType::relu), [](double x) { return std::max(x, 0.0); });
  add(activation(sg::ActivationType::sigmoid), [](double x) { return 1 / (1 + std::exp(-x)); });
  add(activation(sg::ActivationType::tanh), std::tanh);
  add(activation(sg::ActivationType::softrelu), [](double x) { return std::log(1 + std::exp(x)); });
  add(activation(sg::ActivationType::softsign), [](double x) { return x / (1 + std::abs(x)); });
  s.exact(activation(sg::ActivationType::softrelu), {tensor({2}, {-800, 800})}, {{{2}, {0, 800}}});
  s.rejects(op("Activation", {{"act_type", "swish"}}), {random({2})}, "is not one of relu, sigmoid");

  const auto leaky = [](sg::LeakyReLU attributes) { return [=](In x) { return sg::leaky_relu(x, attributes); }; };
  add(leaky({}), [](double x) { return x > 0 ? x : 0.25 * x; });
  add(leaky({sg::LeakyType::elu, 0.5}), [](double x) { return x > 0 ? x : 0.5 * (std::exp(x) - 1); });
  add(leaky({sg::LeakyType::selu}), [](double x) {
    return 1.0507009873554805 * (x > 0 ? x : 1.6732632423543772 * (std::exp(x) - 1));
  }).unlike_mxnet("its gradient below 0 is scale * (y + alpha), not y + scale * alpha");
  add(leaky({sg::LeakyType::rrelu}), [](double x) { return x > 0 ? x : x * (0.125 + 0.334) / 2; }).values_only();
  add([](In x) { return sg::gelu(x[0]); }, [](double x) { return x * std::erfc(-x / std::numbers::sqrt2) / 2; });
  add([](In x) { return sg::gelu_tanh(x[0]); },
      [](double x) { return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))); });
  add([](In x) { return sg::silu(x[0]); }, [](double x) { return x / (1 + std::exp(-x)); });
  s.check([](In x) { return sg::rms_norm(x, {.axis = 0, .eps = 0.1}); }, {random({2, 3}), random({2})},
          [](A x) {
            return generate(x[0].shape, [&](const Index& at) {
              return x[0].at(at) * x[1].values[at[0]] /
                     std::sqrt((std::pow(x[0].at({0, at[1]}), 2) + std::pow(x[0].at({1, at[1]}), 2)) / 2 + 0.1);
            });
          });
  s.check(leaky({sg::LeakyType::prelu}), {random({2, 3, 4}), random({3})}, [](A x) {
    return map(x[0], {{3, 1}, x[1].values}, [](double v, double slope) { return v > 0 ? v : slope * v; });
  });
  s.exact([=](In x) { return leaky({sg::LeakyType::prelu})({x[0], sg::reshape(x[1], {.shape = {1}})}); },
          {tensor({1, 2}, {-4, 4}), tensor({}, {0.5})}, {{{1, 2}, {-2, 4}}});
  s.exact(op("LeakyReLU", {{"act_type", "prelu"}}), {tensor({2, 1, 2}, {-1, 2, -3, -4}), tensor({2, 1}, {2, 3})},
          {{{2, 1, 2}, {-2, 2, -9, -12}}})
      .one_way();
  s.rejects(leaky({sg::LeakyType::prelu}), {random({2, 3, 4}), random({4})}, "cannot be both");

  // In inference; the masks have a test of their own.
  add([](In x) { return sg::dropout(x[0], {.p = 0.5, .axes = {0}}); }, [](double x) { return x; });
  add([](In x) { return sg::dropout(x[0], {.p = 1}); }, [](double) { return 0.0; }).training();
});

Array softmax_along(const Array& x, size_t axis, double temperature = 1) {
  return generate(x.shape, [&](const Index& i) {
    double total = 0;
    for (Index j = i, other(1); other[0] < x.shape[axis]; ++other[0]) {
      j[axis] = other[0];
      total += std::exp((x.at(j) - x.at(i)) / temperature);
    }
    return 1 / total;
  });
}

SAMPLE_FAMILY("softmax", [](Samples& s) {
  s.check([](In x) { return sg::softmax(x[0]); }, {random({3, 19}, -3, 3)}, [](A x) { return softmax_along(x[0], 1); });
  s.check([](In x) { return sg::softmax(x[0], {.axis = 1, .temperature = 2}); }, {random({2, 3, 4})},
          [](A x) { return softmax_along(x[0], 1, 2); });
  s.check([](In x) { return sg::log_softmax(x[0], {.axis = 0}); }, {random({5, 2})},
          [](A x) { return map(softmax_along(x[0], 0), [](double p) { return std::log(p); }); });
  s.exact(op("softmax"), {tensor({2, 2}, {-INFINITY, -INFINITY, 3, 3})}, {{{2, 2}, {0, 0, 0.5, 0.5}}})
      .values_only()
      .unlike_mxnet("it gives NaN for a row of -inf");
  s.exact([](In x) { return sg::softmax(x[0]); }, {tensor({3}, {1024, 1024, -INFINITY})}, {{{3}, {0.5, 0.5, 0}}})
      .values_only();
  s.check([](In x) { return sg::softmin(x[0], {.temperature = 2}); }, {random({2, 3})},
          [](A x) { return softmax_along(x[0], 1, -2); });
  s.check(op("SoftmaxActivation"), {random({2, 3, 4})}, [](A x) {
     return softmax_along(x[0], 2);
   }).unlike_mxnet("above rank 2 its gradient is not the derivative of its output");
  s.check(op("SoftmaxActivation", {{"mode", "channel"}}), {random({2, 3, 4})},
          [](A x) { return softmax_along(x[0], 1); });
  s.exact([](In x) { return sg::softmax_with_length(x[0], x[1], {.axis = 0}); },
          {tensor({2, 3}, {5, 1, 2, 7, 9, 2}), tensor({3}, {0, 1, 8}, sg::DType::int32)},
          {{{2, 3}, {0, 1, 0.5, 0, 0, 0.5}}})
      .unlike_mxnet("it follows a length beyond the axis out of the array");
  s.exact([](In x) { return sg::softmax_with_length(x[0], x[1], {.axis = 0}); },
          {tensor({2, 3}, {5, 1, 2, 7, 9, 2}), tensor({3}, {0, 1, 2}, sg::DType::int32)},
          {{{2, 3}, {0, 1, 0.5, 0, 0, 0.5}}});
  s.exact(op("softmax", {{"use_length", "True"}}), {tensor({3}, {1, 1, 4}), tensor({1}, {2}, sg::DType::int64)},
          {{{3}, {0.5, 0.5, 0}}});
  s.rejects(op("softmax", {{"axis", "-3"}}), {random({2, 2})}, "axis -3 is out of range for rank 2");
});

SAMPLE_FAMILY("losses", [](Samples& s) {
  const sg::Tensor labels = tensor({4}, {2, 0, 1, 2}, sg::DType::int32);
  const auto log_loss = [](A x) {
    const Array p = softmax_along(x[0], 1);
    double total = 0;
    for (int64_t row = 0; row < 4; ++row) total -= std::log(p.at({row, static_cast<int64_t>(x[1].values[row])}));
    return total;
  };
  const Build mean_loss = [](In x) { return sg::cross_entropy(x[0], x[1]); };
  const Build summed_loss = [](In x) { return sg::softmax_cross_entropy(x[0], x[1]); };
  s.check(mean_loss, {random({4, 3}), labels}, [=](A x) { return Array{{1}, {log_loss(x) / 4}}; }).one_way();
  s.check(summed_loss, {random({4, 3}), labels}, [=](A x) { return Array{{1}, {log_loss(x)}}; }).one_way();
  s.exact(summed_loss, {tensor({1, 2}, {0, 64}), tensor({1}, {0})}, {{{1}, {-std::log(1e-8)}}})
      .one_way()
      .gradients([](A) { return Arrays{{{1, 2}, {-1, 1}}, {{1}, {0}}}; });
  s.rejects(mean_loss, {random({1, 3}), tensor({1}, {3})}, "a label is out of range: it must be from 0 to 2");

  // (p - target) * scale, and nothing for samples with the ignored label.
  const auto add = [&](sg::SoftmaxOutput attributes, const sg::Shape& shape, const sg::Tensor& label, size_t axis,
                       double scale) {
    const Reference gradient = [=](A x) {
      const Array p = softmax_along(x[0], axis);
      return generate(shape, [&](const Index& i) {
        Index sample = i;
        sample.erase(sample.begin() + static_cast<int>(axis));
        const double wanted = x[1].at(sample);
        if (attributes.use_ignore && wanted == attributes.ignore_label) return 0.0;
        const double alpha = attributes.smooth_alpha;
        return (p.at(i) - (wanted == static_cast<double>(i[axis]) ? 1 - alpha : alpha / 2)) * scale;
      });
    };
    s.check([=](In x) { return sg::softmax_output(x, attributes); }, {random(shape), label},
            [=](A x) { return softmax_along(x[0], axis); })
        .gradients(gradient);
  };
  using enum sg::LossNormalization;
  const sg::Tensor grid = tensor({2, 2}, {2, 0, 1, 2});
  add({}, {4, 3}, labels, 1, 1);
  add({.grad_scale = 2, .normalization = batch, .smooth_alpha = 0.1}, {4, 3}, labels, 1, 0.5);
  add({.ignore_label = 2, .use_ignore = true, .normalization = valid}, {4, 3}, labels, 1, 0.5);
  add({.multi_output = true}, {2, 3, 2}, grid, 1, 0.5);
  add({.multi_output = true, .normalization = batch}, {2, 3, 2}, grid, 1, 0.25);
  add({.preserve_shape = true}, {2, 2, 3}, grid, 2, 1);
  for (const sg::Shape& shape : {sg::Shape{1, 2}, {1, 1, 2}, {1, 1, 1, 2}}) {
    s.exact(op("SoftmaxOutput", {{"multi_output", "True"}}),
            {tensor({1, 2, 1, 2}, {1, 1, 1, 1}), tensor(shape, {0, 1})}, {{{1, 2, 1, 2}, {0.5, 0.5, 0.5, 0.5}}})
        .one_way()
        .gradients([](A) { return Array{{1, 2, 1, 2}, {-0.25, 0.25, 0.25, -0.25}}; });
  }
  s.exact(op("SoftmaxOutput"), {tensor({1, 2, 2}, {1, 1, 1, 1}), tensor({1}, {3})},
          {{{1, 2, 2}, {0.25, 0.25, 0.25, 0.25}}})
      .gradients([](A) { return Array{{1, 2, 2}, {0.25, 0.25, 0.25, -0.75}}; });
});

SAMPLE_FAMILY("output layers", [](Samples& s) {
  const auto add = [&](const Build& build, const sg::Tensor& data, const sg::Tensor& other,
                       const std::vector<double>& gradient) {
    s.exact(build, {data, other}, {Array::of(data)}).gradients([=](A) { return Array{data.shape(), gradient}; });
  };
  const sg::Tensor data = tensor({2, 2}, {1, 2, -3, 0.5});
  const Build linear = [](In x) { return sg::linear_regression_output(x, {.grad_scale = 3}); };
  add(linear, data, tensor({2, 2}, {0, 2, 1, 1}), {1.5, 0, -6, -0.75});
  add(linear, tensor({2, 1}, {1, 2}), tensor({2}, {0, 4}, sg::DType::int32), {3, -6});
  s.rejects(linear, {data, random({2, 3})}, "cannot be both");
  add([](In x) { return sg::mae_regression_output(x); }, data, tensor({2, 2}, {0, 2, 1, 0}), {0.5, -0.5, -0.5, 0.5});
  const auto sigmoids = [](A x) { return map(x[0], [](double v) { return 1 / (1 + std::exp(-v)); }); };
  s.check([](In x) { return sg::logistic_regression_output(x); }, {random({2, 3, 2}), random({2, 3, 2}, 0, 1)},
          sigmoids)
      .gradients([=](A x) { return map(sigmoids(x), x[1], [](double p, double label) { return (p - label) / 6; }); });

  add([](In x) { return sg::svm_output(x, {1.5, 0.5}); }, data, tensor({2}, {0, 1}), {-0.5, 3.5, 0, -1});
  add([](In x) { return sg::svm_output(x, {.use_linear = true}); }, data, tensor({2}, {0, 1}), {0, 1, 0, -1});

  // The averages become 1/2 and 1/4, where the divergence has the slopes 1 and 0.
  s.exact(op("IdentityAttachKLSparseReg", {{"sparseness_target", "0.25"}, {"penalty", "2"}, {"momentum", "0.5"}}),
          {tensor({2, 2}, {1, 0.5, 0.5, 0.5}), tensor({2}, {0.25, 0})}, {{{2, 2}, {1, 0.5, 0.5, 0.5}}})
      .gradients([](A) { return Array{{2, 2}, {3, 1, 3, 1}}; });
});

}  // namespace
}  // namespace testing

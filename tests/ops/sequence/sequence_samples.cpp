#include <algorithm>

#include "tests/ops/samples.hpp"

namespace testing {
namespace {

using In = const Symbols&;
using A = const Arrays&;

sg::Tensor lengths(const std::vector<double>& values) {
  return tensor({std::ssize(values)}, values, sg::DType::float32);
}

SAMPLE_FAMILY("padded sequences", [](Samples& s) {
  const sg::Tensor steps = tensor({3, 2}, {1, 2, 3, 4, 5, 6});
  const sg::Tensor rows = tensor({2, 2, 2}, {1, 2, 3, 4, 5, 6, 7, 8});
  const auto mask = [](sg::SequenceMask how) { return [=](In x) { return sg::sequence_mask(x[0], x[1], how); }; };
  s.exact(mask({.value = -1}), {steps, lengths({1.5, 9})}, {{{3, 2}, {1, 2, -1, 4, -1, 6}}});
  s.exact(mask({.axis = 1}), {rows, lengths({0, 1})}, {{{2, 2, 2}, {0, 0, 0, 0, 5, 6, 0, 0}}});
  s.exact(op("SequenceMask"), {steps}, {{{3, 2}, {1, 2, 3, 4, 5, 6}}});

  const auto last = [](int axis) { return [=](In x) { return sg::sequence_last(x[0], x[1], axis); }; };
  s.exact(last(0), {steps, lengths({3, 1})}, {{{2}, {5, 2}}}).one_way();
  s.exact(last(1), {rows, lengths({2, 1})}, {{{2, 2}, {3, 4, 5, 6}}}).one_way();
  s.exact(op("SequenceLast", {{"axis", "1"}}), {steps}, {{{3}, {2, 4, 6}}}).one_way();
  s.rejects(last(0), {steps, lengths({0, 1})}, "length less one is out of range");
  s.rejects(op("SequenceLast"), {random({0, 2})}, "no last step");

  const auto reverse = [](int axis) { return [=](In x) { return sg::sequence_reverse(x[0], x[1], axis); }; };
  s.exact(reverse(0), {steps, lengths({2, 3})}, {{{3, 2}, {3, 6, 1, 4, 5, 2}}});
  s.exact(reverse(1), {rows, lengths({0, 2})}, {{{2, 2, 2}, {1, 2, 3, 4, 7, 8, 5, 6}}});
  s.exact(op("SequenceReverse"), {steps}, {{{3, 2}, {5, 6, 3, 4, 1, 2}}});
  s.rejects(reverse(0), {steps, lengths({4, 1})}, "a sequence's length is out of range");
});

constexpr int64_t heads = 2;
constexpr int64_t head_width = 3;

/// An element of one of the `parts` that each head has, where `matrix` counts heads within sequences.
double projected(const Array& x, int64_t step, int64_t matrix, int64_t part, int64_t element) {
  const int64_t parts = x.shape[2] / heads / head_width;
  return x.at({step, matrix / heads, (matrix % heads * parts + part) * head_width + element});
}

Array scores(A x) {
  return generate({x[0].shape[1] * heads, x[0].shape[0], x.back().shape[0]}, [&](const Index& i) {
    double total = 0;
    for (int64_t k = 0; k < head_width; ++k)
      total += projected(x[0], i[1], i[0], 0, k) * projected(x.back(), i[2], i[0], x.size() == 1 ? 1 : 0, k);
    return total / std::sqrt(head_width);
  });
}

Array weighted_values(A x) {
  const int64_t last_part = x[0].shape[2] / heads / head_width - 1;
  return generate({x[1].shape[1], x[0].shape[1], heads * head_width}, [&](const Index& i) {
    const int64_t matrix = i[1] * heads + i[2] / head_width;
    double total = 0;
    for (int64_t key = 0; key < x[0].shape[0]; ++key)
      total += x[1].at({matrix, i[0], key}) * projected(x[0], key, matrix, last_part, i[2] % head_width);
    return total;
  });
}

SAMPLE_FAMILY("attention", [](Samples& s) {
  const Build self_scores = [](In x) { return sg::self_attention_scores(x[0], heads); };
  const auto product = [](auto function) { return [=](In x) { return function(x[0], x[1], heads, {}); }; };
  s.check(self_scores, {random({4, 3, 18})}, scores).one_way();
  s.check(product(sg::cross_attention_scores), {random({4, 3, 6}), random({5, 3, 12})}, scores);
  s.check(product(sg::self_attention_values), {random({4, 3, 18}), random({6, 4, 4})}, weighted_values);
  s.check(product(sg::cross_attention_values), {random({5, 3, 12}), random({6, 4, 5})}, weighted_values);
  s.rejects(self_scores, {random({4, 3, 9})}, "not divisible");

  s.exact(op("_contrib_div_sqrt_dim"), {tensor({1, 4}, {2, 4, 6, 8})}, {{{1, 4}, {1, 2, 3, 4}}});
  s.exact(op("_contrib_arange_like", {{"start", "1"}, {"step", "0.5"}, {"repeat", "2"}}), {random({2, 3})},
          {{{2, 3}, {1, 1, 1.5, 1.5, 2, 2}}});
  s.exact(op("_contrib_arange_like", {{"axis", "-1"}}), {random({2, 3})}, {{{3}, {0, 1, 2}}}).one_way();
});

/// The loss and its gradient, from trying every sequence of classes.
struct EveryPath {
  EveryPath(A x, sg::CtcLoss how) : loss{{x[0].shape[1]}, {}}, gradient(map(x[0], [](double) { return 0; })) {
    const int64_t batch = x[0].shape[1];
    const int64_t classes = x[0].shape[2];
    const int64_t blank = how.blank_label == sg::BlankLabel::first ? 0 : classes - 1;
    for (int64_t n = 0; n < batch; ++n) {
      const int64_t steps = how.use_data_lengths ? std::llround(x[2].at({n})) : x[0].shape[0];
      const Array chance = generate({steps, classes}, [&](const Index& i) {
        double total = 0;
        for (int64_t c = 0; c < classes; ++c) total += std::exp(x[0].at({i[0], n, c}));
        return std::exp(x[0].at({i[0], n, i[1]})) / total;
      });
      const Index label = label_of(x, n, how);
      double total = 0;
      std::vector<double> through(steps * classes);
      for_each_index(sg::Shape(steps, classes), [&](const Index& path) {
        Index collapsed;
        std::ranges::unique_copy(path, std::back_inserter(collapsed));
        std::erase(collapsed, blank);
        double product = collapsed == label ? 1 : 0;
        for (int64_t t = 0; t < steps; ++t) product *= chance.at({t, path[t]});
        for (int64_t t = 0; t < steps; ++t) through[t * classes + path[t]] += product;
        total += product;
      });
      loss.values.push_back(total > 0 ? -std::log(total) : 0);
      for (int64_t i = 0; i < steps * classes && total > 0; ++i)
        gradient.values[(i / classes * batch + n) * classes + i % classes] = chance.values[i] - through[i] / total;
    }
  }

  static Index label_of(A x, int64_t n, sg::CtcLoss how) {
    const double padding = how.blank_label == sg::BlankLabel::first ? 0 : -1;
    Index label;
    for (int64_t i = 0; i < x[1].shape[1]; ++i) {
      if (how.use_label_lengths ? i == std::llround(x.back().at({n})) : x[1].at({n, i}) == padding) break;
      label.push_back(std::llround(x[1].at({n, i})));
    }
    return label;
  }

  Array loss;
  Array gradient;
};

SAMPLE_FAMILY("ctc", [](Samples& s) {
  const auto check = [&](sg::CtcLoss how, std::vector<sg::Tensor> inputs) -> Sample& {
    return s
        .check([=](In x) { return sg::ctc_loss(x, how); }, std::move(inputs),
               [=](A x) { return EveryPath(x, how).loss; })
        .one_way()
        .gradients([=](A x) { return EveryPath(x, how).gradient; });
  };
  const auto labels = [](const sg::Shape& shape, const std::vector<double>& values) {
    return tensor(shape, values, sg::DType::int32);
  };
  // Among these are a repeat, an empty label, and one that ends at its first padding.
  check({}, {random({4, 4, 3}, -2, 2), labels({4, 3}, {1, 2, 1, 2, 2, 0, 0, 0, 0, 1, 0, 2})});
  check({}, {random({4, 2, 3}), labels({2, 3}, {1, 2, 0, 1, 1, 1})})
      .unlike_mxnet("it leaves unwritten the gradient of a label that cannot fit");
  check({.use_data_lengths = true, .blank_label = sg::BlankLabel::last},
        {random({5, 2, 3}), labels({2, 2}, {0, 1, 0, -1}), lengths({5, 1})});
  check({.use_data_lengths = true, .blank_label = sg::BlankLabel::last},
        {random({5, 2, 3}), labels({2, 2}, {0, 1, -1, -1}), lengths({5, 0})})
      .unlike_mxnet("it reads outside a sequence of no steps");
  check({.use_data_lengths = true, .use_label_lengths = true},
        {random({4, 2, 4}), labels({2, 3}, {3, 1, 99, 2, 2, 1}), lengths({3, 4}), lengths({2, 3})});
  check({.use_label_lengths = true}, {random({3, 1, 2}), labels({1, 4}, {1, 1, 1, 1}), lengths({1})});
  check({}, {random({2, 2, 3}), labels({2, 0}, {})})
      .unlike_mxnet("it leaves the loss unwritten when the labels have no elements");

  s.rejects(op("ctc_loss"), {random({4, 1, 3}), labels({1, 1}, {3})}, "a label is out of range");
  s.rejects(op("_contrib_CTCLoss", {{"use_data_lengths", "True"}}),
            {random({4, 1, 3}), labels({1, 1}, {1}), lengths({5})}, "a sequence's length is out of range");
  s.rejects(op("_contrib_ctc_loss", {{"use_label_lengths", "True"}}),
            {random({4, 1, 3}), labels({1, 1}, {1}), lengths({2})}, "a label's length is out of range");
});

}  // namespace
}  // namespace testing

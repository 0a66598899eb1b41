#include "tests/ops/samples.hpp"
#include "tests/support/check.hpp"

namespace testing {
namespace {

using sg::DType;
using In = const Symbols&;
using A = const Arrays&;

sg::Tensor integers(const std::vector<double>& values) { return tensor({std::ssize(values)}, values, DType::int32); }

SAMPLE_FAMILY("sources", [](Samples& s) {
  s.exact([](In) { return sg::ones({sg::Shape{1, 2}, DType::boolean}); }, {}, {{{1, 2}, {1, 1}}});
  s.exact([](In) { return sg::full(-2.5, {sg::Shape()}); }, {}, {{{}, {-2.5}}});
  s.exact([](In x) { return x[0] + sg::zeros({sg::Shape{sg::unknown_extent}, DType::int32}); }, {integers({3, 4})},
          {{{2}, {3, 4}}});
  s.exact(op("_ones", {{"shape", "(0, 3)"}}), {}, {{{0, 3}}});
  s.exact(op("_ones", {{"shape", "()"}}), {}, {{{}, {1}}});
  s.rejects(op("_ones"), {}, "the attribute shape is missing");

  s.exact([](In) { return sg::arange({.start = 3, .dtype = DType::int64}); }, {}, {{{3}, {0, 1, 2}}});
  s.exact([](In x) { return sg::arange({.start = 2, .stop = x[0], .step = -0.75, .repeat = 2}); }, {integers({1})},
          {{{4}, {2, 2, 1.25, 1.25}}})
      .one_way();
  s.exact([](In x) { return x[0] + op("_arange", {{"start", "5"}, {"infer_range", "True"}, {"dtype", "int32"}})({}); },
          {integers({10, 20})}, {{{2}, {15, 26}}});
  s.exact(op("_arange", {{"start", "1.5"}, {"stop", "5"}, {"step", "1.5"}, {"dtype", "int32"}}), {},
          {{{3}, {1, 2, 3}}});
  s.rejects(op("_arange", {{"start", "2"}, {"stop", "2"}}), {}, "is empty");
  s.rejects(op("_arange", {{"start", "inf"}}), {}, "is too long");
  s.rejects(op("_arange", {{"start", "2"}, {"step", "0"}}), {}, "step cannot be 0");

  s.exact([](In) { return sg::linspace({.start = 1, .stop = 0, .num = 3}); }, {}, {{{3}, {1, 0.5, 0}}});
  s.exact([](In) { return sg::linspace({.start = 7, .stop = 9, .num = 1}); }, {}, {{{1}, {7}}});
  s.exact([](In x) { return sg::linspace({.start = 0, .stop = 1, .num = x[0], .endpoint = false}); }, {integers({4})},
          {{{4}, {0, 0.25, 0.5, 0.75}}})
      .one_way();
});

TEST_CASE("an open extent of zeros is not guessed while an input could settle it", "[ops]") {
  const sg::Symbol graph = sg::variable("x") + op("_zeros", {{"shape", "(0, 3)"}})({});
  CHECK(sg::infer_partial(graph)["x"].shape == sg::Shape{sg::unknown_extent, 3});
}

SAMPLE_FAMILY("regions", [](Samples& s) {
  const sg::Tensor matrix = tensor({2, 3}, {1, 2, 3, 4, 5, 6});
  const auto crop = [](const sg::CropTensor& block) { return [=](In x) { return sg::crop_tensor(x[0], block); }; };
  s.exact(crop({{1, -1}, {1, 1}}), {matrix}, {{{1, 2}, {5, 6}}}).one_way().no_halves();
  s.exact(crop({{5, 2}}), {random({0, 3})}, {{{0, 2}}}).one_way().no_halves();
  s.exact([](In x) { return sg::crop_tensor(x[0], {{2, x[1]}, x[2]}); }, {matrix, integers({1}), integers({0, 2})},
          {{{2, 1}, {3, 6}}})
      .one_way()
      .no_halves();
  s.rejects(crop({{0, 2}, {0, 2}}), {matrix}, "a size of 2 at offset 2 does not fit in an extent of 3");
  s.rejects(op("crop_tensor", {{"shape", "(1, 1)"}, {"offsets", "?"}}), {matrix, integers({})},
            "offsets must have 2 entries, not 0");
  s.rejects(crop({{2}}), {matrix}, "shape must have 2 entries, not 1");

  s.exact([](In x) { return sg::mirror_pad(x[0], {{0, 1, 2, 1}}); }, {matrix},
          {{{3, 6}, {3, 2, 1, 2, 3, 2, 6, 5, 4, 5, 6, 5, 3, 2, 1, 2, 3, 2}}});
  s.exact([](In x) { return sg::mirror_pad(x[0], {x[1], sg::MirrorMode::symmetric}); },
          {tensor({2}, {1, 2}), integers({2, 1})}, {{{5}, {2, 1, 1, 2, 2}}})
      .one_way();
  s.rejects(op("mirror_pad", {{"paddings", "(2, 0, 0, 0)"}}), {matrix}, "an extent of 2 is too small to mirror 2");

  s.exact([](In x) { return sg::matrix_band_part(x[0], {0, 1}); }, {matrix}, {{{2, 3}, {1, 2, 0, 0, 5, 6}}});
  s.exact([](In x) { return sg::matrix_band_part(x[0], {-1, 0}); }, {tensor({1, 2, 2}, {1, NAN, 3, 4})},
          {{{1, 2, 2}, {1, 0, 3, 4}}})
      .values_only();

  s.exact([](In x) { return sg::broadcast_to_shape(x[0], {1, 2, 2}); }, {tensor({2, 1}, {1, 2})},
          {{{1, 2, 2}, {1, 1, 2, 2}}})
      .one_way();
  s.exact([](In x) { return sg::broadcast_to_shape(x[0], x[1]); }, {tensor({}, {7}), integers({2, 1})},
          {{{2, 1}, {7, 7}}});
  s.rejects(op("broadcast_to_shape", {{"shape", "(2, 1)"}}), {matrix}, "shape conflict");

  s.exact([](In x) { return sg::size_at(x[0], -1); }, {random({0, 5})}, {{{}, {5}}}).one_way();
  const Build reshape = [](In x) { return sg::dynamic_reshape(x[0], x[1]); };
  s.exact(reshape, {matrix, integers({-4, 1, -1, -2})}, {{{1, 2, 3}, {1, 2, 3, 4, 5, 6}}}).one_way();
  s.rejects(reshape, {matrix, integers({4, -1})}, "6 is not divisible by 4");
  s.rejects(reshape, {matrix, integers({-5})}, "must be at least -4");
});

SAMPLE_FAMILY("losses by sample", [](Samples& s) {
  s.check([](In x) { return sg::reduce_logsumexp(x[0], {.axis = {0}, .keepdims = true}); }, {random({2, 3})},
          [](A x) {
            return generate(
                {1, 3}, [&](const Index& i) { return std::log(std::exp(x[0].at(i)) + std::exp(x[0].at({1, i[1]}))); });
          })
      .one_way();
  s.exact(op("reduce_logsumexp"), {tensor({2}, {2000, 2000})}, {{{}, {2000 + std::log(2)}}}).one_way().values_only();
  s.exact(op("reduce_logsumexp", {{"axis", "1"}}), {tensor({2, 2}, {-INFINITY, -INFINITY, 1, INFINITY})},
          {{{2}, {-INFINITY, INFINITY}}})
      .one_way()
      .values_only();

  const Build entropy = [](In x) { return sg::sparse_softmax_cross_entropy(x[0], x[1]); };
  s.check(entropy, {random({2, 2, 3}), tensor({2, 2}, {0, 2, 1, 2}, DType::int32)}, [](A x) {
     return generate({2, 2}, [&](const Index& i) {
       const auto power = [&](int64_t j) { return std::exp(x[0].at({i[0], i[1], j})); };
       return std::log((power(0) + power(1) + power(2)) / power(std::lround(x[1].at(i))));
     });
   }).one_way();
  s.rejects(entropy, {random({1, 3}), integers({3})}, "a label is out of range");

  const auto cosine = [&](sg::LossReduction reduction, const sg::Tensor& weights, const Array& loss, double divisor) {
    // The three distances are -0.5, 0.75 and 2.
    s.exact([=](In x) { return sg::cosine_distance_loss(x[0], x[1], x[2], {1, reduction}); },
            {tensor({3, 2}, {1, 1, 0.5, 0, 0, 1}), tensor({3, 2}, {1, 0.5, 0.5, 2, 3, -1}), weights}, {loss})
        .one_way()
        .gradients([=](A x) {
          const auto scaled = [=](double other, double weight) { return -other * weight / divisor; };
          return Arrays{map(x[1], x[2], scaled), map(x[0], x[2], scaled), map(x[2], [](double) { return 0; })};
        });
  };
  const sg::Tensor weights = tensor({3, 1}, {2, 0, 4});
  cosine(sg::LossReduction::none, weights, {{3, 1}, {-1, 0, 8}}, 1);
  cosine(sg::LossReduction::sum, weights, {{}, {7}}, 1);
  cosine(sg::LossReduction::mean_by_weight, weights, {{}, {7.0 / 6}}, 6);
  cosine(sg::LossReduction::mean_by_nonzero_weights, weights, {{}, {3.5}}, 2);
  cosine(sg::LossReduction::mean_by_nonzero_weights, tensor({}, {2}), {{}, {1.5}}, 3);
  cosine(sg::LossReduction::mean_by_weight, tensor({3, 1}, {1, -1, 0}), {{}, {0}}, INFINITY);
  s.rejects(op("cosine_distance_loss", {{"axis", "1"}}), {random({3, 2}), random({3, 2}), random({3, 2})},
            "shape conflict");
});

SAMPLE_FAMILY("rescaling", [](Samples& s) {
  s.check([](In x) { return sg::broadcast_batch_norm(x[0], x[1], x[2], x[3], x[4], 0.25); },
          {random({2, 3, 4}), random({3, 1}), random({4}), random({2, 1, 4}), random({}, 0.5, 2)},
          [](A x) {
            return generate(x[0].shape, [&](const Index& i) {
              return (x[0].at(i) - x[3].at(i)) / std::sqrt(x[4].at(i) + 0.25) * x[1].at(i) + x[2].at(i);
            });
          })
      .one_way();

  const auto quantize = [](const sg::FakeQuant& how) {
    return [=](In x) { return sg::fake_quant(x[0], x[1], x[2], how); };
  };
  // The levels of the first column are -1, 0, 1, 2; those of the second 0, 0.5, 1, 1.5.
  s.exact(quantize({.num_bits = 2}),
          {tensor({3, 2}, {-1.125, -1, 0.5, 0.625, 2, 1.75}), tensor({2}, {-1.25, 0.5}), tensor({2}, {1.75, 2})},
          {{{3, 2}, {-1, 0, 1, 0.5, 2, 1.5}}})
      .one_way()
      .no_halves()
      .gradients([](A) { return Arrays{{{3, 2}, {0, 0, 1, 1, 1, 0}}, {{2}, {1, 1}}, {{2}, {0, 1}}}; });
  s.exact(quantize({.num_bits = 2, .narrow_range = true}),
          {tensor({3}, {-9, 0.9, -8}), tensor({}, {-2}), tensor({1}, {2})}, {{{3}, {-2, 0, -2}}})
      .one_way()
      .no_halves()
      .gradients([](A) { return Arrays{{{3}, {0, 1, 0}}, {{}, {2}}, {{1}, {0}}}; });
  // On a half step, where only float32's own rounding gives 127.
  const auto single = [](double value) { return tensor({}, {value}, DType::float32); };
  s.exact(quantize({}), {single(0.5), single(0), single(1)}, {{{}, {127.0 / 255}}});
  s.rejects(quantize({}), {single(0), single(1), single(1)}, "min must be less than max");
  s.rejects(quantize({}), {random({2, 3}), random({2}), random({2})}, "shape conflict");
});

}  // namespace
}  // namespace testing

#include <catch2/catch_test_macros.hpp>
#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>
#include <symgraph/train/metrics.hpp>

namespace symgraph {
namespace {

using Catch::Matchers::ContainsSubstring;
using Catch::Matchers::WithinAbs;

TEST_CASE("Accuracy ranks scores and leaves padding out", "[train]") {
  const Tensor scores = Tensor::from<float>({1, 5, 3}, {1, 2, 3, 1, 2, 3, 5, 5, 0, 9, NAN, 0, 1, 0, 0});
  const Tensor labels = Tensor::from<int32_t>({1, 5}, {2, 0, 1, 0, -1});
  Accuracy best{.ignore_label = -1};
  best.update(scores, labels);
  CHECK(best.value() == 0.25);
  Accuracy best_two{.top_k = 2, .ignore_label = -1};
  best_two.update(scores, labels);
  best_two.update(Tensor::from<float>({1, 3}, {0, 1, 2}), Tensor::full({1}, 1));
  CHECK(best_two.sum == 3);
  CHECK(best_two.count == 5);

  Accuracy strict;
  CHECK_THROWS_WITH(strict.update(scores, labels), ContainsSubstring("ignore_label"));
  CHECK_THROWS_WITH(strict.update(scores, Tensor::zeros({3})), ContainsSubstring("a label for each row"));
  CHECK(strict.count == 0);
}

TEST_CASE("Cross-entropy takes logits or probabilities", "[train]") {
  const Tensor labels = Tensor::from<float>({3}, {0, 1, 7});
  CrossEntropy of_probabilities{.logits = false, .ignore_label = 7};
  of_probabilities.update(Tensor::from({3, 2}, {0.5, 0.5, 0.875, 0.125, 1., 0.}), labels);
  CHECK_THAT(of_probabilities.perplexity(), WithinAbs(4, 1e-12));
  CrossEntropy of_logits{.ignore_label = 7};
  of_logits.update(Tensor::from({3, 2}, {1000., 1000., std::log(7), 0., 1., 0.}), labels);
  CHECK_THAT(of_logits.value(), WithinAbs(std::log(4), 1e-12));
}

TEST_CASE("Errors are averaged over the elements that count", "[train]") {
  const Tensor predictions = Tensor::from<float>({3, 1}, {1, 2, 3});
  MeanSquaredError squared{.ignore_label = NAN};
  squared.update(predictions, Tensor::from<float>({3}, {0, 5, NAN}));
  CHECK(squared.value() == 5);
  MeanAbsoluteError absolute{.ignore_label = 0.1};
  absolute.update(predictions, Tensor::from<float>({3}, {0, 5, 0.1F}));
  CHECK(absolute.value() == 2);
  CHECK_THROWS_WITH(absolute.update(predictions, Tensor::zeros({2})), ContainsSubstring("labels of shape"));
}

}  // namespace
}  // namespace symgraph

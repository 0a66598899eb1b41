#include <catch2/catch_approx.hpp>
#include <catch2/matchers/catch_matchers_string.hpp>
#include <cmath>

#include "tests/support/array.hpp"
#include "tests/support/temporary_folder.hpp"
#include "tests/train/training_set.hpp"

namespace symgraph::testing {
namespace {

using Catch::Approx;
using Catch::Matchers::ContainsSubstring;
using ::testing::difference;
using ::testing::tensor;

Executor bind_for(const Symbol& graph, const TensorMap& data, const TensorMap& parameters = {}) {
  BindOptions options{.parameters = parameters, .train = true};
  for (const auto& [name, array] : data) options.inputs[name] = array.shape();
  Executor net = symgraph::bind(graph, options);
  initialize(net);
  return net;
}

/// Two samples, whose scores are (1, 2, 3) and (0, 0, 0).
const Symbol& scores() {
  static const Symbol scores = broadcast_add(variable("data"), variable("w"));
  return scores;
}

/// One step at a rate of 1 must report `loss`, and follow the graph's own gradient divided by `divisor`.
void check_step(const Symbol& graph, const Tensor& label, double divisor, double loss, const Shape& shape = {2, 3}) {
  CAPTURE(to_string(graph));
  TensorMap data{{"data", tensor(shape, {1, 2, 3, 0, 0, 0})}};
  if (label.defined()) data["label"] = label;
  const Shape sample = shape.sub(1, shape.rank());
  const Tensor w = tensor(sample, {0, 0, 0});
  Executor net = bind_for(graph, data, {{"w", w}});
  net.forward(data);
  net.backward();
  std::vector<double> expected = net.gradients().at("w").to_vector<double>();
  for (double& value : expected) value /= -divisor;

  Loader batches(Dataset(data), {.batch_size = 2});
  Sgd sgd{.learning_rate = 1};
  CHECK(fit(net, batches, sgd).at(0).loss == Approx(loss).epsilon(1e-12));
  CHECK(difference(w, tensor(sample, expected)) < 1e-12);
}

TEST_CASE("fit averages a softmax layer's loss over the batch exactly once", "[fit]") {
  const double sum = std::log(std::exp(1) + std::exp(2) + std::exp(3));
  const double first = sum - 3;
  const double second = std::log(3);
  const Inputs inputs{scores(), variable("label")};
  const Tensor classes = tensor({2}, {2, 0});
  const Tensor one_absent = tensor({2}, {2, -1});
  using enum LossNormalization;

  check_step(softmax_output(inputs), classes, 2, (first + second) / 2);
  check_step(softmax_output(inputs, {.normalization = batch}), classes, 1, (first + second) / 2);
  check_step(softmax_output(inputs, {.normalization = valid}), classes, 1, (first + second) / 2);
  check_step(softmax_output(inputs, {.grad_scale = 3}), classes, 2, 3 * (first + second) / 2);
  check_step(softmax_output(inputs, {.use_ignore = true}), one_absent, 2, first / 2);
  check_step(softmax_output(inputs, {.use_ignore = true, .normalization = valid}), one_absent, 1, first);
  check_step(softmax_output(inputs, {.smooth_alpha = 0.2}), classes, 2, (sum - 0.1 - 0.2 - 2.4 + second) / 2);
  check_step(softmax_output(inputs, {.multi_output = true}), tensor({2, 1}, {2, 0}), 2, (first + second) / 2,
             {2, 3, 1});
  check_step(softmax_output(inputs, {.preserve_shape = true}), tensor({2, 1}, {2, 0}), 2, (first + second) / 2,
             {2, 1, 3});
  // With distributions for labels, the layer disregards its normalization.
  check_step(softmax_output(inputs, {.normalization = batch}), tensor({2, 3}, {0, 0.5, 0.5, 1, 0, 0}), 2,
             (sum - 2.5 + second) / 2);

  check_step(cross_entropy(scores(), variable("label")), classes, 1, (first + second) / 2);
  check_step(cross_entropy(scores(), variable("label"), ClassLoss{.ignore_label = -1}), one_absent, 1, first);
  check_step(softmax_cross_entropy(scores(), variable("label")), classes, 2, (first + second) / 2);
  check_step(make_loss(cross_entropy(scores(), variable("label"))), classes, 1, (first + second) / 2);
}

TEST_CASE("fit reports the loss that each other layer's gradient implies", "[fit]") {
  const Inputs inputs{scores(), variable("label")};
  const Tensor targets = tensor({2, 3}, {1, 0, 1, 0, 1, 0});
  const auto softplus = [](double x) { return std::log1p(std::exp(x)); };

  check_step(linear_regression_output(inputs, {.grad_scale = 2}), targets, 2, 2 * 0.5 * (4 + 4 + 1) / 6);
  check_step(mae_regression_output(inputs), targets, 2, (2.0 + 2 + 1) / 6);
  check_step(logistic_regression_output(inputs), targets, 2,
             (softplus(-1) + softplus(2) + softplus(-3) + 3 * softplus(0)) / 6);
  check_step(svm_output(inputs), tensor({2}, {2, 0}), 2, (4.0 + 9 + 3) / 2);
  check_step(svm_output(inputs, {.use_linear = true}), tensor({2}, {2, 0}), 2, (2.0 + 3 + 3) / 2);

  const Symbol squares = square(scores());
  const Symbol by_sample = sum(squares, {.axis = {1}});
  check_step(make_loss(squares), {}, 2, 7);
  check_step(make_loss(squares, {.normalization = LossNormalization::batch}), {}, 1, 7);
  check_step(make_loss(by_sample, {.normalization = LossNormalization::batch}), {}, 2, 7);
  check_step(make_loss(squares, {.normalization = LossNormalization::valid}), {}, 1, 14.0 / 3);
  check_step(make_loss(sum(squares)), {}, 2, 7);
  check_step(make_loss(mean(squares)), {}, 1, 14.0 / 6);
  check_step(by_sample, {}, 2, 7);
  check_step(group({make_loss(squares), make_loss(squares, {.grad_scale = 0}), stop_gradient(scores())}), {}, 2, 7);
}

TEST_CASE("fit divides a loss by the samples just if it has terms for each of them", "[fit]") {
  const Symbol squares = square(scores());
  check_step(make_loss(sum(mean(squares, {.axis = {1}}))), {}, 2, 14.0 / 6);
  check_step(make_loss(sum(mean(squares, {.axis = {0}}))), {}, 1, 7);
  check_step(make_loss(sum(sum(squares, {.axis = {0}}))), {}, 2, 7);
  // These fix the size of the batch.
  check_step(make_loss(mean(reshape(squares, {{2, -1}}), {.axis = {1}})), {}, 2, 14.0 / 6);
  check_step(make_loss(sum(reshape(squares, {{2, 3}}))), {}, 2, 7);
  check_step(make_loss(mean(reshape(squares, {{2, 3}}))), {}, 1, 14.0 / 6);
}

TEST_CASE("a penalty on the weights weighs the same in fit at every batch size", "[fit]") {
  const Symbol w = variable("w");
  const TensorMap data{{"data", Tensor::zeros({12, 4}, DType::float64)}};
  for (const Symbol& penalty : {sum(square(w)), square(w)}) {
    for (const int64_t batch_size : {2, 3, 12}) {
      const Symbol graph = group({make_loss(broadcast_mul(variable("data"), w)), make_loss(penalty)});
      Executor net = bind_for(graph, data, {{"w", tensor({4}, {1, 2, 3, 4})}});
      Loader batches(Dataset(data), {.batch_size = batch_size});
      Sgd sgd{.learning_rate = 0};
      CHECK(fit(net, batches, sgd).at(0).loss == Approx(30));
    }
  }
}

TEST_CASE("fit sees the loss layer behind with_head_gradients", "[fit]") {
  const Symbol layer = linear_regression_output({scores(), variable("label")});
  check_step(with_head_gradients(layer), tensor({2, 3}, {1, 0, 1, 0, 1, 0}), 2, 0.5 * (4 + 4 + 1) / 6);
}

TEST_CASE("fit weighs losses of different normalizations alike", "[fit]") {
  const TensorMap data{{"data", tensor({2, 3}, {1, 2, 3, 0, 0, 0})}};
  const Tensor w = tensor({3}, {0, 0, 0});
  const Symbol graph =
      group({make_loss(scores()), make_loss(scores() * 10, {.normalization = LossNormalization::batch})});
  Executor net = bind_for(graph, data, {{"w", w}});
  Loader batches(Dataset(data), {.batch_size = 2});
  Sgd sgd{.learning_rate = 1};
  CHECK(fit(net, batches, sgd).at(0).loss == Approx(33));
  CHECK(w.to_vector<double>() == std::vector<double>{-11, -11, -11});
}

TEST_CASE("fit weighs a short batch by its samples, and validates on all that have a label", "[fit]") {
  const TensorMap data{{"data", tensor({5, 2}, {1, 0, 0, 1, 1, 0, 0, 1, 0, 1})},
                       {"label", tensor({5}, {0, 1, 1, -1, 1})}};
  Executor net =
      bind_for(softmax_output({scores(), variable("label")}, {.use_ignore = true}), data, {{"w", tensor({2}, {0, 0})}});
  Loader batches(Dataset(data), {.batch_size = 2});
  Sgd sgd{.learning_rate = 0};
  const EpochReport report = fit(net, batches, sgd, {.validation = Dataset(data)}).at(0);
  const double loss = (3 * std::log1p(std::exp(-1)) + std::log1p(std::exp(1))) / 5;
  CHECK(report.loss == Approx(loss));
  CHECK(report.val_loss.value_or(0) == Approx(loss));
  CHECK(report.val_accuracy.value_or(0) == Approx(0.75));
}

TEST_CASE("fit learns, and stopped anywhere resumes to the same bits and reports", "[fit][checkpoint]") {
  const TensorMap data = largest_of_three(300);
  const auto train = [&](FitOptions options) {
    Executor net = bind_for(stateful_classifier(), data);
    Loader batches(Dataset(data), {.batch_size = 32});
    Adam adam{.learning_rate = 0.03};
    options.epochs = 4;
    options.validation = Dataset(largest_of_three(70, 2));
    std::vector<EpochReport> reports = fit(net, batches, adam, options);
    return std::pair(std::move(reports), net.parameters());
  };
  const auto [reports, weights] = train({});
  REQUIRE(reports.size() == 4);
  CHECK(reports[3].loss < reports[0].loss / 1.5);
  CHECK(reports[3].val_accuracy > 0.8);

  // An epoch asks before each of 10 batches, and of 3 more that validate.
  for (const int stop : {0, 4, 11, 13, 30}) {
    CAPTURE(stop);
    const TemporaryFolder folder;
    int asked = 0;
    CHECK(
        std::ssize(train({.checkpoint_folder = folder.path(), .should_stop = [&] { return asked++ == stop; }}).first) ==
        stop / 13);
    CHECK_THROWS_WITH(train({.checkpoint_folder = folder.path()}), ContainsSubstring("there is already a checkpoint"));
    const auto [resumed_reports, resumed_weights] = train({.checkpoint_folder = folder.path(), .resume = true});
    CHECK(same_bits(resumed_weights, weights));
    CHECK(std::ranges::equal(resumed_reports, reports, {}, &EpochReport::loss, &EpochReport::loss));
    CHECK(std::ranges::equal(resumed_reports, reports, {}, &EpochReport::val_loss, &EpochReport::val_loss));
  }
}

TEST_CASE("fit drops units by the seed that the executor was given last", "[fit]") {
  const auto train = [](uint64_t bound, uint64_t later) {
    Executor net = symgraph::bind(stateful_classifier(), {.inputs = {{"data", {8, features}}}, .seed = bound});
    initialize(net);
    net.reseed(later);
    Loader batches(Dataset(largest_of_three(8)), {.batch_size = 8});
    Sgd sgd;
    fit(net, batches, sgd);
    return net.parameters();
  };
  CHECK(same_bits(train(1, 2), train(2, 2)));
  CHECK_FALSE(same_bits(train(1, 2), train(1, 1)));
}

TEST_CASE("fit leaves frozen parameters alone, and scales the loss of a loss layer", "[fit]") {
  const TensorMap data = largest_of_three(20);
  const auto train = [&](const Tuning& tuning) {
    Executor net = symgraph::bind(stateful_classifier(), {.inputs = {{"data", {8, features}}},
                                                          .gradients = {{"hidden_weight", GradientRequest::null}}});
    initialize(net);
    const Tensor frozen = net.parameters().at("hidden_weight").clone();
    Loader batches(Dataset(data), {.batch_size = 8});
    Sgd sgd{.tuning = tuning};
    fit(net, batches, sgd);
    CHECK(difference(net.parameters().at("hidden_weight"), frozen) == 0);
    return net.parameters().at("scores_weight");
  };
  CHECK(difference(train({.loss_scaling = LossScaling{}}), train({})) < 1e-6);
}

TEST_CASE("fit refuses what it cannot train", "[fit]") {
  TensorMap data = largest_of_three(4);
  const auto train = [&](Executor net, const FitOptions& options = {}) {
    Loader batches(Dataset(data), {.batch_size = 4});
    Sgd sgd;
    fit(net, batches, sgd, options);
  };
  const Symbol classifier = stateful_classifier();
  const Symbol no_loss = fully_connected(variable("data"), {.num_hidden = 3});
  CHECK_THROWS_WITH(train(bind_for(no_loss, {{"data", data["data"]}})), ContainsSubstring("the graph has no loss"));
  CHECK_THROWS_WITH(train(symgraph::bind(classifier, {.inputs = {{"data", {4, features}}}})),
                    ContainsSubstring("has no value"));
  CHECK_THROWS_WITH(train(bind_for(classifier, data), {.validation = Dataset({{"data", data["data"]}})}),
                    ContainsSubstring("in the validation data: the data has no array for the input \"label\""));
  data["label"].fill(3);
  CHECK_THROWS_WITH(train(bind_for(classifier, data)), ContainsSubstring("a label"));
  data["label"].fill(0);
  data["data"].fill(NAN);
  CHECK_THROWS_WITH(
      train(bind_for(
          linear_regression_output({fully_connected(variable("data"), {.num_hidden = 1}), variable("label")}), data)),
      ContainsSubstring("nan in batch 1 of epoch 1"));
}

TEST_CASE("fit neither saves nor returns weights that its last step ruined", "[fit][checkpoint]") {
  // The first step takes w from 0 to -1. There the loss is 0, and its slope is infinite.
  const Symbol graph = make_loss(sqrt(maximum(variable("data") + variable("w"), variable("floor"))));
  const TensorMap data{{"data", tensor({1}, {1})}};
  const auto train = [&](const FitOptions& options) {
    Executor net = bind_for(graph, data, {{"w", tensor({1}, {0})}, {"floor", tensor({1}, {-INFINITY})}});
    Loader batches(Dataset(data), {.batch_size = 1});
    Sgd sgd{.learning_rate = 2};
    fit(net, batches, sgd, options);
  };
  const TemporaryFolder folder;
  CHECK_THROWS_WITH(train({.epochs = 2}), ContainsSubstring("made \"w\" infinite or NaN"));
  CHECK_THROWS_WITH(train({.epochs = 3, .checkpoint_folder = folder.path()}),
                    ContainsSubstring("made \"w\" infinite or NaN"));
  CHECK(load_tensors(folder / "checkpoint.npz").at("w").item() == -1);
}

TEST_CASE("fit refuses a short batch that the graph cannot take before the first step", "[fit]") {
  const Symbol graph = make_loss(reshape(scores(), {{2, 3}}));
  const Dataset three({{"data", Tensor::zeros({3, 3})}});
  Executor net = bind_for(graph, {{"data", Tensor::zeros({2, 3})}}, {{"w", Tensor::full({3}, 1)}});
  Sgd sgd;
  Loader all(three, {.batch_size = 2});
  CHECK_THROWS_WITH(fit(net, all, sgd), ContainsSubstring("last batch, of 1") && ContainsSubstring("drop"));
  Loader whole(three, {.batch_size = 2, .drop_last = true});
  CHECK_THROWS_WITH(fit(net, whole, sgd, {.validation = three}),
                    ContainsSubstring("in the validation data: the graph cannot take"));
  CHECK(sgd.state.steps() == 0);
  CHECK(fit(net, whole, sgd).size() == 1);
}

}  // namespace
}  // namespace symgraph::testing

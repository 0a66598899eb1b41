#include <catch2/matchers/catch_matchers_floating_point.hpp>
#include <cmath>

#include "tests/support/check.hpp"
#include "tests/support/temporary_folder.hpp"

namespace symgraph {
namespace {

using Catch::Matchers::WithinAbs;
using Names = std::vector<std::string>;
using ::testing::values;

Symbol classifier(int64_t classes) {
  const Symbol features = batch_norm(fully_connected(variable("x"), {.num_hidden = 3}, "body"), {}, "body_norm");
  return fully_connected(features, {.num_hidden = classes}, "head");
}

TensorMap batch() { return {{"x", Tensor::from<float>({2, 2}, {1, -2, 3, 5})}, {"y", Tensor::full({2}, 1)}}; }

Executor trainable(const Symbol& loss) {
  Executor net = symgraph::bind(loss, {.inputs = {{"x", {2, 2}}}, .train = true});
  initialize(net);
  return net;
}

/// The parameters that one step changes.
Names changed_by_a_step(const Symbol& loss) {
  Executor net = trainable(loss);
  std::map<std::string, std::vector<double>> before;
  for (const auto& [name, tensor] : net.parameters()) before[name] = values(tensor);
  Sgd{.weight_decay = 0.1}.step(net, batch());
  Names changed;
  for (const auto& [name, tensor] : net.parameters()) {
    if (before[name] != values(tensor)) changed.push_back(name);
  }
  return changed;
}

TEST_CASE("Frozen weights and statistics stay as they are", "[train]") {
  const Symbol loss = cross_entropy(classifier(2), variable("y"));
  CHECK(changed_by_a_step(from_json(to_json(freeze(loss, {"body*"})))) == Names{"head_bias", "head_weight"});
  CHECK(changed_by_a_step(freeze(loss, {"*_weight", "*_bias", "*_gamma"})) ==
        Names{"body_norm_beta", "body_norm_moving_mean", "body_norm_moving_var"});
  CHECK_THROWS_AS(freeze(loss, {"tail*"}), Error);

  Executor net = trainable(freeze(loss, {"*_moving_*"}));
  CHECK_THAT(net.forward(batch())[0].item(), WithinAbs(net.forward(batch(), Mode::inference)[0].item(), 1e-5));
}

TEST_CASE("Some weights are loaded, and the rest initialised", "[train]") {
  const TensorMap old = trainable(cross_entropy(classifier(5), variable("y"))).parameters();
  old.at("body_bias").fill(7);
  Executor net = symgraph::bind(classifier(2), {.inputs = {{"x", {2, 2}}}});
  CHECK_CONTAINS(::testing::error_of([&] { copy_weights(net, old); }), "\"head_bias\" has the shape");
  CHECK_CONTAINS(::testing::error_of([&] { copy_weights(net, {{"other", Tensor::zeros({1})}}); }), "no weight is used");
  CHECK(net.parameters().at("body_bias").version() == 0);

  const UnmatchedWeights unmatched = copy_weights(net, old, {"head*"});
  CHECK(unmatched.missing == Names{"head_bias", "head_weight"});
  CHECK(unmatched.unused == unmatched.missing);
  initialize(net);
  CHECK(values(net.parameters().at("body_bias")) == std::vector{7., 7., 7.});
  CHECK(values(net.parameters().at("head_weight"))[0] != 0);
}

TEST_CASE("A loss layer takes loss scaling once it obeys head gradients", "[train]") {
  const Symbol layer = softmax_output({variable("w"), variable("y")}, {}, "softmax");
  const TensorMap inputs{{"y", Tensor::full({1}, 1)}};
  const Tensor weight = Tensor::full({1, 2}, 0, DType::float16);
  Sgd sgd{.learning_rate = 1, .tuning = {.loss_scaling = LossScaling{}}};
  Executor plain = symgraph::bind(layer, {.parameters = {{"w", weight}}, .train = true});
  CHECK_CONTAINS(::testing::error_of([&] { sgd.step(plain, inputs); }), "with_head_gradients");
  Executor net = symgraph::bind(with_head_gradients(layer), {.parameters = {{"w", weight}}, .train = true});
  CHECK(values(sgd.step(net, inputs)[0]) == std::vector{0.5, 0.5});
  CHECK(values(weight) == std::vector{-0.5, 0.5});
  CHECK(inference_graph(net.graph()).list_outputs() == Names{"softmax_output"});
}

TEST_CASE("An exported model predicts as the trained one, without labels", "[train]") {
  Executor net = trainable(freeze(softmax_output({classifier(2), variable("y")}), {"body_w*"}));
  Sgd().step(net, batch());
  const testing::TemporaryFolder folder;
  export_model(net, folder / "m.json", folder / "m.params");
  Predictor model = load_model(folder / "m.json", folder / "m.params");
  CHECK(to_json(model.graph()).find("BlockGrad") == std::string::npos);
  CHECK(values(model.predict(batch().at("x"))[0]) == values(net.forward(batch(), Mode::inference)[0]));
}

TEST_CASE("An inference graph keeps what each loss layer outputs", "[train]") {
  const Symbol x = variable("x");
  const Symbol graph =
      group({softmax_output(x), softmax_output(x, {.multi_output = true}), softmax_output(x, {.preserve_shape = true}),
             logistic_regression_output(x), svm_output(x)});
  const Symbol stripped = inference_graph(graph);
  CHECK(stripped.list_arguments() == Names{"x"});
  CHECK(stripped.list_outputs() == graph.list_outputs());
  const TensorMap given{{"x", Tensor::from<float>({1, 2, 2}, {1, -2, 3, 0.5})}};
  const std::vector<Tensor> expected = ::testing::evaluate(graph, given);
  for (size_t i = 0; const Tensor& output : ::testing::evaluate(stripped, given)) {
    CHECK(output.shape() == expected[i].shape());
    CHECK_THAT(values(output)[1], WithinAbs(values(expected[i++])[1], 1e-6));
  }
}

TEST_CASE("An inference graph has the predictions behind losses, and no output that needs a label", "[train]") {
  const Symbol x = variable("x");
  const Symbol y = variable("y");
  const Symbol classes = relu(x, "classes");
  const Symbol loss = cross_entropy(classes, y) + mean_squared_error(tanh(x, "copy"), x) * 0.1;
  CHECK(inference_graph(group({loss, stop_gradient(y), classes, exp(x, "extra")})).list_outputs() ==
        Names{"classes_output", "copy_output", "extra_output"});
  CHECK_CONTAINS(::testing::error_of([&] { inference_graph(make_loss(square(x - variable("label")))); }),
                 "every output needs a label");
}

}  // namespace
}  // namespace symgraph
